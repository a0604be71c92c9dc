import json
import re

import numpy as np
import pytest
import xarray

import solver

SMALL = ["taylor_green", "--set", "grid.cells=[12,10,14]", "--set", "time.end=1"]


@pytest.mark.slow
def test_a_run_writes_fields_series_and_summary(command, tmp_path):
    status, printed = command("run", *SMALL, "--set", "output.snapshot_every=0.5", "--out", "é 1")
    assert status == 0
    assert "100%" in printed
    folder = tmp_path / "é 1"
    fields, summary = xarray.load_dataset(folder / "final.nc"), json.loads((folder / "summary.json").read_text())
    series = np.genfromtxt(folder / "series.csv", delimiter=",", names=True)
    assert set(fields) == {"u", "v", "w", "p", "nu_t", "u_centre", "v_centre", "w_centre"}
    assert (fields.u.dims, fields.u.shape) == (("z", "y", "x_face"), (14, 10, 12))
    assert float(fields.time) == summary["time"] == series["time"][-1] == 1
    assert series["kinetic_energy"][-1] == pytest.approx(sum(float((fields[u] ** 2).mean()) for u in "uvw") / 2)
    assert summary["steps"] == len(series) - 1
    assert summary["max_divergence"] < 1e-13
    assert {"ns_per_cell_step", "fallback_fraction", "closure_hash", "versions", "cpu"} < set(summary)
    assert solver.diff(solver.run(solver.case.case.Case.parse(summary["case"])).fields, folder, 0).passed
    start = xarray.load_dataset(folder / "snapshot_00000.nc")
    expected = np.sin(start.x_face) * np.cos(start.y) * np.cos(start.z)
    assert np.abs(start.u - expected).max() < 0.01


@pytest.mark.slow
def test_snapshots_do_not_change_the_result(command):
    command("run", *SMALL)
    command("run", *SMALL, "--set", "output.snapshot_every=0.3")
    assert command("diff", "runs/taylor_green", "runs/taylor_green_2", "--tolerance", "0")[0] == 0


def test_a_fixed_step_ends_on_time_and_a_step_count_ends_sooner():
    settings = {"grid.cells": [8, 8, 8], "time.dt": 0.1, "time.end": 1}
    assert solver.run("taylor_green", settings=settings).summary["steps"] == 10
    assert solver.run("taylor_green", settings=settings | {"time.steps": 4}).summary["time"] == pytest.approx(0.4)


@pytest.mark.slow
def test_earlier_results_are_replaced_only_when_asked(command, tmp_path):
    command("run", *SMALL, "--out", "a")
    (tmp_path / "a" / "notes.txt").write_text("mine")
    before = (tmp_path / "a" / "final.nc").read_bytes()
    status, printed = command("run", *SMALL, "--closure", "none", "--out", "a")
    assert (status, "--overwrite" in printed) == (2, True)
    assert command("run", *SMALL, "--set", "initial.u=log(x-1)", "--out", "a", "--overwrite")[0] == 2
    assert (tmp_path / "a" / "final.nc").read_bytes() == before
    assert command("run", *SMALL, "--closure", "none", "--out", "a", "--overwrite")[0] == 0
    assert (tmp_path / "a" / "final.nc").read_bytes() != before
    assert (tmp_path / "a" / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize(
    ("closure", "settings", "cause"),
    [
        ("viscosity = 0", ["--set", "time.dt=4"], "time.dt = 4 is past the stable step"),
        ("stress.t1 = 1", [], "feeds energy into the flow"),
        ("viscosity = '1e-4 * sqrt(0.1 - w)'", [], "root or log of a negative number"),
    ],
)
def test_a_blow_up_gives_step_place_and_cause_and_keeps_its_output(command, tmp_path, closure, settings, cause):
    (tmp_path / "closure.toml").write_text(closure)
    more = ["--set", "time.end=200", "--set", "output.snapshot_every=100", "--closure", "closure.toml", "--out", "a"]
    status, printed = command("run", *SMALL, *more, *settings)
    found = re.search(r"error: the run blew up at step (\d+) .* in cell \[\d+, \d+, \d+\], at \(x, y, z\)", printed)
    assert status == 1
    assert cause in printed
    assert len((tmp_path / "a" / "series.csv").read_text().splitlines()) == int(found[1]) + 1
    assert json.loads((tmp_path / "a" / "summary.json").read_text())["status"] == "failed"
    assert np.isfinite(xarray.load_dataset(tmp_path / "a" / "snapshot_00000.nc").u).all()


def test_a_closure_that_is_infinite_from_the_start_is_named(case, closure_file):
    with pytest.raises(solver.RunError, match=r"step 0 .* nu_t is inf"):
        solver.run(case(initial__u="sin(y)"), closure=closure_file('viscosity = "1 / max(-1 - u*u, 0)"'))
