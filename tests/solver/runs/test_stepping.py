"""The default step against a short one, on flows that start from rest or are driven in time."""

import numpy as np
import pytest

import solver
from solver import Simulation
from solver.runs.march import March

PLANE = {"grid__cells": [24, 12, 1], "grid__size": [8, 4, 1], "grid__origin": [-2, -2, 0], "time__steps": None}
CYLINDER = [{"shape": "cylinder", "diameter": 1.5}]


def stream(u):
    return {"x_low": {"kind": "inflow", "u": u}, "x_high": "outflow", "y": "slip"}


def marched(case):
    simulation = Simulation(case, 1)
    rows, fields = list(March(simulation)), simulation.fields()
    return rows, np.array([fields[name] for name in "uvw"])


def gap_to_short_steps(case):
    """The RMS difference in the final velocity, over its RMS; and the default run's rows."""
    rows, found = marched(case)
    expected = marched(case.with_settings({"time.dt": case.time.end / max(400, 5 * len(rows))}))[1]
    return np.linalg.norm(found - expected) / np.linalg.norm(expected), rows


def drawn(seed):
    """The settings of a small laminar flow, with any kind of boundary, stretching, forcing and body."""
    rng = np.random.default_rng(seed)

    def one_of(*choices):
        return choices[rng.integers(len(choices))]

    def in_time():
        rate, late = rng.uniform(1, 6), rng.uniform(0.2, 0.7) * end
        shapes = ["1", f"sin({rate}*t)", f"sin({rate}*t)**2", f"tanh({rate}*t)", f"min(1, max(0, {rate}*(t - {late})))"]
        return one_of(*shapes, f"0.2 + exp(-{10 * rate}*(t - {late})**2)", f"1 + 0.5*cos({rate}*t)")

    end, speed, kind = rng.uniform(1, 5), 10 ** rng.uniform(-0.7, 0.3), one_of("box", "channel", "cavity", "stream")
    sliding = {"kind": "wall", "u": f"{speed} * ({in_time()})"}
    inflow = {"kind": "inflow", "u": f"{speed} * (0.3 + {in_time()})**2 / 1.69 * {one_of('1', '(1 - y*y/4)')}"}
    boundaries = {
        "box": {},
        "channel": {"y_low": one_of("wall", "slip"), "y_high": one_of("wall", sliding)},
        "cavity": {"x": "wall", "y_low": "wall", "y_high": sliding},
        "stream": {"x_low": inflow, "x_high": "outflow", "y": one_of("wall", "slip")},
    }[kind]
    forcings = [{"pressure_gradient": [-speed / 2, 0, 0]}, {"bulk_velocity": [speed, 0, 0]}]
    forcing = one_of(*forcings) if kind in ("box", "channel") else {}
    eddies = {"u": f"{speed} * sin(pi*x/4) * cos(pi*y/2)", "v": f"{speed} * cos(pi*x/2)"}
    return PLANE | {
        "boundaries": boundaries,
        "forcing": forcing,
        "grid__stretch": one_of({}, {"y": "s + 0.05*sin(2*pi*s)" if kind == "box" else "tanh(1.5*(2*s - 1))"}),
        "bodies": one_of([], CYLINDER),
        "initial": one_of({}, eddies),
        "fluid__viscosity": 10 ** rng.uniform(-2.5, -0.3),
        "time__end": end,
    }


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(16))
def test_the_default_step_is_within_2_percent_of_a_short_one(case, seed):
    assert gap_to_short_steps(case(**drawn(seed)))[0] < 0.02


FROM_REST = {
    "inflow": {"boundaries": stream("sin(t)**2"), "bodies": CYLINDER},
    "late gust": {"boundaries": stream("exp(-400 * (t - 2.6)**2)"), "bodies": CYLINDER, "time__end": 2.62},
    "jump": {"boundaries": stream("0.5 + 0.5 * tanh(1e12 * (t - 2.0001))"), "bodies": CYLINDER},
    "steep ramp": {"boundaries": stream("0.5 + 0.5 * tanh(1e4 * (t - 2.0001))"), "bodies": CYLINDER},
    "lid": {"boundaries": {"x": "wall", "y_low": "wall", "y_high": {"kind": "wall", "u": "sin(t)"}}},
    "gradient": {"boundaries__y": "wall", "bodies": CYLINDER, "forcing__pressure_gradient": [-0.3, 0, 0]},
}


@pytest.mark.slow
@pytest.mark.parametrize("name", FROM_REST)
def test_a_flow_that_starts_from_rest_is_followed(case, name):
    gap, rows = gap_to_short_steps(case(**PLANE | {"fluid__viscosity": 1e-3, "time__end": 3} | FROM_REST[name]))
    assert gap < 0.02
    assert max(row["courant"] for row in rows) < 3**0.5
    assert len(rows) < 300


def test_implicit_diffusion_follows_an_impulsive_start(case):
    walls = {"y_low": {"kind": "wall", "u": 1}, "y_high": "wall"}
    grid = {"grid__cells": [4, 48, 1], "grid__size": [8, 4, 1], "grid__stretch__y": "tanh(2*(2*s - 1))"}
    result = solver.run(case(**grid, boundaries=walls, fluid__viscosity=0.05, time={"end": 3}))
    assert float(result.fields.u.max()) < 1
    assert result.series["wall_shear"][-1] == pytest.approx((0.05 / np.pi / 3) ** 0.5 / 2, rel=0.005)  # Stokes's
    assert result.summary["steps"] < 100


@pytest.mark.slow
def test_a_viscous_flow_past_a_body_is_followed_with_implicit_diffusion(case):
    walls = {"y_low": {"kind": "wall", "u": "exp(-(t - 3)**2)"}, "y_high": "slip"}
    keys = PLANE | {"grid__stretch__y": "tanh(1.5*(2*s - 1))", "fluid__viscosity": 0.8, "time__end": 6}
    assert gap_to_short_steps(case(**keys, boundaries=walls, bodies=CYLINDER))[0] < 0.02


def test_a_step_that_turns_out_too_long_is_taken_again(case, monkeypatch):
    tried, measure = [], Simulation.measure
    monkeypatch.setattr(Simulation, "measure", lambda self: tried.append(self.steps) or measure(self))
    wall = [{"shape": "box", "size": [1, 3.4], "centre": [1, -0.3]}]  # the flow is seven times as fast in the gap
    start = case(**PLANE, boundaries=stream("t"), bodies=wall, fluid__viscosity=1e-3, time__end=1)
    rows, found = marched(start)
    assert any(tried.count(row["step"]) > 1 for row in rows[1:])
    again = Simulation(start, 1)
    for row in rows[1:]:
        again.advance(row["dt"])
    np.testing.assert_allclose(again.fields()["u"], found[0], atol=1e-12)


def test_the_stable_step_of_a_flow_at_rest_sees_what_will_drive_it(case):
    keys = PLANE | {"fluid__viscosity": 0, "time__end": 10}
    assert 4 < Simulation(case(**keys, boundaries=stream("max(0, t - 6)"))).measure().stable_step < 6.1
    assert Simulation(case(**keys, forcing__pressure_gradient=[-3, 0, 0])).measure().stable_step == pytest.approx(1 / 3)
