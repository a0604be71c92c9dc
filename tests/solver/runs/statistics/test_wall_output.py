"""The output along walls and bodies, against exact solutions."""

import numpy as np
import pytest
import xarray

import solver
from solver.runs.statistics.separation import WallLine, reversals
from solver.runs.statistics.wall_output import WallOutput
from solver.runs.stored import open_run

QUIET = {"output.report": False}


def run(case, **more):
    return solver.run(case, settings=QUIET, device="numpy", **more)


@pytest.mark.parametrize(("normal", "stream"), ["yx", "xz", "zy"])
def test_poiseuille_flow_has_a_friction_coefficient_of_12_over_re(case, normal, stream):
    cells, size = ([own if x == normal else other for x in "xyz"] for own, other in ((32, 2), (2, 50)))
    keys = {f"boundaries.{normal}": "wall", f"initial.{'uvw'['xyz'.index(stream)]}": f"4.5 * {normal} * (2 - {normal})"}
    keys |= {"grid.cells": cells, "grid.size": size, "forcing.bulk_velocity": [3 * (x == stream) for x in "xyz"]}
    result = run(case(**keys, time__steps=60, statistics__start=0, fluid__viscosity=0.1))
    for wall in (f"{normal}_low", f"{normal}_high"):
        assert result.walls[f"{wall}_cf"].shape == (2, 2)
        np.testing.assert_allclose(result.walls[f"{wall}_cf"], 12 / 60, rtol=0.003)
        assert result.walls[f"{wall}_tau_{stream}_mean"] == pytest.approx(0.9, rel=0.005)
        assert result.walls[f"{wall}_y_plus_mean"] == pytest.approx(0.9**0.5 / 32 / 0.1, rel=0.003)
    assert "separation" not in result.summary


def test_couette_flow_drags_one_wall_forwards_and_the_other_back(case):
    walls = {"y_low": "wall", "y_high": {"kind": "wall", "w": 4}}
    found = run(case(grid__cells=[3, 6, 2], boundaries=walls, initial__w="2 * y")).walls
    assert (found.attrs["stream"], found.attrs["reference_speed"]) == ("z", 4)
    np.testing.assert_allclose([found["y_low_tau_w"], -found["y_high_tau_z"]], 0.02)
    np.testing.assert_allclose(found["y_low_cf"], 0.04 / 16)
    assert "y_low_cf_mean" not in found


def test_the_stress_under_stokes_layer_leads_the_wall_by_an_eighth_of_a_period(case):
    walls = {"y_low": {"kind": "wall", "u": "cos(2 * t)"}, "y_high": "slip"}
    keys = {"grid.cells": [2, 64, 1], "grid.size": [9, 8, 1], "fluid.viscosity": 1, "initial.u": "exp(-y) * cos(y)"}
    keys |= {"time": {"end": 1}, "statistics": {"start": 0, "every": 1}}
    found = run(case(boundaries=walls, **keys)).walls
    np.testing.assert_allclose(found["y_low_tau_w"], -(2**0.5) * np.cos(2 + np.pi / 4), rtol=0.005)
    mean = -(np.sin(2 + np.pi / 4) - np.sin(np.pi / 4)) / 2**0.5
    assert found["y_low_tau_w_mean"] == pytest.approx(mean, abs=0.01)


def imposed(case, velocity, pressure):
    """The output for fields that are given as functions of x, y and z."""
    simulation = solver.Simulation(case, device="numpy")
    grid = simulation.grid
    for i, field in enumerate(simulation.velocity):
        field.put(velocity(*np.ix_(*grid.positions(i)))[i])
        field.fill_halo()
    simulation.state["p"].put(pressure(*np.ix_(*grid.positions(None))))
    return WallOutput(simulation).results(1.0)


@pytest.mark.parametrize("angle", [0, 17, 45, 80])
def test_a_parabola_over_an_inclined_wall_between_the_grid_lines_gives_its_exact_stress(case, angle):
    cos, sin = np.cos(np.radians(angle)), np.sin(np.radians(angle))

    def velocity(x, y, z):
        height = (x - 2.03) * sin + (y - 1.96) * cos - 0.25
        speed = height * (3 - 2 * height) + 0 * z
        return speed * cos, -speed * sin, speed / 2

    plate = {"shape": "box", "centre": [2.03, 1.96], "size": [3, 0.5], "angle": angle}
    keys = {"grid.cells": [30, 41, 3], "grid.size": [4, 4, 1], "grid.stretch.x": "s + 0.03 * sin(2 * pi * s)"}
    walls, _ = imposed(case(bodies=[plate], **keys), velocity, lambda x, y, z: 2 * x - y + 0 * z)
    x, y = walls["body_0_x"] - 2.03, walls["body_0_y"] - 1.96
    top = walls.isel(body_0_point=(abs(x * sin + y * cos - 0.25) < 1e-4) & (abs(x * cos - y * sin) < 1.4))
    assert top.sizes["body_0_point"] > 15
    np.testing.assert_allclose(top["body_0_normal_x"], sin, atol=1e-3)
    np.testing.assert_allclose(top["body_0_tau_w"], 0.03, rtol=1e-3)
    np.testing.assert_allclose(top["body_0_tau_z"], 0.015, rtol=1e-3)
    assert np.ptp((top["body_0_cp"] / 2 - (2 * top["body_0_x"] - top["body_0_y"])).values) < 1e-3


def test_stokes_flow_past_a_sphere_has_two_thirds_of_its_drag_from_friction(case):
    def velocity(x, y, z):
        r = np.sqrt(x**2 + y**2 + z**2)
        radial = 0.75 * x * (r**-5 - r**-3)
        return 1 - 0.75 / r - 0.25 / r**3 + radial * x, radial * y, radial * z

    keys = {"grid": {"cells": [37, 42, 34], "size": [3.3] * 3, "origin": [-1.6] * 3}, "fluid.viscosity": 1}
    sphere = case(bodies=[{"shape": "sphere", "diameter": 2}], **keys)
    walls, points = imposed(sphere, velocity, lambda x, y, z: -1.5 * x / (x**2 + y**2 + z**2) ** 1.5)
    area = walls["body_0_area"]
    assert area.sum() == pytest.approx(4 * np.pi, rel=0.005)
    assert (area * walls["body_0_tau_x"]).sum() == pytest.approx(4 * np.pi, rel=0.04)
    assert -(area * walls["body_0_cp"] / 2 * walls["body_0_normal_x"]).sum() == pytest.approx(2 * np.pi, rel=0.06)
    assert not points


def test_a_wall_reverses_its_stress_where_the_flow_above_it_does(case):
    """One of the two points lies across the periodic face."""
    keys = {"grid.cells": [20, 8, 1], "boundaries.y": "wall", "statistics.axes": ["z"], "time.steps": 0}
    shape = {
        "u": "sin(2 * pi * (x - 2.98) / 3) * sin(pi * y)",
        "v": "cos(2 * pi * (x - 2.98) / 3) * (cos(pi * y) - 1) * 2 / 3",
    }
    result = run(case(initial=shape, **keys))
    low, high = (result.summary["separation_by_wall"][wall] for wall in ("y_low", "y_high"))
    assert low["separation"] + low["reattachment"] == pytest.approx([1.48, 2.98], abs=1e-3)
    assert high["separation"] + high["reattachment"] == pytest.approx([2.98, 1.48], abs=1e-3)
    assert "separation = 1.48, 2.98 (at the end, not averaged)" in str(result)


def test_rounding_errors_and_covered_stretches_give_no_separation():
    stress = np.array([1, 1e-9, -1e-9, 1, np.nan, -1, 0, 3])
    line = WallLine(np.arange(8.0), stress, np.zeros(8), np.zeros(8), False)
    assert list(reversals(line, 1e-6)) == [("reattachment", 5.5, 5)]


@pytest.mark.slow
def test_a_cylinder_at_re_40_separates_at_126_degrees(tmp_path):
    """Dennis & Chang (1970), as others quote them, give about 126° and a friction drag of 0.53."""
    settings = {"grid.cells": [136, 88, 1], "fluid.viscosity": 1 / 40, "initial.v": 0, "time.end": 30}
    solver.run("cylinder", closure="none", settings=settings | QUIET | {"statistics.start": 28}, out=tmp_path)
    summary, walls = open_run(tmp_path).summary, xarray.load_dataset(tmp_path / "walls.nc")
    assert np.degrees(np.arccos(-2 * np.array(summary["separation"]))) == pytest.approx([126] * 2, abs=1.5)
    assert (summary["reattachment"], summary["separation_from"]) == ([], "mean")
    friction = 2 * (walls["body_0_area"] * walls["body_0_tau_x_mean"]).sum()
    pressure = -(walls["body_0_area"] * walls["body_0_cp_mean"] * walls["body_0_normal_x"]).sum()
    assert friction == pytest.approx(0.53, rel=0.02)
    assert friction + pressure == pytest.approx(summary["drag_coefficient"], rel=0.02)


@pytest.mark.parametrize(("normal", "stream"), ["yx", "zx", "xy"])
def test_an_immersed_channel_between_the_grid_lines_balances_its_pressure_gradient(case, normal, stream):
    cells, size = ([own if x == normal else other for x in "xyz"] for own, other in ((40, 2), (2.5, 50)))
    keys = {"grid.cells": cells, "grid.size": size, "forcing.pressure_gradient": [-0.2 * (x == stream) for x in "xyz"]}
    keys |= {f"initial.{'uvw'['xyz'.index(stream)]}": f"max(1 - ({normal} - 1.233)**2, 0)", "fluid.viscosity": 0.1}
    walls = run(
        case(bodies=[{"shape": "formula", "inside": f"1 - abs({normal} - 1.233)"}], **keys, time__steps=30)
    ).walls
    np.testing.assert_allclose(np.unique(walls[f"body_0_{normal}"].round(4)), [0.233, 2.233])
    np.testing.assert_allclose(walls["body_0_tau_w"], 0.2, rtol=0.01)
    assert walls["body_0_area"].sum() == pytest.approx(2 * 50, rel=1e-4)


def test_a_wavy_wall_separates_at_the_same_places_whichever_axis_is_up_and_wherever_the_box_starts(case):
    def points(up, shift):
        cells, size = ([32, 24, 1], [3, 2, 1]) if up == "y" else ([32, 1, 24], [3, 1, 2])
        hill = {"shape": "formula", "inside": f"{up} - 0.6 - 0.4 * cos(2 * pi * (x + {shift}) / 3)"}
        keys = {"grid": {"cells": cells, "size": size}, f"boundaries.{up}": "wall", "forcing.bulk_velocity": [1, 0, 0]}
        result = run(case(bodies=[hill], **keys, time={"steps": 40}))
        assert result.walls.attrs["walls"] == f"{up}_high body_0"
        return (np.add(result.summary["separation"] + result.summary["reattachment"], shift) % 3).tolist()

    separation, reattachment = expected = points("y", 0)
    assert 0 < separation < 1.5 < reattachment < 3
    assert points("z", 0) == pytest.approx(expected, abs=1e-3)
    assert points("y", 0.375) == pytest.approx(expected, abs=1e-3)


def test_conduction_carries_the_same_heat_into_and_out_of_a_layer(case):
    """It enters through an immersed wall off the grid lines, and a second scalar has fluxes given."""
    heat = {"diffusivity": 0.1, "initial": "2 * (2 - y) / 1.6", "bodies": [{"value": 2}]}
    dye = {"diffusivity": 0.1, "bodies": [{"flux": "z + x"}], "boundaries": {"y_high": {"flux": -3}}}
    scalars = {"heat": heat | {"boundaries": {"y_high": {"value": 0}}}, "dye": dye}
    keys = {"grid.cells": [3, 13, 2], "boundaries.y": "wall", "statistics": {"start": 0, "every": 1}}
    walls = run(case(bodies=[{"shape": "formula", "inside": "y - 0.4"}], scalars=scalars, **keys)).walls
    np.testing.assert_allclose(walls["body_0_heat_flux"], 0.125, rtol=1e-3)
    np.testing.assert_allclose(walls["y_high_heat_flux_mean"], -0.125, rtol=1e-3)
    np.testing.assert_allclose(walls["body_0_dye_flux"], walls["z"] + walls["body_0_x"] % 3)
    np.testing.assert_allclose(walls["y_high_dye_flux"], -3)


def test_the_flux_from_a_cylinder_whose_temperature_varies_is_that_of_a_dipole(case):
    dipole = {"diffusivity": 2, "initial": "x / (x**2 + y**2)", "bodies": [{"value": "x"}]}
    keys = {"grid": {"cells": [60, 67, 1], "size": [3, 3, 1], "origin": [-1.5, -1.5, 0]}, "time.steps": 0}
    walls = run(case(bodies=[{"shape": "cylinder", "diameter": 2}], scalars={"heat": dipole}, **keys)).walls
    np.testing.assert_allclose(walls["body_0_heat_flux"], 2 * walls["body_0_x"], atol=0.03)


def test_a_modelled_body_has_the_stress_that_its_force_implies(case):
    """A second body has no model."""
    floor = {"shape": "formula", "inside": "y - 0.33", "model": True}
    keys = {"grid.cells": [6, 24, 5], "boundaries.y": "slip", "initial.noise": 0.05}
    keys |= {"initial.u": "select(y > 0.33, 1, 0)", "fluid.viscosity": 1e-5, "time": {"steps": 12, "dt": 0.01}}
    result = run(case(bodies=[floor, {"shape": "formula", "inside": "1.9 - y"}], reference={"area": 12}, **keys))
    walls, drag = result.walls, result.series["drag_coefficient_0"][-1]
    assert walls["body_0_cf"].weighted(walls["body_0_area"]).mean() == pytest.approx(drag, rel=0.02)
    assert 0 < walls["body_1_cf"].mean() < drag / 3


@pytest.mark.slow
def test_an_inclined_channel_settles_to_the_stress_that_balances_its_pressure_gradient(case):
    """It runs at 45° through a periodic box, and is 0.8 high."""
    keys = {"grid": {"cells": [40, 20, 1], "size": [2, 1, 1]}, "forcing.pressure_gradient": [-1, -1, 0]}
    walls = {"shape": "formula", "inside": "cos(2 * pi * (y - x - 0.513)) - cos(0.8 * pi)"}
    result = solver.run(case(bodies=[walls], fluid__viscosity=1, time={"end": 0.4}, **keys))
    np.testing.assert_allclose(result.walls["body_0_tau_w"], 0.4, rtol=0.02)


def test_a_checkpoint_without_the_walls_sums_resumes_with_a_note(case, tmp_path):
    keys = {"boundaries.y": "wall", "initial.u": "y * (2 - y)", "statistics": {"start": 0, "every": 1}}
    run(case(**keys, time={"steps": 3, "dt": 0.01}), out=tmp_path)
    with np.load(path := tmp_path / "checkpoint.npz") as saved:
        kept = {name: values for name, values in saved.items() if ".walls." not in name}
    np.savez(path, **kept)
    result = run(case(**keys, time={"steps": 4, "dt": 0.01}), out=tmp_path, resume=True)
    assert "along walls cover only the last 25%" in result.summary["notes"][-1]
    assert result.walls["y_low_tau_w_mean"] == pytest.approx(result.walls["y_low_tau_w"].mean().item())
