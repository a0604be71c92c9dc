"""Bodies from formulas, and bodies that cross the faces of the box."""

import numpy as np
import pytest
import trimesh

from solver import InputError, Simulation


def formula(inside):
    return {"shape": "formula", "inside": inside}


@pytest.fixture
def driven(case):
    """A flow a few steps after a pressure gradient has started it."""

    def run(*bodies, cells=(16, 12, 1), **settings):
        keys = {"forcing__pressure_gradient": [-1, 0, 0], "fluid__viscosity": 1, "bodies": list(bodies)} | settings
        simulation = Simulation(case(grid__cells=list(cells), grid__size=[1, 1, 1], **keys), device="numpy")
        for _ in range(5):
            simulation.advance(5e-4)
        return simulation

    return run


def assert_same_flow(found, expected, shift=(0, 0, 0), tolerance=1e-12):
    for name in "uvw":
        moved = np.roll(expected.fields()[name], shift, (0, 1, 2))
        np.testing.assert_allclose(found.fields()[name], moved, atol=tolerance)
    np.testing.assert_allclose(*(flow.bodies.forces.sum(axis=0) for flow in (found, expected)), atol=1e3 * tolerance)
    moved = np.roll(expected.bodies.distance(), shift, (0, 1, 2))
    np.testing.assert_allclose(found.bodies.distance(), moved, rtol=0.02, atol=4e-3)


def test_a_formula_for_a_sphere_acts_as_the_sphere_does(driven):
    ball = driven({"shape": "sphere", "centre": [0.47, 0.52, 0.4], "diameter": 0.6}, cells=(10, 8, 9))
    written = driven(formula("r = sqrt((x - 0.47)**2 + (y - 0.52)**2 + (z - 0.4)**2)\nr - 0.3"), cells=(10, 8, 9))
    assert_same_flow(written, ball, tolerance=1e-6)
    assert written.bodies.area == pytest.approx(ball.bodies.area, rel=0.01)


@pytest.mark.parametrize("shift", [(8, 0, 0), (-7, 5, 0), (5, -6, 0)])
def test_a_body_that_crosses_a_periodic_face_comes_back_through_the_other(driven, shift):
    def cylinder(columns, rows, _):
        return {"shape": "cylinder", "centre": [0.49 + columns / 16, 0.52 + rows / 12], "diameter": 0.43}

    assert_same_flow(driven(cylinder(*shift)), driven(cylinder(0, 0, 0)), shift)


@pytest.mark.parametrize(("span", "middle"), [(1, 0.5), (3, 0.5), (1, 0)])
def test_an_stl_prism_that_spans_z_acts_as_its_section(driven, tmp_path, span, middle):
    trimesh.creation.box([0.4, 0.3, span]).export(tmp_path / "bar.stl")
    bar = {"shape": "stl", "file": str(tmp_path / "bar.stl"), "position": [0.47, 0.52, middle]}
    meshed = driven(bar, cells=(12, 10, 4))
    section = driven({"shape": "box", "size": [0.4, 0.3], "centre": [0.47, 0.52]}, cells=(12, 10, 4))
    assert_same_flow(meshed, section, tolerance=1e-6)
    assert meshed.bodies.area == pytest.approx(section.bodies.area, rel=1e-4)


def test_a_wall_cuts_a_body_off_and_a_minimum_is_a_union(driven):
    pieces = [{"shape": "cylinder", "centre": [x, 0], "diameter": 0.5} for x in (0.4, 0.6)]
    both = formula("min((x - 0.4)**2, (x - 0.6)**2) + y**2 - 0.25**2")
    assert_same_flow(driven(*pieces, boundaries__y="wall"), driven(both, boundaries__y="wall"), tolerance=1e-6)


def test_laminar_flow_in_a_pipe_converges_to_the_parabola(case):
    errors = []
    for n in (10, 20):
        keys = {"forcing__pressure_gradient": [-1, 0, 0], "fluid__viscosity": 1, "grid__size": [1, 1, 1]}
        keys |= {"bodies": [formula("0.4**2 - (y - 0.51)**2 - (z - 0.48)**2")], "grid__cells": [1, n, n]}
        exact = "max(0.4**2 - (y - 0.51)**2 - (z - 0.48)**2, 0) / 4"
        simulation = Simulation(case(**keys, initial__u=exact), device="numpy")
        start = simulation.fields()["u"]
        for _ in range(n * n // 2):
            simulation.advance(0.1 / n**2)
        errors.append(np.abs(simulation.fields()["u"] - start).max() / start.max())
    assert errors[1] < min(0.01, errors[0] / 2.5)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (formula("y + 1"), "negative nowhere"),
        (formula("y - 5"), "leaves no fluid"),
        (formula("-1"), "a formula in x, y or z"),
        (formula("y - t"), "unknown name 't'"),
        (formula("sqrt(x - 1) - y"), "not a number at x = 0"),
        (formula("abs(y - 1.05) - 0.02"), "thinner than a cell"),
        (formula("y - 1") | {"angle": 5}, "a formula needs inside"),
        ({"shape": "box", "size": [3000, 2000]}, "fill the whole box"),
        ({"shape": "box", "size": [3000, 1], "centre": [1501, 1]}, "wrap more than twice"),
    ],
)
def test_a_body_that_makes_no_sense_is_refused(case, body, cause):
    with pytest.raises(InputError, match=cause):
        Simulation(case(bodies=[body]), device="numpy")
