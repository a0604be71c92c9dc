"""What the shipped network promises, whatever its weights."""

import numpy as np
import pytest

import solver
from solver.physics.closures.definition import load_closure
from solver.studies.exporting.pointwise import Pointwise

MODES = ["exact", "surrogate"]


@pytest.fixture
def viscosity(case):
    """ν_t of a rough flow on cells that are no cubes, in any units and any moving frame."""

    def of(mode, length=1.0, speed=1.0, frame=(0, 0, 0), precision="float64"):
        initial = {"noise": 0.3 * speed} | dict(zip("uvw", frame, strict=True))
        settings = {"grid__size": [length * side for side in (3, 2, 4)], "fluid__viscosity": 1e-3 * length * speed}
        closure = {"name": "network", "mode": mode}
        return solver.Simulation(case(**settings, initial=initial, closure=closure, precision=precision)).fields()[
            "nu_t"
        ]

    return of


@pytest.mark.parametrize("mode", MODES)
def test_it_is_galilean_invariant(viscosity, mode):
    np.testing.assert_allclose(viscosity(mode, frame=(30, -7, 11)), viscosity(mode), rtol=1e-8)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(("length", "speed"), [(1e-5, 1e2), (1e4, 1e-2), (1e-3, 1e-3)])
def test_it_is_independent_of_units(viscosity, mode, length, speed):
    expected = viscosity(mode)
    np.testing.assert_allclose(viscosity(mode, length, speed) / (length * speed), expected, rtol=1e-8)
    single = viscosity(mode, length, speed, precision="float32") / (length * speed)
    np.testing.assert_allclose(single, expected, atol=1e-3 * expected.max())


def pointwise(mode, gradients, sizes, nu):
    closure = load_closure("network")
    rows = np.column_stack([gradients.reshape(-1, 9), np.broadcast_to(sizes, (len(gradients), 3)), nu])
    form, model = Pointwise.of(closure), closure.surrogate if mode == "surrogate" else closure.network
    return form.predict(model, rows)[:, 0], model(form.wrapping.before.predict(rows)[:, : closure.network.inputs])


@pytest.mark.parametrize("mode", MODES)
def test_it_is_never_negative_and_needs_no_clipping_for_that(mode):
    rng = np.random.default_rng(0)
    gradients = rng.normal(size=(50_000, 3, 3)) * 10 ** rng.uniform(-2, 2, (50_000, 3, 3))
    gradients -= np.linalg.trace(gradients)[:, None, None] * np.eye(3) / 3
    found, outputs = pointwise(mode, gradients, 10 ** rng.uniform(-3, 0, (50_000, 3)), 10 ** rng.uniform(-9, 0, 50_000))
    assert found.min() >= 0
    assert outputs.min() > (0 if mode == "exact" else -0.1 * outputs.std())


@pytest.mark.parametrize("mode", MODES)
def test_it_is_zero_in_laminar_shear_of_any_direction(mode):
    along, other = np.random.default_rng(0).normal(size=(2, 100, 3))
    gradients = along[:, :, None] * np.cross(along, other)[:, None]
    assert pointwise(mode, gradients, [0.1, 0.02, 0.05], np.full(100, 1e-5))[0].max() < 1e-14


@pytest.mark.parametrize("mode", MODES)
def test_it_vanishes_as_the_cube_of_the_distance_to_a_wall(mode):
    """Near a wall u and w grow as y, and v as y²."""
    y = np.array([1e-3, 1e-4])
    ux, uz, wx, wz, vx, vz = np.random.default_rng(0).normal(size=6)
    gradient = [[ux * y, 1 + 0 * y, uz * y], [vx * y**2, -(ux + wz) * y, vz * y**2], [wx * y, 0.3 + 0 * y, wz * y]]
    near, nearer = pointwise(mode, np.transpose(gradient, (2, 0, 1)), [0.1, 0.02, 0.05], [1e-5] * 2)[0]
    assert np.log10(near / nearer) == pytest.approx(3, abs=0.05)
