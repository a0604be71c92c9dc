"""The wall law, and the stress that it puts on faces and bodies, smooth and rough."""

import numpy as np
import pytest

import solver
from solver import InputError, Simulation
from solver.physics.wall_law import KARMAN, load_wall_law, speed_in_wall_units
from solver.studies.exporting.pointwise import PointwiseWallLaw

MODELLED = {"kind": "wall", "model": True}


def body(inside, **keys):
    return {"shape": "formula", "inside": inside, "model": True, **keys}


def test_the_default_law_inverts_reichardts_profile_and_the_rough_log_law():
    form, y_plus = PointwiseWallLaw.of_law(load_wall_law("equilibrium")), np.geomspace(1e-6, 1e8, 500)
    assert form.columns == ["speed", "height", "nu", "roughness"]
    rows = np.column_stack([0.05 * speed_in_wall_units(y_plus), y_plus * 1e-5 / 0.05, [1e-5] * 500, [0] * 500])
    np.testing.assert_allclose(form.predict(None, rows), 0.05, rtol=1e-4)
    rough = np.array([[0.05 / KARMAN * np.log(0.2 / 1e-3), 0.2, nu, 1e-3] for nu in (0, 1e-6)])
    np.testing.assert_allclose(form.predict(None, rough), 0.05, rtol=1e-12)
    np.testing.assert_array_equal(form.predict(None, rows * [1, 1, 1, 0] + [0, 0, 0, 1e-20]), form.predict(None, rows))


def loss_of_momentum(simulation, profile):
    """Per unit of time and of area, in a short step from a flow along z and x that depends on y alone."""
    apertures = 1 - simulation.bodies.blocked(2)
    stored = apertures * profile[:, None]
    simulation.set_velocity([0.6 * stored, np.zeros(1), 0.8 * stored])
    before = simulation.fields()["w"]
    simulation.advance(1e-3)
    return np.mean((before - simulation.fields()["w"]) / np.maximum(apertures, 1e-3)) * 2 / 1e-3 / 0.8


@pytest.mark.parametrize("viscosity", [0, 1e-6])
def test_a_rough_face_carries_the_stress_of_the_log_law(case, viscosity):
    keys = {"boundaries": {"y_low": MODELLED | {"roughness": 1e-3}, "y_high": "slip"}, "fluid__viscosity": viscosity}
    simulation = Simulation(case(**keys), device="numpy")
    profile = 0.05 / KARMAN * np.log(simulation.grid.centres(1) / 1e-3)
    assert loss_of_momentum(simulation, profile) == pytest.approx(0.05**2, rel=1e-3)


@pytest.mark.parametrize("floor", [0.2, 0.23, 0.249, 0.251, 0.28])
@pytest.mark.parametrize(("viscosity", "roughness"), [(1e-5, None), (0, 1e-3)])
def test_a_body_carries_the_laws_stress_wherever_it_lies_and_whatever_the_closure(case, floor, viscosity, roughness):
    keys = {"bodies": [body(f"y - {floor}", roughness=roughness)], "boundaries__y": "slip", "grid__cells": [6, 20, 5]}
    simulation = Simulation(case(**keys, fluid__viscosity=viscosity, closure__name="mixed"), device="numpy")
    heights = np.maximum(simulation.grid.centres(1) - floor, 1e-9)
    u_plus = np.log(heights / roughness) / KARMAN if roughness else speed_in_wall_units(heights * 0.05 / viscosity)
    profile = 0.05 * np.interp(np.maximum(heights, 0.05), heights, u_plus)  # the first point stands for its whole cell
    assert loss_of_momentum(simulation, profile) == pytest.approx(0.05**2, rel=2e-3)
    np.testing.assert_allclose(simulation.bodies.forces[0] / 12, 0.05**2 * np.array([0.6, 0, 0.8]), atol=5e-6)


def test_the_elements_of_a_sphere_have_its_normals_and_its_area(case):
    ball = {"shape": "sphere", "centre": [0.1, 1, 2.1], "diameter": 1.6, "model": True}
    walls = Simulation(case(bodies=[ball], grid__cells=[24, 20, 28]), device="numpy").walls.on_bodies
    outwards = walls.elements.on_wall - ball["centre"]
    outwards[:, 0] -= 3 * (outwards[:, 0] > 1.5)
    np.testing.assert_allclose(np.linalg.norm(outwards, axis=1), 0.8, atol=0.015)
    assert np.quantile(np.sum(walls.elements.normals * outwards / 0.8, axis=1), 0.05) > 0.98
    np.testing.assert_allclose(np.bincount(walls.components, walls.areas), np.pi * 1.6**2, rtol=0.02)


def test_in_a_slow_shear_a_modelled_body_is_a_plain_one(case):
    def couette(model):
        keys = {"boundaries": {"y_low": "wall", "y_high": {"kind": "wall", "u": 0.01}}, "grid__cells": [4, 20, 1]}
        keys |= {"bodies": [body("y - 0.23") | {"model": model}], "initial__u": "0.01 * max(y - 0.23, 0) / 1.77"}
        simulation = Simulation(case(**keys, fluid__viscosity=1), device="numpy")
        for _ in range(30):
            simulation.advance(1e-3)
        return simulation.fields()["u"], simulation.bodies.forces

    (modelled, force), (plain, plain_force) = couette(True), couette(False)
    np.testing.assert_allclose(modelled, plain, atol=3e-5)  # the cut cell holds its mean, not its centre's value
    np.testing.assert_allclose(force, plain_force, rtol=0.02, atol=1e-9)


def test_the_driving_force_on_a_floor_is_no_part_of_its_drag(case):
    keys = {"forcing__pressure_gradient": [-1, 0, 0], "fluid__viscosity": 1, "grid__cells": [4, 20, 1]}
    slab = {"shape": "formula", "inside": "0.7 - abs(y - 1)"}
    simulation = Simulation(case(**keys, bodies=[slab], initial__u="max(0.49 - (y - 1)**2, 0) / 2"), device="numpy")
    for _ in range(200):
        simulation.advance(2e-3)
    assert simulation.bodies.forces[0, 0] == pytest.approx(3 * 1.4 * 4, rel=2e-3)


def test_in_a_narrow_gap_the_velocity_is_read_short_of_the_middle(case):
    keys = {"bodies": [body("y - 1.03", model_height=0.9)], "boundaries__y": "wall", "grid__cells": [6, 20, 5]}
    np.testing.assert_allclose(Simulation(case(**keys), device="numpy").walls.law.elements.heights, 0.485, rtol=1e-3)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"boundaries__y": {"kind": "wall", "roughness": 1e-3}}, "needs `model = true`"),
        ({"bodies": [body("y - 0.5", roughness=1e-3) | {"model": False}]}, "need `model = true`"),
        ({"boundaries__y": MODELLED | {"roughness": 0.2}}, "y_low.roughness = 0.2 is over"),
        ({"bodies": [body("y - 0.5", roughness=0.5)]}, "bodies.0.roughness = 0.5 is over"),
        ({"bodies": [body("y - 0.5", model_height=0.05)]}, "at least the size of the cells"),
        ({"bodies": [body("y - 0.5")], "fluid__viscosity": 0}, "needs a viscosity above 0"),
        ({"closure__wall_law": "werner_wengle"}, "needs a wall or a body"),
        ({"closure__wall_law": "werner_wengle", "boundaries__y": MODELLED | {"roughness": 1e-3}}, "no use of it"),
        ({"closure__wall_law": "reichardt", "boundaries__y": MODELLED}, "unknown wall law"),
    ],
)
def test_a_wall_model_that_makes_no_sense_is_refused(case, settings, cause):
    with pytest.raises(InputError, match=cause):
        Simulation(case(**settings), device="numpy")


def test_a_stream_slides_along_an_inclined_wall_with_the_laws_friction_and_none_from_the_grid(case):
    """A slab at 34° to the grid fills a quarter of the box."""
    slab, along = (
        body("cos(pi / 8) - abs(cos(pi * (y / 2 - x / 3 + 0.01)))", roughness=1e-4),
        np.array([3, 2, 0]) / 13**0.5,
    )
    keys = {"grid__cells": [27, 18, 1], "fluid__viscosity": 0, "closure__name": "smagorinsky"}
    simulation = Simulation(case(**keys, bodies=[slab]), device="numpy")
    simulation.set_velocity([along[i] * (1 - simulation.bodies.blocked(i)) for i in range(3)])
    assert simulation.bodies.blocked(0).mean() == pytest.approx(0.25, abs=0.005)
    forces, stresses = [], []
    for _ in range(60):
        simulation.advance(0.08)
        forces.append(simulation.bodies.forces[0] @ along / (2 * 13**0.5 * 4))
        stresses.append(
            np.average(simulation.walls.law.friction_velocities**2, weights=simulation.walls.on_bodies.areas)
        )
    assert np.mean(forces[20:]) == pytest.approx(np.mean(stresses[20:]), rel=0.2)


def test_the_force_on_a_body_with_cut_cells_balances_the_driving_force(case):
    keys = {"forcing__pressure_gradient": [-1, 0, 0], "fluid__viscosity": 1, "grid__size": [1, 1, 1]}
    rod = {"shape": "cylinder", "centre": [0.513, 0.478], "diameter": 0.5, "model": True}
    simulation = Simulation(case(**keys, grid__cells=[12, 10, 1], bodies=[rod]), device="numpy")
    for _ in range(150):
        simulation.advance(2e-3)
    assert simulation.bodies.forces[0, 0] == pytest.approx(1, rel=2e-3)


@pytest.mark.slow
def test_a_channel_between_immersed_walls_has_the_friction_of_the_dns():
    settings = {"grid.cells": [24, 23, 16], "time.end": 200, "statistics.start": 80}
    summary = solver.run("immersed_channel", closure="vreman", settings=settings).summary
    assert summary["drag_coefficient"] == pytest.approx(0.005005, rel=0.07)  # Lee & Moser 2015
