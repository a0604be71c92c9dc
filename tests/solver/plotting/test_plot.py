import csv

import numpy as np
import pytest

import solver
from solver import InputError
from solver.plotting.references import reference_curves


@pytest.fixture(scope="module")
def channel(tmp_path_factory):
    settings = {"grid.cells": [10, 16, 8], "time.steps": 40, "statistics": {"start": 0, "every": 1}}
    folder = tmp_path_factory.mktemp("runs") / "=_$x^$"
    return solver.run("channel_180", closure="smagorinsky", settings=settings | {"output.report": False}, out=folder)


def table(path, text, columns):
    np.savetxt(path, np.outer([1, 2, 3], np.arange(1, columns + 1)), header=text[1:], comments=text[0])
    return path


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
        ("mine.txt", "# other Time drag_coefficient", 3, "drag_coefficient", 2, 3),
    ],
)
def test_each_kind_of_reference_gives_its_curve(tmp_path, name, header, columns, panel, x, y):
    curve = next(curve for curve in reference_curves(table(tmp_path / name, header, columns)) if curve.panel == panel)
    assert (curve.x[0], curve.y[0]) == pytest.approx((x, y))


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
