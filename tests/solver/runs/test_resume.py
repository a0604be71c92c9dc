import json
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
import xarray

import solver
from solver import InputError

SHORT = {"statistics.start": 0, "statistics.every": 3, "output.report": False, "output.checkpoint_steps": 7}
MODELLED = {"kind": "wall", "model": True}
CASES = {
    "channel": ("channel_180", {"grid.cells": [12, 16, 10], "closure.tolerance": 0.05}),
    "failed audit": ("channel_180", {"grid.cells": [12, 16, 10], "closure.tolerance": 1e-6}),
    "modelled walls": (
        "channel_180",
        {"grid.cells": [12, 16, 10], "closure.name": "dynamic", "boundaries.y": MODELLED},
    ),
    "body": ("square_cylinder", {"grid.cells": [36, 28, 4], "closure.name": "smagorinsky"}),
    "forced": ("forced_turbulence", {"grid.cells": [12, 10, 14]}),
}


def assert_same(a, b):
    for name in ("final.nc", "statistics.nc"):
        xarray.testing.assert_equal(xarray.load_dataset(a / name), xarray.load_dataset(b / name))
    assert (a / "series.csv").read_text() == (b / "series.csv").read_text()
    first, second = (json.loads((run / "summary.json").read_text()) | {"ns_per_cell_step": 0} for run in (a, b))
    assert first == second


@pytest.mark.parametrize("name", CASES)
def test_a_run_in_two_parts_gives_the_same_bits(tmp_path, name):
    case, settings = CASES[name]
    for folder, steps in (("whole", 40), ("parts", 25), ("parts", 40)):
        solver.run(case, settings=SHORT | settings | {"time.steps": steps}, out=tmp_path / folder, resume=True)
    assert_same(tmp_path / "whole", tmp_path / "parts")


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
