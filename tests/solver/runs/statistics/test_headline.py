"""Reported figures against values that are known in closed form."""

import numpy as np
import pytest
import scipy.signal

import solver
from solver import InputError, Simulation
from solver.runs.statistics.channel import wall_units
from solver.runs.statistics.headline import frequency, headline
from solver.runs.statistics.monitors import reference_speed
from solver.runs.stored import open_run

PLANE = {"grid__cells": [24, 12, 1], "grid__size": [8, 4, 1], "grid__origin": [-2, -2, 0]}
CYLINDER, STEP = {"shape": "cylinder", "diameter": 1.5}, {"shape": "box", "size": [2, 1], "centre": [-1, -1.5]}


def stream(y="slip", **inflow):
    return {"x_low": {"kind": "inflow", **inflow}, "x_high": "outflow", "y": y}


@pytest.mark.parametrize(
    ("boundaries", "body", "speed"),
    [
        (stream(u="2 * tanh(5*t)"), CYLINDER, 2),
        (stream(u="3 + sin(2*pi*t)"), CYLINDER, 3),
        (stream(u="2 * sin(2*pi*t)"), CYLINDER, 2),
        (stream(u=3, v=4, y={"kind": "inflow", "u": 3, "v": 4}), CYLINDER, 5),
        (stream(u=2, y={"kind": "inflow", "u": 2}), CYLINDER, 2),
        (stream(u="max(y + 1, 0)", y="wall"), STEP, 1.5),
        (stream(u=2, y="wall"), STEP, 2),
    ],
)
def test_the_reference_speed_is_that_of_the_fluid_that_enters(case, boundaries, body, speed):
    simulation = Simulation(case(**PLANE, boundaries=boundaries, bodies=[body], time__end=10))
    assert reference_speed(simulation) == pytest.approx(speed, rel=1e-3)


def test_no_fluid_is_pushed_into_a_body_that_covers_a_part_of_the_inflow(case):
    fields = solver.run(case(**PLANE, boundaries=stream(u=2, y="wall"), bodies=[STEP])).fields
    assert float(fields.u.isel(x_face=-1).mean()) == pytest.approx(1.5)


def test_a_resumed_series_has_one_reference_speed(case, tmp_path):
    keys = PLANE | {"boundaries": stream(u="1 + t"), "bodies": [CYLINDER], "output__report": False}
    solver.run(case(**keys, time={"end": 0.2, "dt": 0.01}), out=tmp_path)
    for _ in range(2):
        solver.run(longer := case(**keys, time={"end": 0.4, "dt": 0.01}), out=tmp_path, resume=True)
    found, expected = open_run(tmp_path).series, solver.run(longer).series
    np.testing.assert_allclose(found["drag_coefficient"], expected["drag_coefficient"], rtol=1e-9)
    np.testing.assert_allclose(found["reference_speed"], 1.3)


@pytest.mark.parametrize(("over", "mean"), [(None, 1), ("box", 1), ("fluid", 15 / 16)])
def test_the_bulk_velocity_is_held_over_the_volume_that_the_case_names(case, over, mean):
    block = {"shape": "box", "size": [2, 1], "centre": [1 / 6, -1.5]}
    forcing = {"bulk_velocity": [1, 0, 0], "bulk_over": over}
    result = solver.run(case(**PLANE, boundaries__y="wall", bodies=[block], forcing=forcing))
    assert float(result.fields.u.mean()) == pytest.approx(mean, rel=0.012 if over == "fluid" else 1e-12)
    assert any("forcing.bulk_over" in note for note in result.summary["notes"]) == (over is None)


def moving(u):
    return {"kind": "wall", "u": u}


# name: (height, boundaries, bulk speed, profile, C_f · U h / ν with U past the wall and h the depth)
LAMINAR = {
    "closed": (2, {"y": "wall"}, 1, "1.5 * y * (2 - y)", 6),
    "moving frame": (2, {"y": moving(-0.8)}, 0.2, "1.5 * y * (2 - y) - 0.8", 6),
    "backwards": (2, {"y": "wall"}, -1, "-1.5 * y * (2 - y)", 6),
    "open": (1, {"y_low": "wall", "y_high": "slip"}, 1, "1.5 * y * (2 - y)", 6),
    "open below": (1, {"y_low": "slip", "y_high": "wall"}, 1, "1.5 * (1 - y*y)", 6),
    "couette": (2, {"y_low": moving(-1), "y_high": moving(1)}, 0, "y - 1", 2),
}


@pytest.mark.parametrize("name", LAMINAR)
def test_a_channel_has_its_friction_and_wall_units_in_any_frame(case, name):
    height, boundaries, bulk, profile, friction = LAMINAR[name]
    keys = {"grid__cells": [4, 32 * height, 1], "grid__size": [8, height, 1], "boundaries": boundaries}
    keys |= {"forcing__bulk_velocity": [bulk, 0, 0], "initial__u": profile, "statistics": {"start": 0, "every": 1}}
    result = solver.run(channel := case(**keys, time__steps=20))
    re_tau = (friction / 2 / 0.01) ** 0.5
    assert result.summary["friction_coefficient"] == pytest.approx(friction * 0.01, rel=0.005)
    assert result.summary["re_tau"] == pytest.approx(re_tau, rel=0.005)
    assert result.summary["first_cell_y_plus"] == pytest.approx(re_tau / 64, rel=0.005)
    found = wall_units(channel, result.statistics, result.summary["re_tau"])
    y = found["y_plus"]
    assert len(y) == 32
    np.testing.assert_allclose(found["u_plus"], y if name == "couette" else y - y * y / (2 * re_tau), rtol=0.01)


@pytest.mark.parametrize(
    ("model", "viscosity", "words"), [(False, 1e-5, "too coarse"), (True, 1e-5, None), (True, 0.1, "needs no model")]
)
def test_the_summary_says_when_the_first_cell_does_not_suit_the_wall(case, model, viscosity, words):
    wall = {"kind": "wall", "model": model}
    notes = solver.run(case(boundaries__y=wall, initial__u=1, fluid__viscosity=viscosity)).summary["notes"]
    assert [words in note for note in notes] == ([True] if words else [])


@pytest.mark.parametrize("height", [0.01, 1.2, 5])
def test_an_impossible_matching_height_is_refused(case, height):
    with pytest.raises(InputError, match=r"y_low\.model_height .* between the first cell's centre"):
        Simulation(case(boundaries__y={"kind": "wall", "model": True, "model_height": height}))


def test_noise_has_no_frequency():
    rng, time = np.random.default_rng(0), np.arange(2000.0)
    filters = [scipy.signal.butter(order, cut) for order in (1, 2, 4) for cut in (0.005, 0.01, 0.03, 0.1)]
    noises = (scipy.signal.lfilter(*one, rng.normal(size=4000))[2000:] for one in filters for _ in range(25))
    assert sum(frequency(time, noise) is not None for noise in noises) <= 3  # of 300


@pytest.mark.parametrize(
    ("body", "strouhal"),
    [
        ({"size": [1, 1, 1], "centre": [1.5, 0.5, 2]}, [0.3]),  # on a wall, where it sheds sideways
        ({"size": [1, 1], "centre": [1.5, 1]}, [0.2]),
        ({"size": [1, 1], "centre": [1.5, 0.5]}, []),  # a step
    ],
)
def test_the_strouhal_number_comes_from_a_force_across_the_wake(case, body, strouhal):
    simulation = Simulation(case(boundaries__y="wall", bodies=[{"shape": "box", **body}], statistics__start=0))
    time = np.arange(1, 2000) / 20
    forces = {"lift_coefficient": np.sin(0.4 * np.pi * time), "side_force_coefficient": np.sin(0.6 * np.pi * time) / 2}
    found = headline(simulation, {"time": time, "dt": 0 * time + 0.05, **forces}, None)
    assert [found[name].value for name in found if name == "strouhal"] == pytest.approx(strouhal, rel=1e-3)


def test_the_side_force_is_the_drag_of_a_stream_along_z(case):
    def forces(axis):
        keys = {"grid__cells": [12, 10, 12], "grid__size": [3, 2, 3], f"initial__{'uvw'[axis]}": 1}
        return solver.run(case(**keys, bodies=[{"shape": "sphere", "diameter": 1, "centre": [1.5, 1, 1.5]}])).series

    np.testing.assert_allclose(forces(2)["side_force_coefficient"], forces(0)["drag_coefficient"], rtol=1e-6)
