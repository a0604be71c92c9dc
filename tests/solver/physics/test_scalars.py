"""Scalars against exact solutions, and their bounds and budgets. Short runs use the back end that compiles nothing."""

from itertools import product

import numpy as np
import pytest
from scipy.special import erfc

import solver
from solver import InputError, RunError
from solver.physics.wall_transfer import kader
from solver.runs.march import March
from surrogate_net import Network

TURN = 2 * np.pi
STRETCH = "tanh(1.5 * (2*s - 1))"
PATCH = "select(abs(x - 1.5) + abs(y - 1) < 0.7, 1, 0)"


def run(case, device="numpy"):
    return solver.run(case.with_settings({"output.report": False}), device=device)


def orders(errors):
    return np.log2(np.divide(errors[:-1], errors[1:]))


@pytest.mark.slow
@pytest.mark.parametrize("diffusivity", [0, 0.02])
def test_a_wave_in_an_oblique_stream_converges_at_second_order(case, diffusivity):
    def errors(n):
        flow = case(
            grid={"cells": [n, 3 * n // 4, 1], "size": [TURN, TURN, 1]},
            fluid__viscosity=0,
            initial={"u": 1, "v": -0.5},
            scalars__c={"diffusivity": diffusivity, "initial": "sin(x) * cos(y)"},
            time={"end": 1.5},
        )
        c = run(flow, "cpu").fields["c"]
        error = abs(c - np.sin(c.x - 1.5) * np.cos(c.y + 0.75) * np.exp(-3 * diffusivity))
        return float(error.mean()), float(error.max())

    mean, largest = orders([errors(n) for n in (64, 128, 256)])[-1]
    assert mean > 1.9
    assert largest > 1.9 or not diffusivity  # without diffusion, the limiter clips each extremum


def test_the_step_is_second_order_with_a_changing_flow_sources_and_buoyancy(case):
    def after(steps):
        scalar = {"diffusivity": 0.8, "initial": "sin(x + y)", "source": "cos(3*t) * u - c**3", "buoyancy": [0, 1, 0]}
        flow = case(
            grid={"cells": [24, 20, 1], "size": [TURN, TURN, 1]},
            initial={"u": "3 + 0.3 * sin(y)", "v": 2},
            scalars__c=scalar,
            time={"dt": 0.4 / steps, "steps": steps},
        )
        return run(flow).fields[["c", "v"]].to_dataarray().to_numpy()

    coarse, middle, fine = map(after, (32, 64, 128))
    assert orders([abs(coarse - middle).max(), abs(middle - fine).max()]) > 1.9


@pytest.mark.slow
@pytest.mark.parametrize("axis", range(3))
def test_values_and_fluxes_on_walls_are_second_order_on_a_stretched_grid(case, axis):
    """c = cos(s) + s, for s from 0 to 2."""
    s = "xyz"[axis]

    def error(n):
        conditions = {f"{s}_low": {"value": 1}, f"{s}_high": {"flux": "1 - sin(2)"}}
        flow = case(
            grid={
                "cells": np.roll([n, 2, 1], axis).tolist(),
                "size": np.roll([2, 9, 9], axis).tolist(),
                "stretch": {s: STRETCH},
            },
            boundaries={s: "wall"},
            scalars__c={"diffusivity": 1, "source": f"cos({s})", "boundaries": conditions},
            time={"end": 30},
        )
        c = run(flow, "cpu").fields["c"]
        return float(abs(c - np.cos(c[s]) - c[s]).max())

    assert orders([error(n) for n in (12, 24, 48)]).min() > 1.9


def test_the_default_step_follows_implicit_conduction_from_a_sudden_start(case):
    flow = case(
        grid={"cells": [2, 96, 1], "size": [9, 2, 1], "stretch": {"y": STRETCH}},
        boundaries__y="wall",
        fluid__viscosity=1e-6,
        scalars__c={"diffusivity": 0.1, "boundaries": {"y_low": {"value": 1}}},
        time={"end": 1},
    )
    result = run(flow)
    c = result.fields["c"]
    assert abs(c - erfc(c.y / (2 * 0.1**0.5))).max() < 0.01
    assert result.summary["steps"] < 200  # the thinnest cell alone would ask for 5,000


CLOSED = {
    "uniform stream": {"initial": {"u": 1, "v": -0.7, "w": 0.4}, "fluid__viscosity": 0},
    "from rest": {"forcing__pressure_gradient": [-1, 0.5, 0], "fluid__viscosity": 0},
    "eddies": {"initial__noise": 1, "closure__name": "smagorinsky"},
    "stretched walls": {"initial": {"noise": 0.5, "u": 1}, "boundaries__y": "wall", "grid__stretch__y": STRETCH},
    "insulated body": {
        "forcing__bulk_velocity": [1, 0, 0],
        "bodies": [{"shape": "cylinder", "diameter": 0.9, "centre": [0.7, 1.1]}],
    },
}


LONG_STEP = {"initial__u": 1, "fluid__viscosity": 0, "time__dt": 0.4}  # a Courant number of 1.6


@pytest.mark.parametrize(("name", "diffusivity"), [*product(CLOSED, [0, 0.05]), ("long fixed step", 0)])
def test_a_patch_is_conserved_and_stays_within_its_bounds(case, name, diffusivity):
    flow = case(
        time__steps=25, scalars__c={"diffusivity": diffusivity, "initial": PATCH}, **CLOSED.get(name, LONG_STEP)
    )
    simulation = solver.Simulation(flow, device="numpy")
    start = simulation.fields()["c"]
    for _ in March(simulation):
        c = simulation.grid.view(simulation.scalars[0].field)
        assert c.min() > -1e-13
        assert c.max() < 1 + 1e-13
        assert simulation.grid.mean(c).item() == pytest.approx(simulation.grid.mean(start).item(), rel=1e-13)
    assert abs(c - start).max() > 0.5


@pytest.mark.parametrize(("safety", "cells"), [(0.8, 13), (0.6, 9)])
def test_a_shorter_step_lets_the_limiter_keep_a_front_sharper(case, safety, cells):
    flow = case(
        grid={"cells": [100, 2, 1], "size": [1, 1, 1]},
        fluid__viscosity=0,
        initial__u=1,
        scalars__c={"diffusivity": 0, "initial": "select(x < 0.5, 1, 0)"},
        time={"end": 1, "safety": safety},
    )
    c = run(flow).fields["c"]
    assert np.sum((c > 0.05) & (c < 0.95)) <= 2 * 2 * cells  # rows, fronts and cells


@pytest.mark.slow
@pytest.mark.parametrize("inflow", [{"value": "1 + y"}, {"flux": 0.7}])
def test_what_enters_a_steady_flow_leaves_it(case, inflow):
    flow = case(
        grid={"cells": [24, 16, 1], "size": [3, 2, 1]},
        boundaries={"x_low": {"kind": "inflow", "u": 1}, "x_high": "outflow", "y": "wall"},
        bodies=[{"shape": "cylinder", "diameter": 0.6, "centre": [1, 1.05]}],
        fluid__viscosity=0.05,
        scalars__c={
            "diffusivity": 0.05,
            "bodies": {"value": 5},
            "boundaries": {"x_low": inflow, "y_low": {"value": 0}, "y_high": {"flux": 0.1}},
        },
        time={"end": 20, "dt": 0.025},
    )
    simulation = solver.Simulation(flow)
    *_, row = March(simulation)
    (scalar,), grid = simulation.scalars, simulation.grid
    totals = {face: np.sum(scalar.flux_through(face, 20) * grid.face_areas(face[0])) for face in scalar.conditions}
    assert totals[1, 0] == pytest.approx(3 * row["c_flux_y_low"])
    assert totals[0, 0] == pytest.approx(2 * 0.7 if "flux" in inflow else 4, rel=1e-12 if "flux" in inflow else 0.1)
    assert sum(totals.values()) == pytest.approx(-row["c_flux_body_0"], rel=1e-4)


def annulus(case, n, inner):
    shapes = ["x*x + y*y - 0.3**2", "0.9**2 - x*x - y*y"]
    return case(
        grid={"cells": [n, n + 2, 1], "size": [2, 2.1, 1], "origin": [-1.01, -1.03, 0]},
        boundaries={"x": "wall", "y": "wall"},
        bodies=[{"shape": "formula", "inside": inside} for inside in shapes],
        fluid__viscosity=0,
        scalars__c={
            "diffusivity": 1,
            "initial": "-0.3 * log((x*x + y*y + 1e-9) / 0.81) / 2",
            "bodies": [inner, {"value": 0}],
        },
        time={"end": 0.4},
    )


@pytest.mark.slow
@pytest.mark.parametrize("inner", [{"value": "0.3 * log(3)"}, {"flux": 1}])
def test_conduction_between_two_cylinders(case, inner):
    result = run(annulus(case, 32, inner), "cpu")
    fluxes = [result.series[f"c_flux_body_{number}"][-1] for number in (0, 1)]
    assert fluxes == pytest.approx([0.3 * TURN, -0.3 * TURN], rel=0.01)
    c = result.fields["c"]
    radius = np.hypot(c.x, c.y)
    assert abs(c + 0.3 * np.log(radius / 0.9)).where((radius > 0.3) & (radius < 0.9)).max() < (
        0.02 if "flux" in inner else 0.003
    )


def test_scalars_react_with_each_other(case):
    scalars = {"A": {"diffusivity": 0, "initial": 1, "source": "-2*A"}, "B": {"diffusivity": 0, "source": "2*A - B"}}
    series = run(case(grid__cells=[3, 2, 1], fluid__viscosity=0, scalars=scalars, time={"end": 2})).series
    decay = np.exp(-series["time"])
    np.testing.assert_allclose([series["A_mean"], series["B_mean"]], [decay**2, 2 * (decay - decay**2)], atol=0.005)


def test_the_step_follows_a_short_pulse(case):
    source = "exp(-((t - 3) / 0.05)**2) / (0.05 * sqrt(pi))"
    flow = case(
        grid__cells=[3, 2, 1], fluid__viscosity=0, scalars__c={"diffusivity": 0, "source": source}, time={"end": 9}
    )
    assert run(flow).series["c_mean"][-1] == pytest.approx(1, rel=0.005)


@pytest.mark.parametrize("background", ["initial", "source"])
def test_an_internal_wave_has_its_frequency_and_keeps_its_energy(case, background):
    """N = 2 and the wave's crests lie at 45°, so ω = √2. The stratification is in the scalar, or in its source."""
    scalar = {"initial": "4 * y"} if background == "initial" else {"source": "-4 * v"}
    flow = case(
        grid={"cells": [32, 16, 1], "size": [TURN, np.pi, 1]},
        boundaries__y="slip",
        fluid__viscosity=0,
        initial={"u": "1e-4 * sin(x) * cos(y)", "v": "-1e-4 * cos(x) * sin(y)"},
        scalars__b={"diffusivity": 0, "buoyancy": [0, 1, 0], **scalar},
        time={"end": 10},
    )
    series = run(flow).series
    expected = np.cos(2**0.5 * series["time"]) ** 2
    np.testing.assert_allclose(series["kinetic_energy"] / series["kinetic_energy"][0], expected, atol=0.08)


def test_buoyancy_within_a_body_is_no_force_on_it(case):
    flow = case(
        grid__cells=[16, 14, 1],
        boundaries={"x": "wall", "y": "wall"},
        bodies=[{"shape": "cylinder", "diameter": 0.9, "centre": [1.5, 1]}],
        scalars__T={"diffusivity": 1e-12, "buoyancy": [0, 1, 0], "bodies": {"value": 1}},
        time={"steps": 40, "dt": 0.01},
    )
    simulation = solver.Simulation(flow, device="numpy")
    list(March(simulation))
    assert abs(simulation.bodies.forces[0, 1]) < 0.3 * np.pi * 0.45**2 * 4


def test_the_nusselt_number_of_conduction_is_one(case):
    scalar = {"diffusivity": 0.3, "initial": "5 - y", "boundaries": {"y_low": {"value": 5}, "y_high": {"value": 3}}}
    flow = case(grid__cells=[3, 8, 1], boundaries__y="wall", scalars={"T": scalar, "S": scalar}, time__steps=40)
    summary = run(flow).summary
    assert [summary[name] for name in ("nusselt", "nusselt_T", "T_flux_y_low")] == pytest.approx([1, 1, 0.3])


@pytest.mark.slow
def test_the_heated_cavity_has_its_nusselt_number_and_a_closed_budget():
    settings = {"fluid.viscosity": "sqrt(0.71 / 1e4)", "scalars.temperature.diffusivity": "1 / sqrt(0.71 * 1e4)"}
    settings |= {"grid.cells": [24, 24, 1], "time.end": 30, "statistics.start": 25}
    result = run(solver.load_case("heated_cavity", settings), "cpu")
    assert result.summary["nusselt"] == pytest.approx(2.243, rel=0.01)
    assert result.summary["temperature_flux_x_high"] == pytest.approx(-result.summary["temperature_flux_x_low"], 1e-3)


def test_averages_are_those_of_the_fields(case):
    flow = case(
        grid={"cells": [48, 40, 1], "size": [TURN, TURN, 1]},
        fluid__viscosity=0,
        initial={"u": "2 + sin(y)"},
        scalars__c={"diffusivity": 0, "initial": "7 + 3 * sin(y)"},
        statistics={"start": 0, "every": 1, "axes": ["x", "y"]},
    )
    found = run(flow).statistics
    expected = {"c": 7, "c_variance": 4.5, "c_flux_x": 1.5, "c_flux_y": 0, "c_flux_x_model": 0}
    assert {name: found[name].item() for name in expected} == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ("", 0.014 / 0.7),
        ("prandtl = 0.4", 0.035),
        ('diffusivity = "viscosity + 0.01"', 0.024),
        ('diffusivity = "0.01 + 0 * viscosity"\nscales.length = 2', 0.005),
        ('inputs.a = "dx"\noutputs = ["share"]\ndiffusivity = "share"', None),
    ],
)
def test_the_closure_file_gives_the_eddy_diffusivity(case, closure_file, keys, expected):
    network = None if expected else Network.random([1, 3, 1])
    if network:
        keys = keys.replace('= "share"', '= "0.02 * (1 + share**2)"')
        expected = 0.02 * (1 + network(np.array([[TURN / 64]])).item() ** 2)
    flow = case(
        grid={"cells": [64, 2, 1], "size": [TURN, 9, 1]},
        closure={"name": closure_file(f"viscosity = 0.014\n{keys}", network), "mode": "exact"},
        scalars__c={"diffusivity": 0.01, "initial": "sin(x)"},
        time={"end": 2},
    )
    c = run(flow).fields["c"]
    assert -np.log(float(2 * (c * np.sin(c.x)).mean())) / 2 == pytest.approx(0.01 + expected, rel=0.002)


def test_kaders_law_has_its_sublayer_and_its_log_layer():
    assert kader(np.array([0.01]), 7.0) == pytest.approx(0.07, rel=1e-3)
    assert kader(np.array([1e4]), 0.71) == pytest.approx(2.12 * np.log(1e4) + 3.83, rel=1e-3)


@pytest.mark.parametrize("roughness", [None, 1e-3])
def test_a_modelled_wall_passes_the_flux_of_its_law(case, roughness):
    flow = case(
        grid__cells=[3, 16, 2],
        boundaries={
            "y_low": {"kind": "wall", "model": True, "roughness": roughness, "model_height": 0.44},
            "y_high": "slip",
        },
        fluid__viscosity=1e-5,
        initial__u="1 + 0.1 * log(y)",
        scalars__T={"diffusivity": 2e-5, "initial": "1 + 0.2 * log(y)", "boundaries": {"y_low": {"value": -1}}},
    )
    simulation = solver.Simulation(flow, device="numpy")
    u_tau, height = simulation.walls.shear() ** 0.5, 3.5 / 8
    law = 2.12 * np.log1p(height / roughness) if roughness else kader(height * u_tau / 1e-5, 0.5)
    flux = simulation.scalars[0].flux_through((1, 0), 0)
    np.testing.assert_allclose(flux, -u_tau * (2 + 0.2 * np.log(height)) / law, rtol=1e-6)
    before = simulation.fields()["T"].mean()
    simulation.advance(1e-3)
    assert 2 * (simulation.fields()["T"].mean() - before) / 1e-3 == pytest.approx(flux.mean(), rel=1e-3)


def test_a_run_starts_from_the_scalars_of_another_and_diff_compares_them(case, tmp_path):
    first = case(initial__noise=0.3, scalars__CO2={"diffusivity": 0.01, "initial": PATCH}, output__report=False)
    earlier = solver.run(first, device="numpy", out=tmp_path)
    settings = {"initial.run": str(tmp_path), "time.steps": 0, "scalars.new": {"diffusivity": 0, "initial": 2}}
    later = run(first.with_settings(settings))
    np.testing.assert_allclose(later.fields["CO2"], earlier.fields["CO2"], atol=1e-12)
    assert (later.fields["new"] == 2).all()
    assert "their scalars differ" in str(solver.diff(later, tmp_path))
    changed = earlier.fields.assign(CO2=earlier.fields["CO2"] * 1.001)
    assert not solver.diff(changed, tmp_path).passed
    assert solver.diff(changed, tmp_path, {"CO2": 0.01}).passed


@pytest.mark.parametrize("source", ["log(y - 1)", "c * c"])
def test_a_scalar_that_blows_up_is_named(case, source):
    with pytest.raises(RunError, match=r"scalars\.c has a source"):
        run(case(grid__cells=[3, 4, 1], scalars__c={"diffusivity": 0, "initial": 1, "source": source}, time={"end": 2}))


@pytest.mark.parametrize(
    ("scalars", "message"),
    [
        ({"u": {}}, "'u' is taken"),
        ({"Salt": {}, "salt": {}}, "'salt' is taken"),
        ({"c_variance": {}}, "is taken"),
        ({"a b": {}}, "cannot be used in a formula"),
        ({"c": {"source": "d"}}, "scalars.c.source: unknown name 'd'"),
        ({"c": {"boundaries": {"x": {"value": 1}}}}, "x_low is periodic"),
        ({"c": {"boundaries": {"y": {"value": 1, "flux": 0}}}}, "either `value` or `flux`"),
        ({"c": {"bodies": [{"flux": 1}] * 2}}, "the case has 1"),
        ({"c": {"bodies": {"flux": "t"}}}, "not on t"),
        ({"c": {"bodies": {"value": 1}}}, "has a wall model"),
    ],
)
def test_bad_keys_are_refused(case, scalars, message):
    body = {"shape": "cylinder", "diameter": 1, "centre": [1, 1], "model": True}
    with pytest.raises(InputError, match=message):
        case(boundaries__y="wall", bodies=[body], scalars={n: {"diffusivity": 0} | keys for n, keys in scalars.items()})


def test_a_fixed_step_that_costs_the_limiter_its_order_gets_a_note(case):
    flow = case(scalars__c={"diffusivity": 0}, **LONG_STEP)
    assert "Lower it to 0.313" in run(flow).summary["notes"][0]
    assert not run(flow.with_settings({"time.dt": 0.313})).summary["notes"]


@pytest.mark.parametrize("model", [False, True])
def test_a_stratified_fluid_stays_at_rest_over_a_hill(case, model):
    flow = case(
        grid={"cells": [16, 12, 1], "size": [4, 2, 1]},
        boundaries__y="wall",
        bodies=[{"shape": "formula", "inside": "y - 0.3 - 0.2 * cos(pi * x / 2)", "model": model}],
        scalars__b={"diffusivity": 0, "initial": "y", "buoyancy": [0, 1, 0]},
        time={"end": 5},
    )
    assert abs(run(flow).fields["u"]).max() < 1e-3
