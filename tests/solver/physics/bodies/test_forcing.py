"""Bodies that overlap act as their union, and share its force."""

import numpy as np
import pytest

from solver import Simulation


def cylinder(x, y, diameter=0.4):
    return {"shape": "cylinder", "centre": [x, y], "diameter": diameter}


def box(x, y, width, height):
    return {"shape": "box", "centre": [x, y], "size": [width, height]}


@pytest.fixture
def driven(case):
    """The velocity and the forces, a few steps after a pressure gradient has started the flow."""

    def run(*bodies):
        keys = {"forcing__pressure_gradient": [-1, 0, 0], "fluid__viscosity": 1, "bodies": list(bodies)}
        simulation = Simulation(case(grid__cells=[16, 16, 1], grid__size=[1, 1, 1], **keys))
        for _ in range(20):
            simulation.advance(5e-4)
        return np.array([simulation.fields()[name] for name in "uv"]), simulation.bodies.forces.copy(), simulation

    return run


def test_mirror_images_that_overlap_get_mirrored_forces(driven):
    pair = cylinder(0.47, 0.39), cylinder(0.47, 0.61)
    _, (lower, upper), _ = driven(*pair)
    assert lower[0] > 0.05
    np.testing.assert_allclose(lower, upper * [1, -1, 1], atol=1e-12)
    np.testing.assert_allclose(driven(*pair[::-1])[1], [upper, lower], atol=1e-12)


def test_a_repeated_body_is_one_body(driven):
    (once, (force,), _), (thrice, forces, _) = (driven(*[cylinder(0.47, 0.52)] * count) for count in (1, 3))
    np.testing.assert_allclose(thrice, once, atol=1e-14)
    np.testing.assert_allclose(forces, [force / 3] * 3, atol=1e-12)


def test_a_buried_body_changes_nothing_and_gets_no_force(driven):
    alone, (force,), _ = driven(outer := cylinder(0.47, 0.52))
    both, forces, _ = driven(cylinder(0.47, 0.52, 0.39), outer)
    np.testing.assert_allclose(both, alone, atol=1e-14)
    np.testing.assert_allclose(forces, [0 * force, force], atol=1e-12)


@pytest.mark.parametrize("width", [0.21, 0.33])
def test_boxes_that_touch_or_overlap_act_as_one_box(driven, width):
    whole, (force,), one = driven(box(0.5, 0.48, 0.42, 0.3))
    pieces, forces, two = driven(box(0.29 + width / 2, 0.48, width, 0.3), box(0.71 - width / 2, 0.48, width, 0.3))
    np.testing.assert_allclose(pieces, whole, atol=1e-14)
    np.testing.assert_allclose(forces.sum(axis=0), force, atol=1e-12)
    np.testing.assert_allclose(two.bodies.distance(), one.bodies.distance(), rtol=0.02, atol=2e-4)


@pytest.mark.parametrize("cells", [(4, 0), (-4, 0), (0, 4)])
def test_a_body_beside_a_periodic_face_is_felt_across_it(driven, cells):
    middle, force, centred = driven(cylinder(0.5, 0.5, 0.48))
    beside, moved_force, moved = driven(cylinder(0.5 + cells[0] / 16, 0.5 + cells[1] / 16, 0.48))
    np.testing.assert_allclose(beside, np.roll(middle, cells, (1, 2)), atol=1e-12)
    np.testing.assert_allclose(moved_force, force, atol=1e-12)
    np.testing.assert_allclose(moved.bodies.distance(), np.roll(centred.bodies.distance(), cells, (0, 1)), rtol=0.02)
