"""Bounded and stretched grids: accuracy, conservation and the kinds of face."""

import numpy as np
import pytest

import solver
from solver import Simulation
from solver.grid.meshing import grid_of
from solver.physics.wall_law import speed_in_wall_units
from solver.physics.walls import matching_layer
from solver.runs.march import March
from solver.runs.series import columns

BOTH_ENDS, ONE_END, WAVY = "tanh(1.5*(2*s - 1))", "exp(1.2*s)", "s + 0.08*sin(2*pi*s)"


def between_walls(case, axis, cells, **settings):
    """A channel of height 2 across `axis`, in which only the next component moves."""
    letter, counts = "xyz"[axis], [3, 4, 2]
    counts[axis] = cells
    grid = {"grid__cells": counts, "grid__size": [2, 2, 2], f"grid__stretch__{letter}": BOTH_ENDS, "time__steps": None}
    simulation = Simulation(case(**grid, fluid__viscosity=0.5, **settings))
    list(March(simulation))
    profile = np.moveaxis(simulation.fields()["uvw"[(axis + 1) % 3]], axis, -1)[0, 0]
    return simulation.grid.centres(axis), profile


def orders(errors):
    return np.log2(np.divide(errors[:-1], errors[1:]))


@pytest.mark.slow
@pytest.mark.parametrize("axis", range(3))
def test_poiseuille_flow_converges_at_second_order(case, axis):
    settings = {f"boundaries__{'xyz'[axis]}": "wall", "forcing__pressure_gradient": np.roll([0, -1, 0], axis).tolist()}
    runs = (between_walls(case, axis, n, **settings, time__end=16, time__dt=0.01) for n in (16, 32, 64))
    np.testing.assert_allclose(orders([np.abs(u - y * (2 - y)).max() for y, u in runs]), 2, atol=0.1)


@pytest.mark.slow
@pytest.mark.parametrize(("axis", "implicit"), [(0, True), (1, True), (2, True), (1, False)])
def test_start_up_couette_flow_converges_at_second_order(case, axis, implicit):
    letter, errors, modes = "xyz"[axis], [], np.pi * np.arange(1, 40)[:, None]
    walls = {f"{letter}_low": "wall", f"{letter}_high": {"kind": "wall", "uvw"[(axis + 1) % 3]: 1}}
    for n in (16, 32, 64):
        timing = {"time__end": 0.4, "time__dt": 0.02 / n if implicit else None, "time__implicit_diffusion": implicit}
        y, u = between_walls(case, axis, n, boundaries=walls, **timing)
        decaying = 2 * np.cos(modes) / modes * np.sin(modes * y / 2) * np.exp(-0.5 * 0.4 * (modes / 2) ** 2)
        errors.append(np.abs(u - y / 2 - decaying.sum(axis=0)).max())
    np.testing.assert_allclose(orders(errors), 2, atol=0.1)


# Between them: each transform within the planes, each solve across them, and each axis stacked.
GRIDS = {
    "walls across x": ([12, 10, 14], {"x": "wall"}, {"x": BOTH_ENDS}),
    "walls across y": ([12, 10, 14], {"y": "wall"}, {"y": BOTH_ENDS}),
    "walls across z": ([12, 10, 14], {"z": "wall"}, {"z": BOTH_ENDS}),
    "closed and stretched": ([9, 10, 11], dict.fromkeys("xyz", "slip"), {"x": ONE_END, "y": BOTH_ENDS, "z": ONE_END}),
    "cosines": ([50, 53, 49], dict.fromkeys("xyz", "wall"), {}),
    "long periodic rows": ([5, 7, 50], {"x": "slip", "y": "wall"}, {"x": ONE_END}),
    "periodic and stretched": ([9, 10, 11], {}, dict.fromkeys("xyz", WAVY)),
    "a plane": ([20, 1, 17], {"x": "wall", "z": "slip"}, {"x": BOTH_ENDS, "z": ONE_END}),
}


@pytest.mark.parametrize("name", GRIDS)
def test_inviscid_energy_is_conserved_and_divergence_is_at_rounding_level(case, name):
    (cells, boundaries, stretch), losses = GRIDS[name], []
    for steps in (10, 20):
        grid = {"grid__cells": cells, "boundaries": boundaries, "grid__stretch": stretch, "fluid__viscosity": 0}
        simulation = Simulation(case(**grid, initial__noise=1, time__steps=steps, time__dt=0.03 / steps))
        energy = columns(list(March(simulation)))["kinetic_energy"]
        losses.append(1 - energy[-1] / energy[0])
        assert simulation.max_divergence() < 1e-11
    assert 0 < losses[1] < 1e-5
    assert losses[0] / losses[1] == pytest.approx(8, rel=0.05)


def test_between_walls_the_step_is_second_order_in_time_and_dissipation_is_the_loss_of_energy(case):
    def run(steps):
        start = {"w": "cos(2*pi*x/3 + pi*z/2) * (y*(2 - y))**2"}
        start["u"] = "sin(2*pi*x/3) * y*(2 - y)*(1 - y)"
        grid = {"boundaries__y": "wall", "grid__stretch__y": BOTH_ENDS, "fluid__viscosity": 0.05}
        return solver.run(case(**grid, initial=start, time__steps=steps, time__dt=0.5 / steps))

    reference = run(400)
    errors = [float(np.abs(run(steps).fields.u - reference.fields.u).max()) for steps in (10, 20, 40)]
    assert min(orders(errors)) > 1.85
    series = reference.series
    loss = series["kinetic_energy"][0] - series["kinetic_energy"][-1]
    assert np.trapezoid(series["dissipation"], series["time"]) == pytest.approx(loss, rel=1e-4)


def test_diffusion_across_a_resolved_channel_does_not_set_the_step_and_the_bulk_speed_holds():
    settings = {"grid.cells": [12, 180, 10], "time.steps": 20, "precision": "float64", "closure.name": "none"}
    implicit, explicit = (
        solver.run("channel_180", settings=settings | {"time.implicit_diffusion": flag}) for flag in (True, False)
    )
    assert implicit.series["courant"][-1] > 1.3 > 10 * explicit.series["courant"][-1]
    widths = np.diff(np.append(implicit.fields.y_face, 2))
    assert np.average(implicit.fields.u.mean(["z", "x_face"]), weights=widths) == pytest.approx(1, abs=1e-12)


@pytest.mark.parametrize(("inlet", "outlet", "sign"), [("x_low", "x_high", 1), ("x_high", "x_low", -1)])
def test_a_vortex_leaves_through_the_outflow_and_a_changing_inflow_is_followed(case, inlet, outlet, sign):
    blob = "exp(-12*((x - 1.5)**2 + (y - 1)**2))"
    boundaries = {inlet: {"kind": "inflow", "u": f"{sign}*(1 + 0.1*t)"}, outlet: "outflow", "y": "slip"}
    start = {"u": f"{sign} + 3*(y - 1)*{blob}", "v": f"-3*(x - 1.5)*{blob}"}
    timing = {"time__steps": None, "time__end": 3, "fluid__viscosity": 0.002}
    result = solver.run(case(grid__cells=[60, 40, 1], boundaries=boundaries, initial=start, **timing))
    np.testing.assert_allclose(result.fields.u.mean("y"), sign * 1.3, atol=1e-12)
    assert np.abs(result.fields.v).max() < 0.003  # it began at 0.37
    assert result.summary["max_divergence"] < 1e-12


@pytest.mark.parametrize("height", [None, 0.3])
def test_a_modelled_wall_carries_the_stress_of_the_law_of_the_wall(case, height):
    wall = {"kind": "wall", "model": True, "model_height": height}
    simulation = Simulation(case(boundaries__y=wall, fluid__viscosity=1e-5, time__steps=1, time__dt=1e-3))
    y = simulation.grid.centres(1)
    profile = 0.05 * speed_in_wall_units(np.minimum(y, 2 - y) * 0.05 / 1e-5)[:, None]
    simulation.set_velocity([0.6 * profile, np.zeros(1), 0.8 * profile])
    before = simulation.fields()["w"].mean()
    march = March(simulation)
    assert next(iter(march))["wall_shear"] == pytest.approx(0.05**2, rel=1e-4)
    list(march)
    assert (before - simulation.fields()["w"].mean()) / 1e-3 == pytest.approx(0.8 * 0.05**2, rel=1e-3)


def test_linear_forcing_feeds_in_its_power(case):
    series = solver.run(case(forcing__power=0.3, initial__noise=0.5, time__steps=50, time__dt=0.002)).series
    gain = series["kinetic_energy"][-1] - series["kinetic_energy"][0]
    assert gain + np.trapezoid(series["dissipation"], series["time"]) == pytest.approx(0.3 * 0.1, rel=2e-3)


@pytest.mark.parametrize("viscosity", ["0.5", "0.5 * max(sin(40 * x * z + 300 * y), 0)**8"])
def test_the_whole_stable_step_holds_with_an_eddy_viscosity_on_thin_cells(case, closure_file, viscosity):
    keys = {"boundaries__y": "wall", "grid__stretch__y": "tanh(2.5 * (2*s - 1))", "grid__cells": [12, 30, 14]}
    keys |= {"closure__name": closure_file(f'viscosity = "{viscosity}"'), "fluid__viscosity": 1e-6}
    series = solver.run(case(**keys, initial__noise=1e-3, time__steps=300, time__safety=1)).series
    assert series["courant"].max() < 0.01
    assert np.all(np.diff(series["kinetic_energy"]) < 0)


def test_a_viscosity_on_the_thin_slow_cells_does_not_shorten_the_step_of_the_fast_ones(case, closure_file):
    keys = {"boundaries__y": "wall", "grid__stretch__y": "tanh(2.5 * (2*s - 1))", "grid__cells": [12, 30, 14]}
    keys |= {"fluid__viscosity": 1e-6, "initial__u": "20 * y * (2 - y)", "initial__v": 0, "initial__w": 0}
    keys |= {"grid__size": [2, 2, 2], "initial__noise": 1e-3, "time__steps": 200, "time__safety": 1}
    near_walls = closure_file('viscosity = "0.002 * (y - 1)**8"')
    series = solver.run(case(**keys, closure__name=near_walls)).series
    alone = solver.Simulation(case(**keys | {"initial__u": 0}, closure__name=near_walls)).measure().stable_step
    assert alone < 2 * series["dt"][1]  # so that adding the two rates would cost a third of the step
    assert series["courant"][1] > 0.98 * 3**0.5
    assert np.all(np.diff(series["kinetic_energy"]) < 0)


@pytest.mark.parametrize("stretch", [{}, {"y": BOTH_ENDS}])
def test_the_pressure_accelerates_a_plug_flow(case, stretch):
    inflow = {"kind": "inflow", "u": "1 + 0.5*sin(3*t)"}
    keys = {"grid__cells": [16, 12, 1], "grid__stretch": stretch, "time": {"end": 2, "dt": 0.05}}
    p = solver.run(case(**keys, boundaries={"x_low": inflow, "x_high": "outflow", "y": "slip"})).fields.p
    np.testing.assert_allclose(p.differentiate("x"), -1.5 * np.cos(6), rtol=1e-6)


@pytest.mark.parametrize(("speed", "force"), [(10, 1e-4), (-300, 2e-3)])
def test_a_weak_force_is_not_rounded_away_in_float32(case, speed, force):
    keys = {"precision": "float32", "initial__u": speed, "forcing__pressure_gradient": [-force, 0, 0]}
    u = solver.run(case(**keys, grid__cells=[4, 4, 4], grid__size=[9, 9, 9], time={"end": 2, "dt": 0.002})).fields.u
    np.testing.assert_allclose(u.astype(float) - speed, 2 * force, rtol=0.02)


@pytest.mark.parametrize(
    ("cells", "forcing", "height"),
    [
        ([60, 50, 80], {}, 0.18),
        ([120, 20, 160], {}, 0.35),
        ([60, 50, 80], {"bulk_velocity": [1, 0, 0]}, 0.26),
        ([6, 50, 8], {}, 0.34),
    ],
)
def test_the_wall_model_reads_above_the_unresolved_eddies(case, cells, forcing, height):
    modelled = case(grid__cells=cells, boundaries__y={"kind": "wall", "model": True}, forcing=forcing)
    grid = grid_of(modelled)
    assert [grid.centres(1)[matching_layer(modelled, grid, 1, side)] for side in (0, 1)] == pytest.approx([height] * 2)


def test_a_wall_modelled_channel_has_the_friction_of_the_dns():
    settings = {"grid.cells": [24, 20, 16], "time.end": 200, "statistics.start": 80}
    summary = solver.run("channel_1000", closure="vreman", settings=settings).summary
    assert summary["friction_coefficient"] == pytest.approx(0.005005, rel=0.05)  # Lee & Moser 2015
