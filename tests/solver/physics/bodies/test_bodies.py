import numpy as np
import pytest
import trimesh

import solver
from solver import InputError, Simulation
from solver.physics.bodies.sections import naca, read_section

BALL = {"shape": "sphere", "centre": [1.4, 1, 2.1], "diameter": 1.2}


def test_stokes_drag_on_an_array_of_cylinders_converges_to_the_series(case):
    """Hasimoto's series for a square array, with the terms of Sangani & Acrivos. The drag balances the gradient."""
    share, errors = np.pi * 0.2**2, []
    exact = (-0.5 * np.log(share) - 0.738 + share - 0.887 * share**2 + 2.038 * share**3) / (4 * np.pi)
    for n in (16, 32):
        body = {"shape": "cylinder", "centre": [0.513, 0.478], "diameter": 0.4}
        keys = {"bodies": [body], "forcing__pressure_gradient": [-1, 0, 0], "fluid__viscosity": 1}
        result = solver.run(case(grid__cells=[n, n, 1], grid__size=[1, 1, 1], **keys, time__steps=None, time__end=0.5))
        errors.append(abs(float(result.fields.u.mean()) / exact - 1))
        assert result.series["drag_coefficient"][-1] * 0.4 / 2 == pytest.approx(1, rel=1e-4)
    assert errors[1] < min(0.01, errors[0])


def test_an_stl_sphere_acts_as_the_sphere_does(case, tmp_path):
    trimesh.creation.icosphere(3, 6).export(tmp_path / "ball.stl")
    mesh = {"shape": "stl", "file": str(tmp_path / "ball.stl"), "scale": 0.1, "position": BALL["centre"]}
    exact, meshed = (solver.run(case(bodies=[body], initial__u=1, time__steps=40)).series for body in (BALL, mesh))
    assert exact["drag_coefficient"][-1] > 0.3
    time = min(exact["time"][-1], meshed["time"][-1])  # each run chooses its own steps
    found, expected = (np.interp(time, series["time"], series["drag_coefficient"]) for series in (meshed, exact))
    assert found == pytest.approx(expected, rel=0.03)


def test_wall_distance_counts_walls_and_bodies(case, tmp_path):
    (closure := tmp_path / "distance.toml").write_text('viscosity = "wall_distance"')
    simulation = Simulation(case(bodies=[BALL], boundaries__z="wall", closure__name=str(closure)))
    x, y, z = np.ix_(*simulation.grid.positions(None))
    to_ball = np.maximum(np.sqrt((x - 1.4) ** 2 + (y - 1) ** 2 + (z - 2.1) ** 2) - 0.6, 0)
    np.testing.assert_allclose(simulation.fields()["nu_t"], np.minimum(to_ball, np.minimum(z, 4 - z)), atol=0.01)


def test_a_section_with_its_nose_up_lifts_and_gets_a_surface_pressure():
    settings = {"grid.cells": [96, 56, 1], "fluid.viscosity": 0.002, "time.end": 3, "statistics.start": 2}
    result = solver.run("airfoil", closure="none", settings=settings)
    assert result.summary["lift_coefficient"] > 0.3 > result.summary["drag_coefficient"] > 0.1
    surface = result.statistics.isel(body=0)
    lift = np.sum(surface.surface_pressure * (surface.surface_x.roll(point=-1) - surface.surface_x.roll(point=1)) / 2)
    assert float(lift) == pytest.approx(result.summary["lift_coefficient"], rel=0.2)


def test_a_naca_section_has_its_thickness_and_camber():
    upper, lower = naca("2412")[200::-1], naca("2412")[200:]
    assert np.linalg.norm(upper - lower, axis=1).max() == pytest.approx(0.12, abs=2e-4)
    middle = (upper + lower) / 2
    np.testing.assert_allclose(middle[middle[:, 1].argmax()], [0.4, 0.02], rtol=0.02)


@pytest.mark.parametrize("line", ["{} {}\n", "  {}\t{}\r\n", "{},{}\n", "{};{}\n\n"])
def test_selig_and_lednicer_files_give_the_same_outline(tmp_path, line):
    outline = naca("0012")[::10].round(6)

    def text(points):
        rows = "".join(line.format(*point) for point in points)
        return rows.replace(".", ",") if ";" in line else rows

    (tmp_path / "selig.dat").write_text("\ufeffNACA 0012\n" + text(100 * outline), encoding="utf-8")
    (tmp_path / "lednicer.dat").write_text(f"0012\n21. 21.\n\n{text(outline[20::-1])}\n{text(outline[20:])}")
    np.testing.assert_allclose(read_section(tmp_path / "selig.dat"), outline, atol=1e-12)
    np.testing.assert_allclose(np.delete(read_section(tmp_path / "lednicer.dat"), 20, 0), outline, atol=1e-12)
    (tmp_path / "sides.dat").write_text(text(outline[20::-1]) + text(outline[20:]))
    with pytest.raises(InputError, match="do not run once round"):
        read_section(tmp_path / "sides.dat")


@pytest.mark.parametrize(
    "note",
    [
        "Modifié le 01/05/02\n\n1.89/7.83 is thinner",
        "26/10/2001 www.example.org",
        "\n0.99976 -0.00015 -> 0.99976 0",
        "0.5 camber",
    ],
)
def test_a_note_after_the_last_point_is_no_part_of_the_outline(tmp_path, note):
    outline = naca("0012")[::10].round(6)
    rows = "".join(f"{x} {y}\n" for x, y in outline)
    (tmp_path / "noted.dat").write_text(f"Profil créé en 2001\n{rows}{note}", encoding="latin-1")
    np.testing.assert_allclose(read_section(tmp_path / "noted.dat"), outline, atol=1e-12)


def test_a_table_of_ordinates_may_have_brackets_and_dots(tmp_path):
    rows = ["1.0 ......", "1.0 (0.002)", "0.5 0.1", "0.0 ......", "0.0 0.0", "0.5 -0.08", "1.0 (-0.002)"]
    (tmp_path / "table.dat").write_text("\n".join(["NACA", *rows]))
    assert read_section(tmp_path / "table.dat").tolist() == [[1, 0.002], [0.5, 0.1], [0, 0], [0.5, -0.08], [1, -0.002]]


def test_a_trailing_edge_at_whole_numbers_is_not_taken_for_counts(tmp_path):
    (tmp_path / "blunt.dat").write_text("200 2\n100 20\n0 0\n100 -20\n200 -2")
    assert read_section(tmp_path / "blunt.dat").tolist() == [[1, 0.01], [0.5, 0.1], [0, 0], [0.5, -0.1], [1, -0.01]]


@pytest.mark.parametrize("row", [0, 7, 20])
def test_a_damaged_point_is_not_taken_for_a_title_or_a_note(tmp_path, row):
    rows = [f"{x:.5f} {y:.5f}" for x, y in naca("0012")[::20]]
    rows[row] += "x"
    (tmp_path / "damaged.dat").write_text("\n".join(["NACA 0012", *rows]))
    with pytest.raises(InputError, match=f"line {row + 2}: .* is not a pair"):
        read_section(tmp_path / "damaged.dat")
    (tmp_path / "damaged.dat").write_text("\n".join(f"{x} {y}" for x, y in naca("0012")[:340]))
    with pytest.raises(InputError, match="one side is cut short"):
        read_section(tmp_path / "damaged.dat")


def test_an_open_or_broken_stl_file_is_refused(case, tmp_path):
    box = trimesh.creation.box()
    trimesh.Trimesh(box.vertices, box.faces[1:]).export(tmp_path / "open.stl")
    (tmp_path / "cut.stl").write_bytes((tmp_path / "open.stl").read_bytes()[:200])
    for name, cause in {"open.stl": "not closed", "cut.stl": "not a whole STL", "absent.stl": "No such file"}.items():
        with pytest.raises(InputError, match=f"{name}: .*{cause}"):
            Simulation(case(bodies=[{"shape": "stl", "file": str(tmp_path / name)}]))


def test_the_solid_points_are_those_in_any_body(case):
    step = {"shape": "box", "size": [0.5, 0.8], "centre": [0.25, 0.4]}
    simulation = Simulation(case(bodies=[BALL, step], boundaries__x="wall", boundaries__y="wall"))
    for component in (0, 1, 2, None):
        x, y, z = np.ix_(*simulation.grid.positions(component))
        expected = ((x - 1.4) ** 2 + (y - 1) ** 2 + (z - 2.1) ** 2 <= 0.36 + 1e-9) | ((x < 0.501) & (y < 0.801))
        np.testing.assert_array_equal(simulation.bodies.solid(component), expected)
    assert simulation.bodies.contains(np.array([[0, 0.1, 3], [1.4, 1, 2], [2.5, 1, 2]])).tolist() == [True, True, False]
