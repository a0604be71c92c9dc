"""Panels that ask for a quantity along a wall, at stations, on a plane or against time."""

import numpy as np
import pytest

import solver
from solver import InputError
from solver.runs.stored import open_run
from solver.studies.plotting.labels import label_of
from solver.studies.plotting.selection import Selector

SAMPLED = {"statistics.start": 0, "statistics.every": 1, "output.report": False}


@pytest.fixture(scope="module")
def vortices(tmp_path_factory):
    """Taylor and Green's flow, which barely changes in so short a time."""
    settings = SAMPLED | {"grid.cells": [32, 36, 30], "time": {"dt": 1e-4, "steps": 4}, "output.snapshot_every": 2e-4}
    settings |= {"statistics.axes": ["x", "z"], "statistics.history_every": 2e-4}
    folder = tmp_path_factory.mktemp("runs") / "vortices"
    return solver.run("taylor_green", closure="none", settings=settings, device="numpy", out=folder)


@pytest.fixture(scope="module")
def hill(case):
    body = {"shape": "formula", "inside": "y - 0.6 - 0.4 * cos(2 * pi * x / 3)"}
    keys = {"grid.cells": [32, 24, 1], "boundaries.y": "wall", "forcing.bulk_velocity": [1, 0, 0], "time.steps": 40}
    return solver.run(case(bodies=[body], **keys, **SAMPLED), device="numpy")


@pytest.mark.parametrize("when", ["end", "t=2e-4"])
def test_profiles_are_interpolated_to_their_stations_even_across_a_periodic_face(vortices, when):
    panel, curves, _ = Selector(open_run(vortices.folder))(f"omega_z + u @ x=0, 1 @ z=0.5 @ {when}")
    assert panel.along == "y"
    for curve, x in zip(curves, (0, 1), strict=True):
        exact = (2 * np.sin(curve.x) + np.cos(curve.x)) * np.sin(x) * np.cos(0.5)
        np.testing.assert_allclose(curve.y, exact, atol=0.04)


def test_a_picture_has_the_quantity_on_the_plane_that_is_asked_for(vortices):
    (picture,) = Selector(vortices)("q_criterion@end@y=1@z=0:2").pictures
    x, z = np.ix_(picture.lines["x"], picture.lines["z"])
    exact = ((np.sin(x) * np.sin(1)) ** 2 - (np.cos(x) * np.cos(1)) ** 2) * np.cos(z) ** 2
    np.testing.assert_allclose(picture.values, exact, atol=0.04)
    assert (picture.title, list(picture.views["z"])) == ("$Q$, $y = 1$, $t = 0.0004$", [0, 2])


def test_means_and_histories_give_what_is_left_of_their_axes(vortices):
    selector = Selector(vortices)
    (mean,), (early,) = (selector(name).curves for name in ("u_rms", "tke@history@t=1e-4"))
    np.testing.assert_allclose(mean.y, np.abs(np.cos(mean.x)) / 2, atol=1e-3)
    np.testing.assert_allclose(early.y, 0.125, atol=1e-3)
    np.testing.assert_allclose(selector("uu@history@y=3").curves[0].x, [0, 2e-4, 4e-4])
    assert list(selector("uu@history").pictures[0].lines) == ["time", "y"]


def test_friction_is_drawn_along_each_wall_and_profiles_stop_at_a_body(hill):
    figure = solver.plot([hill], panels=["cf", "u@x=0", "cf@y_high@end"])
    top, floor = figure.axes[0].lines[:2]
    np.testing.assert_array_equal(top.get_ydata(), hill.walls["y_high_cf_mean"])
    np.testing.assert_array_equal(floor.get_ydata(), hill.walls["body_0_cf_mean"])
    np.testing.assert_array_equal(figure.axes[2].lines[0].get_ydata(), hill.walls["y_high_cf"])
    y, u = figure.axes[1].lines[0].get_data()
    np.testing.assert_array_equal(np.isnan(u), y < 1)
    end = hill.summary["time"]
    assert [axes.get_title("left") for axes in figure.axes] == ["(a)", "(b)  $x = 0$", f"(c)  y_high, $t = {end:.4g}$"]
    assert top.get_linestyle() != floor.get_linestyle()


def test_a_range_sets_the_colours_or_the_vertical_axis(hill):
    picture, curve = solver.plot([hill], panels=["speed@range=0:4", "cf@y_high@range=-1:2"]).axes
    assert (picture.collections[0].get_clim(), curve.get_ylim()) == ((0, 4), (-1, 2))


def test_streamlines_follow_the_mean_velocity(hill):
    lines = solver.plot([hill], panels=["u"]).axes[0].collections[1].allsegs
    line = max((line for level in lines[-8:] for line in level), key=len)[2:-2]
    middles, steps = (line[1:] + line[:-1]) / 2, np.diff(line, axis=0)
    flow = hill.statistics.interp(x=("point", middles[:, 0]), y=("point", middles[:, 1]))
    np.testing.assert_allclose(steps[:, 1] / steps[:, 0], flow["v"] / flow["u"], atol=0.05)
    assert np.abs(flow["v"] / flow["u"]).max() > 0.1


@pytest.mark.parametrize("header", ["x,y,u", "X/h, y/h, U/U_b", "$x/H$,$y/H$,<u>/U0"])
def test_a_table_gives_the_rows_of_each_station(hill, tmp_path, header):
    (path := tmp_path / "mine.csv").write_text(f"{header}\n1,1,0.3\n1,1.5,0.4\n2,1,0.5\n2.5,1,9\n")
    solver.plot([hill], [path], panels=["u@x=1,2"], out=tmp_path / "a.png")
    rows = [row.partition("mine.csv,")[2] for row in (tmp_path / "a.csv").read_text().splitlines() if "mine" in row]
    assert rows == ["x = 1,1.0,0.3,", "x = 1,1.5,0.4,", "x = 2,1.0,0.5,"]
    with pytest.raises(InputError, match=r"none of the stations.*but 1, 2, 2\.5"):
        solver.plot([hill], [path], panels=["u@x=0.5"])


def test_a_station_that_is_given_only_on_its_first_row_is_refused(hill, tmp_path):
    (path := tmp_path / "merged.csv").write_text("x,y,u\n1,1,0.3\n,1.5,0.4\n2,1,0.5\n")
    with pytest.raises(InputError, match="line 3 has no x"):
        solver.plot([hill], [path], panels=["u@x=1,2"])


def test_a_table_of_a_whole_field_is_interpolated_to_the_stations(hill, tmp_path):
    x, y = np.random.default_rng(0).uniform([0, 0], [3, 2], (500, 2)).T
    np.savetxt(path := tmp_path / "field.txt", np.column_stack([x, y, x - 2 * y]), header="x y u'v'")
    y, found = solver.plot([hill], [path], panels=["uv=uv+uv_model@x=1.5"]).axes[0].lines[1].get_data()
    np.testing.assert_allclose(found[:-1], 1.5 - 2 * y[:-1])


def test_a_table_of_friction_joins_the_default_panels(hill, tmp_path):
    (path := tmp_path / "mine.txt").write_text("x/h  C_f\n1 0.01\n2 0.02\n")
    (axes,) = (axes for axes in solver.plot([hill], [path]).axes if axes.get_ylabel() == "$C_f$")
    assert axes.lines[2].get_ydata().tolist() == [0.01, 0.02]


@pytest.mark.parametrize(
    ("panel", "cause"),
    [
        ("vorticty", "Did you mean 'vorticity'"),
        ("u@x=7", "x = 7 is outside the run's 0 to 3"),
        ("u@x=1;2", "give places as in x=1,2.5"),
        ("u@floor", "@floor is none of"),
        ("cf@y_low", "unknown wall 'y_low'"),
        ("u@history", "set statistics.history_every"),
        ("u@x=1@y=1", "no coordinate is left"),
        ("u@x=1,2@y=1,2", "only one coordinate"),
        ("__import__('os')", "unknown function"),
    ],
)
def test_a_bad_panel_is_refused_with_its_cause(hill, panel, cause):
    with pytest.raises(InputError, match=cause):
        solver.plot([hill], panels=[panel])


def test_a_time_without_a_snapshot_or_a_station_in_a_mean_is_refused(vortices):
    with pytest.raises(InputError, match=r"no snapshot at t = 5; the nearest is at 0\.0004"):
        solver.plot([vortices], panels=["u@t=5"])
    with pytest.raises(InputError, match="the mean has no axis x"):
        solver.plot([vortices], panels=["u@x=1"])


def test_labels_are_mathematics_where_they_can_be(hill):
    assert label_of("nu_t/nu", ["nu_t"]) == r"$\langle \nu_t \rangle/\nu$"
    figure = solver.plot([hill, hill], panels=["cp@y_high"], labels=["$C_s$", "$x^$"])
    assert [text.get_text() for text in figure.legends[0].texts] == ["$C_s$", r"\$x^\$"]
    figure.draw_without_rendering()
