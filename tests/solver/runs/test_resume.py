import json
import runpy
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import xarray

import solver
from solver import InputError
from solver.runs.march import March
from solver.runs.statistics.sampling import Estimate
from solver.runs.stored import open_run

SHORT = {"statistics.start": 0, "statistics.every": 3, "output.report": False, "output.checkpoint_steps": 7}
MODELLED = {"kind": "wall", "model": True}
CASES = {
    "channel": ("channel_180", {"grid.cells": [12, 16, 10], "closure.tolerance": 0.05}),
    "failed audit": ("channel_180", {"grid.cells": [12, 16, 10], "closure.tolerance": 1e-6}),
    "held outputs": ("channel_180", {"grid.cells": [12, 16, 10], "closure.tolerance": 0.05, "closure.update": "step"}),
    "held outputs, failed audit": (
        "channel_180",
        {"grid.cells": [12, 16, 10], "closure.tolerance": 1e-6, "closure.update": "step"},
    ),
    "modelled walls": (
        "channel_180",
        {"grid.cells": [12, 16, 10], "closure.name": "dynamic", "boundaries.y": MODELLED},
    ),
    "body": ("square_cylinder", {"grid.cells": [36, 28, 4], "closure.name": "smagorinsky"}),
    "modelled body": ("immersed_channel", {"grid.cells": [12, 17, 10], "closure.name": "vreman"}),
    "forced": ("forced_turbulence", {"grid.cells": [12, 10, 14]}),
    **runpy.run_path(str(Path(__file__).parents[2] / "scalar_cases.py"))["CASES"],
}


def assert_same(a, b):
    for name in ("final.nc", "statistics.nc"):
        xarray.testing.assert_equal(xarray.load_dataset(a / name), xarray.load_dataset(b / name))
    if (walls := open_run(a).walls) is not None:
        xarray.testing.assert_identical(walls, open_run(b).walls)
    assert (a / "series.csv").read_text() == (b / "series.csv").read_text()
    first, second = (json.loads((run / "summary.json").read_text()) | {"ns_per_cell_step": 0} for run in (a, b))
    assert first == second


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_a_run_in_two_parts_gives_the_same_bits(tmp_path, name):
    case, settings = CASES[name]
    for folder, steps in (("whole", 40), ("parts", 25), ("parts", 40)):
        solver.run(case, settings=SHORT | settings | {"time.steps": steps}, out=tmp_path / folder, resume=True)
    assert_same(tmp_path / "whole", tmp_path / "parts")


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize("name", ["SIGKILL", "SIGTERM", "SIGINT"])
def test_a_killed_run_resumes_to_the_same_bits(command, tmp_path, name):
    case, settings = CASES["channel"]
    settings = SHORT | settings | {"time.steps": 400, "output.checkpoint_steps": 7 if name == "SIGKILL" else 10**6}
    arguments = ["run", case, *(f"--set={key}={json.dumps(value)}" for key, value in settings.items())]
    assert command(*arguments, "--out", "whole")[0] == 0
    root, series = solver.__path__[0] + "/..", tmp_path / "runs" / case / "series.csv"
    process = subprocess.Popen([sys.executable, "-m", "solver", *arguments, "--out", series.parent], cwd=root)
    while process.poll() is None and not (series.exists() and series.stat().st_size > 5000):
        time.sleep(0.002)
    process.send_signal(getattr(signal, name))
    assert process.wait() == (-9 if name == "SIGKILL" else 130)
    assert not (series.parent / "final.nc").exists()
    with np.load(series.parent / "checkpoint.npz") as saved:
        assert saved["flow.steps"] > 10
    assert command(*arguments, "--resume")[0] == 0
    assert_same(tmp_path / "whole", series.parent)


def test_another_case_or_a_damaged_checkpoint_is_refused_and_nothing_is_lost(tmp_path):
    case, settings = CASES["channel"]
    settings = SHORT | settings | {"time.steps": 2}
    solver.run(case, settings=settings, out=tmp_path)
    before = (tmp_path / "series.csv").read_bytes()
    with pytest.raises(InputError, match="the run had seed = 0, not 1"):
        solver.run(case, settings=settings | {"seed": 1}, out=tmp_path, resume=True)
    with pytest.raises(InputError, match="another closure"):
        solver.run(case, closure="wale", settings=settings, out=tmp_path, resume=True)
    (tmp_path / "checkpoint.npz").write_bytes((tmp_path / "checkpoint.npz").read_bytes()[:999])
    with pytest.raises(InputError, match="not a whole checkpoint"):
        solver.run(case, settings=settings, out=tmp_path, resume=True)
    assert (tmp_path / "series.csv").read_bytes() == before


# The process may write no file past a size. Unless that signal is ignored, it is killed in the middle of the write.
SMALL_DISK = """
import resource, signal, sys, solver.cli
resource.setrlimit(resource.RLIMIT_FSIZE, (30_000, 30_000))
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
signal.signal(signal.SIGXFSZ, getattr(signal, sys.argv[1]))
solver.cli.main(sys.argv[2:])
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="needs limits on a process")
@pytest.mark.parametrize("handler", ["SIG_IGN", "SIG_DFL"])
def test_a_full_disk_or_a_kill_within_a_write_leaves_the_last_checkpoint_whole(command, tmp_path, handler):
    case, settings = CASES["channel"]
    keys = [f"--set={key}={json.dumps(value)}" for key, value in (SHORT | settings).items()]
    whole, parts = (["run", case, *keys, "--resume", f"--out={tmp_path / name}"] for name in ("whole", "parts"))
    assert command(*whole, "--set=time.steps=20")[0] == command(*parts, "--set=time.steps=10")[0] == 0
    before = (tmp_path / "parts" / "checkpoint.npz").read_bytes()
    arguments = [sys.executable, "-B", "-c", SMALL_DISK, handler, *parts, "--set=time.steps=20"]
    process = subprocess.run(arguments, cwd=solver.__path__[0] + "/..", capture_output=True, text=True)
    assert process.returncode == (1 if handler == "SIG_IGN" else -signal.SIGXFSZ), process.stderr
    assert ("checkpoint.npz" in process.stderr) == (handler == "SIG_IGN")
    assert (tmp_path / "parts" / "checkpoint.npz").read_bytes() == before
    assert command(*parts, "--set=time.steps=20")[0] == 0
    assert_same(tmp_path / "whole", tmp_path / "parts")
    assert not list((tmp_path / "parts").glob(".*"))


BOX = {"grid.cells": [12, 10, 14], "time.steps": 2, "output.report": False}


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="needs limits on a process")
def test_a_disk_that_fills_in_the_first_snapshot_is_an_error_and_the_run_resumes(command, tmp_path):
    keys = [f"--set={key}={json.dumps(value)}" for key, value in (BOX | SHORT).items()]
    whole, parts = (
        [
            "run",
            "taylor_green",
            *keys,
            "--set=output.snapshot_every=9",
            "--set=time.steps=4",
            f"--out={tmp_path / name}",
        ]
        for name in ("whole", "parts")
    )
    assert command(*whole)[0] == 0
    arguments = [sys.executable, "-B", "-c", SMALL_DISK, "SIG_IGN", *parts]
    process = subprocess.run(arguments, cwd=solver.__path__[0] + "/..", capture_output=True, text=True)
    assert (process.returncode, "Traceback" in process.stderr) == (1, False), process.stderr
    assert "snapshot_00000.nc" in process.stderr
    assert [path.name for path in (tmp_path / "parts").iterdir()] == ["series.csv"]
    assert command(*parts, "--resume")[0] == 0
    assert_same(tmp_path / "whole", tmp_path / "parts")


def test_a_run_that_failed_at_its_start_resumes_but_results_without_a_checkpoint_stay(closure_file, tmp_path):
    keys, infinite = {"settings": BOX, "out": tmp_path / "a"}, closure_file('viscosity = "1 / max(-1 - u*u, 0)"')
    with pytest.raises(solver.RunError, match="step 0"):
        solver.run("taylor_green", closure=infinite, **keys)
    assert solver.run("taylor_green", resume=True, **keys).summary["steps"] == 2
    for name in ("checkpoint.npz", "final.nc", "summary.json"):
        (tmp_path / "a" / name).unlink()
        with pytest.raises(InputError, match="no checkpoint to resume from"):
            solver.run("taylor_green", resume=True, **keys)
    assert len((tmp_path / "a" / "series.csv").read_text().splitlines()) == 4


def test_a_body_is_known_by_the_contents_of_its_file(tmp_path):
    def resume(name, steps):
        body = {"shape": "airfoil", "file": str(tmp_path / name), "chord": 4}
        case, settings = CASES["body"]
        settings = settings | {"bodies": [body], "time.steps": steps, "output.report": False}
        return solver.run(case, settings=settings, out=tmp_path / "run", resume=True)

    outline = "1 0\n0.7 0.15\n0.3 0.2\n0 0\n0.3 -0.2\n0.7 -0.15\n1 0\n"
    (tmp_path / "wing.dat").write_text(outline)
    resume("wing.dat", 2)
    (tmp_path / "wing.dat").write_text(outline.replace("0.15", "0.25"))
    for use in (lambda: resume("wing.dat", 4), lambda: solver.dump(tmp_path / "run")):
        with pytest.raises(InputError, match=r"wing\.dat has changed since the run"):
            use()
    (tmp_path / "moved.dat").write_text(outline)
    assert resume("moved.dat", 4).summary["steps"] == 4


def test_a_start_that_has_changed_is_refused_and_one_that_is_gone_is_not_needed(tmp_path):
    def resume(name, steps, **more):
        return solver.run("taylor_green", settings=BOX | {"time.steps": steps} | more, out=tmp_path / name, resume=True)

    start = {"initial.run": str(resume("start", 1).folder)}
    resume("run", 1, **start)
    resume("start", 2)
    with pytest.raises(InputError, match=r"final\.nc has changed since the run"):
        resume("run", 2, **start)
    assert resume("run", 2, **{"initial.run": ""}).summary["steps"] == 2
    shutil.rmtree(tmp_path / "start")
    assert resume("run", 3, **start).summary["steps"] == 3


def test_a_run_that_ends_before_its_statistics_says_so_and_gets_them_later(command, tmp_path, caplog):
    settings = BOX | {"time.dt": 0.1, "statistics.start": 0.45, "statistics.every": 3}
    keys = [f"--set={key}={json.dumps(value)}" for key, value in settings.items()]
    for steps, said in ((2, "before statistics.start = 0.45"), (5, "before its first sample")):
        status, printed = command("run", "taylor_green", *keys, f"--set=time.steps={steps}", "--out=a", "--resume")
        (note,) = open_run(tmp_path / "a").summary["notes"]
        assert (status, said in note, note in printed, note in caplog.messages) == (0, True, True, True)
    later = solver.run("taylor_green", settings=settings | {"time.steps": 9}, out=tmp_path / "a", resume=True)
    assert (later.summary["notes"], later.statistics.attrs["samples"]) == ([], 2)


def test_a_series_gains_columns_and_other_numerics_are_noted(tmp_path, monkeypatch):
    def resume(name, steps):
        case, settings = CASES["forced"]
        return solver.run(case, settings=SHORT | settings | {"time.steps": steps}, out=tmp_path / name, resume=True)

    whole, row = resume("whole", 60), March._row
    with monkeypatch.context() as earlier:
        earlier.setattr(March, "_row", lambda *given: {k: v for k, v in row(*given).items() if k != "dissipation"})
        earlier.setattr("solver.runs.running.headline", lambda *_: {})
        earlier.setattr("solver.runs.checkpoint.NUMERICS_VERSION", 1)
        resume("parts", 20)
    checkpoint = (tmp_path / "parts" / "checkpoint.npz").read_bytes()
    resume("parts", 22)
    (tmp_path / "parts" / "checkpoint.npz").write_bytes(checkpoint)  # as if it was killed before the next
    monkeypatch.setattr("solver.runs.running.headline", mean_of_each_column)
    parts = resume("parts", 60)
    expected = whole.series | {"dissipation": np.where(whole.series["step"] > 20, whole.series["dissipation"], np.nan)}
    np.testing.assert_equal(parts.series, expected)
    np.testing.assert_equal(open_run(parts.folder).series, expected)
    assert parts.summary["dissipation"] == whole.series["dissipation"][21:].mean()
    assert parts.summary["kinetic_energy"] == whole.series["kinetic_energy"].mean()
    assert "after steps with version 1" in parts.summary["notes"][0]
    assert "dissipation for only a part" in parts.summary["notes"][1]


def mean_of_each_column(simulation, series, statistics):
    return {
        name: Estimate(float(series[name].mean()), None) for name in ("kinetic_energy", "dissipation") if name in series
    }


def test_a_longer_interval_between_snapshots_replaces_none(tmp_path):
    for steps, every in ((3, 0.1), (7, 0.2)):
        settings = BOX | {"time.dt": 0.1, "time.steps": steps, "output.snapshot_every": every}
        solver.run("taylor_green", settings=settings, out=tmp_path, resume=True)
    assert [xarray.load_dataset(path).step for path in sorted(tmp_path.glob("snapshot_*"))] == [0, 1, 2, 3, 4, 6]
