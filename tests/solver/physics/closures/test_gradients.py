"""The forms of the velocity gradient, and the Q criterion."""

import numpy as np
import pytest

import solver
from solver.physics.closures.definition import load_closure

NAMES = [f"d{u}d{x}" for u in "uvw" for x in "xyz"]
STRETCHED = {f"grid__stretch__{axis}": "s + 0.05 * sin(2 * pi * s)" for axis in "xyz"}


@pytest.fixture
def closure_with(closure_file):
    return lambda form: closure_file(f'gradient = "{form}"\nviscosity = "0.001 * strain"')


def dumped_gradient(result):
    found = solver.dump(result, NAMES)
    return np.array([found[name].reshape(result.fields.p.shape).T for name in NAMES]).reshape(3, 3, -1)


@pytest.mark.parametrize("form", ["central", "consistent"])
def test_a_closure_and_dump_see_the_form_that_the_file_chooses(case, closure_with, form):
    result = solver.run(case(initial__noise=1, closure__name=closure_with(form)))
    expected = np.empty((3, 3, 12 * 10 * 14))
    for i, j in np.ndindex(3, 3):
        u = result.fields["uvw"[i] + "_centre"].to_numpy().T
        for axis in {0, 1, 2} - {j} if form == "consistent" else ():
            u = (np.roll(u, -1, axis) + 2 * u + np.roll(u, 1, axis)) / 4
        expected[i, j] = (np.roll(u, -1, j) - np.roll(u, 1, j)).ravel() / (2 * (3 / 12, 2 / 10, 4 / 14)[j])
    np.testing.assert_allclose(dumped_gradient(result), expected, atol=1e-12)
    strain = np.sqrt(np.sum((expected + expected.swapaxes(0, 1)) ** 2, axis=(0, 1)) / 2)
    np.testing.assert_allclose(result.fields.nu_t.to_numpy().T.ravel(), 0.001 * strain)


def test_the_consistent_gradient_has_as_much_rotation_as_strain_and_no_trace(case, closure_with):
    result = solver.run(case(initial__noise=1))
    found = solver.dump(result, ["ss", "ww", "trace = dudx + dvdy + dwdz"], closure=closure_with("consistent"))
    assert found["ww"].mean() / found["ss"].mean() == pytest.approx(1, abs=1e-12)
    assert np.abs(found["trace"]).max() < 1e-12


def test_the_consistent_gradient_falls_to_zero_at_a_wall_as_the_true_one_does(case, closure_with):
    keys = {
        "grid__cells": [48, 80, 4],
        "boundaries__y": "wall",
        "time__steps": 0,
        "closure__name": closure_with("consistent"),
    }
    k = 2 * np.pi / 3
    initial = {"u": f"sin({k} * x) * sin(pi * y)", "v": f"-{k / np.pi} * cos({k} * x) * (1 - cos(pi * y))"}
    found = solver.dump(solver.run(case(**keys, initial=initial)), ["x", "y", "dudx", "dudy"])
    x, y = found["x"], found["y"]
    np.testing.assert_allclose(found["dudx"] / np.sin(np.pi * y), k * np.cos(k * x), atol=0.03)
    np.testing.assert_allclose(found["dudy"], np.pi * np.sin(k * x) * np.cos(np.pi * y), atol=0.04)


@pytest.mark.parametrize("keys", [{}, STRETCHED | {"boundaries__y": "wall"}])
def test_q_has_no_mean(case, keys):
    found = solver.dump(solver.run(case(initial__noise=1, **keys)), ["q_criterion", "volume = dx * dy * dz"])
    assert abs(np.average(found["q_criterion"], weights=found["volume"])) < 1e-12 * found["q_criterion"].std()


def test_q_of_a_known_vortex_in_the_units_of_its_closure(case, closure_file):
    file = closure_file('viscosity = "0"\nscales.length = 2\ndefinitions.q = "q_criterion"')
    initial = {"u": "sin(x) * cos(y)", "v": "-cos(x) * sin(y)"}
    made = case(grid={"cells": [64, 48, 4], "size": ["2*pi", "2*pi", 1]}, initial=initial, time__steps=0)
    found = solver.dump(solver.run(made), ["x", "y", "q_criterion", "q"], closure=file)
    np.testing.assert_allclose(found["q_criterion"], -(np.cos(2 * found["x"]) + np.cos(2 * found["y"])) / 2, atol=0.01)
    np.testing.assert_allclose(found["q"], found["q_criterion"] / 4, atol=1e-15)


def test_a_file_that_defines_its_own_q_keeps_it_and_its_hash(case, closure_file):
    file = closure_file('viscosity = "0.001 * q_criterion"\ndefinitions.q_criterion = "2"')
    np.testing.assert_array_equal(solver.Simulation(case(closure__name=file)).fields()["nu_t"], 0.002)
    assert load_closure(file).hash == "b54e14465ac479c712a595f7276512d5156ca3388716fbf13390705810af2712"
