import csv

import numpy as np
import pytest

import solver
from solver import InputError
from solver.studies.plotting.references import reference_curves


@pytest.fixture(scope="module")
def channel(tmp_path_factory):
    settings = {"grid.cells": [10, 16, 8], "time.steps": 40, "statistics": {"start": 0, "every": 1}}
    folder = tmp_path_factory.mktemp("runs") / "=_$x^$"
    return solver.run("channel_180", closure="smagorinsky", settings=settings | {"output.report": False}, out=folder)


def table(path, text, columns):
    np.savetxt(path, np.outer([1, 2, 3], np.arange(1, columns + 1)), header=text[1:], comments=text[0])
    return path


@pytest.mark.slow
@pytest.mark.parametrize(("suffix", "start"), [("pdf", b"%PDF"), ("svg", b"<?xml"), ("PNG", b"\x89PNG")])
def test_the_figure_comes_with_its_numbers(command, tmp_path, channel, suffix, start):
    reference = table(tmp_path / "chan180.means", "# y y+ U", 7)
    assert command("plot", channel.folder, "--reference", reference, "-o", f"a.{suffix}")[0] == 0
    assert (tmp_path / f"a.{suffix}").read_bytes().startswith(start)
    with (tmp_path / "a.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    assert {"u_plus", "uv_plus", "spectrum_x", "dissipation", "ns_per_cell_step"} < {row["panel"] for row in rows}
    *ours, _, _, theirs = (row for row in rows if row["panel"] == "u_plus")
    assert (theirs["source"], float(theirs["x"]), float(theirs["y"])) == ("chan180.means", 6, 9)
    speed, u_tau = channel.statistics["u"][[0, -1]].mean().item(), channel.summary["wall_shear"] ** 0.5
    assert (ours[0]["source"], float(ours[0]["y"])) == ("'=_$x^$", pytest.approx(speed / u_tau))
    assert all(float(row["standard_error"]) > 0 for row in ours)


def test_panels_and_labels_can_be_chosen_and_profiles_have_bands(channel):
    figure = solver.plot([channel, channel.folder], panels=["uv_plus", "wall_shear"], labels=["_mine"])
    assert [(len(axes.lines), len(axes.collections)) for axes in figure.axes] == [(2, 2), (2, 0)]
    assert [text.get_text() for text in figure.legends[0].texts] == ["_mine", "run 2"]
    with pytest.raises(InputError, match="unknown panel for these runs 'drag_coefficient'"):
        solver.plot([channel], panels=["drag_coefficient"])


@pytest.mark.parametrize(
    ("name", "header", "columns", "panel", "x", "y"),
    [
        ("LM_Channel_0550_mean_prof.dat", "% y/delta y^+ U", 6, "u_plus", 2, 3),
        ("LM_Channel_0550_vel_fluc_prof.dat", "% y/delta", 9, "uv_plus", 2, 6),
        ("chan395.reystress", "# y", 8, "v_rms_plus", 2, 2),
        ("spectral_Re1600_512.gdiag", "# t", 4, "dissipation", 1, 3),
        ("cbc_table3.txt", "# k", 4, "spectrum", 100, 3e-6),
        ("mean_profile.dat", "# u_plus y_plus a b c d", 6, "u_plus", 2, 1),
        ("mine.means", "% a b c U^+ y^+ d", 6, "u_plus", 5, 4),
        ("mine.txt", "# other Time drag_coefficient", 3, "drag_coefficient", 2, 3),
    ],
)
def test_each_kind_of_reference_gives_its_curve(tmp_path, name, header, columns, panel, x, y):
    curve = next(curve for curve in reference_curves(table(tmp_path / name, header, columns)) if curve.panel == panel)
    assert (curve.x[0], curve.y[0]) == pytest.approx((x, y))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("mean_profile.dat", "1 2 3 4 5 6\n2 4 6 8 10 12\n"),
        ("mean_prof.dat", "y z p u v w\n1 2 3 4 5 6\n2 4 6 8 10 12\n"),
        ("mean_prof.dat", "1 2 3 4 5 6\n2 3 4 5 6 7\n"),
    ],
)
def test_a_users_file_is_not_taken_for_a_published_one(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match="none of these pairs"):
        reference_curves(tmp_path / name)


def test_an_empty_cell_is_a_gap_in_its_curve(tmp_path, channel):
    (path := tmp_path / "mine.csv").write_text("time,wall_shear,dissipation\n0,,4\n1,2,\n2,,5\n3,6,\n")
    figure = solver.plot([channel], [path], panels=["wall_shear", "dissipation"], out=tmp_path / "a.png")
    drawn = [axes.lines[1].get_ydata() for axes in figure.axes]
    np.testing.assert_array_equal(drawn, [[np.nan, 2, np.nan, 6], [4, np.nan, 5, np.nan]])
    assert "dissipation,mine.csv,,3.0,,\n" in (tmp_path / "a.csv").read_text()


def test_bad_requests_are_refused_and_cost_no_file(command, tmp_path, channel):
    (tmp_path / "mine.csv").write_text("a,b\n1,2\n")
    for arguments, cause in [
        (["-o", "mine.png"], "would replace another file"),
        (["-o", "a.gif"], "Known: .pdf"),
        (["--reference", "mine.csv", "-o", "a.png"], "none of these pairs"),
        (["--reference", table(tmp_path / "a.means", "#", 3), "-o", "a.png"], "this has 3"),
        (["absent", "-o", "a.png"], "not the folder of a run"),
    ]:
        status, printed = command("plot", channel.folder, *arguments)
        assert (status, cause in printed) == (2, True), printed
    assert (tmp_path / "mine.csv").read_text() == "a,b\n1,2\n"
