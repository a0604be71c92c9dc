"""Runs on several ranks against the same ones on one."""

import json
import runpy
from pathlib import Path

import numpy as np
import pytest
import xarray

import solver
from solver.physics import equations
from solver.runs.stored import open_run
from surrogate_net import Network

pytestmark = pytest.mark.slow

COMMON = {"precision": "float64", "closure.precision": "float64", "time.steps": 20, "output.report": False}
COMMON |= {"statistics.start": 0, "statistics.every": 1, "closure.audit_every": 7, "closure.tolerance": 0.2}
PROBES = {"statistics.probes": [[0.01, 0.02, 0.03], [3.1, 1.0, 1.6], [6.2, 1.99, 3.1]]}
WALLS = {"boundaries.z": "wall", "boundaries.y": {"kind": "wall", "model": True}, "closure.name": "dynamic"}
STRETCHED = {f"grid.stretch.{axis}": "s + 0.05 * sin(2 * pi * s)" for axis in "xyz"} | {"closure.name": "mixed"}
WAVY = {"bodies.0.inside": "0.8 - abs(y - 1 - sin(x) * cos(2 * z) / 5)", "bodies.0.roughness": 1e-3}
# No number of ranks divides all the sizes.
CASES = {
    "periodic": ("taylor_green", {"grid.cells": [18, 17, 19], "initial.noise": 0.1, **PROBES}),
    "channel": ("channel_180", {"grid.cells": [12, 17, 11], **PROBES}),
    "body": ("square_cylinder", {"grid.cells": [37, 28, 5]}),
    "spectrum": ("forced_turbulence", {"grid.cells": [12, 11, 14], "closure.name": "dynamic"}),
    "duct": ("channel_180", {"grid.cells": [10, 13, 11], **WALLS}),
    "stretched": ("taylor_green", {"grid.cells": [10, 9, 11], "initial.noise": 0.1, **STRETCHED}),
    "held outputs": ("channel_180", {"grid.cells": [12, 17, 11], "closure.update": "step"}),
    "modelled body": ("immersed_channel", {"grid.cells": [13, 17, 11], **WAVY}),
    "cavity": ("cavity", {"grid.cells": [13, 11, 1]}),
    "cylinder": ("cylinder", {"grid.cells": [61, 40, 1]}),
    **(SCALAR_CASES := runpy.run_path(str(Path(__file__).parents[3] / "scalar_cases.py"))["CASES"]),
}
MAIN = ["periodic", "channel", "body"]
SPLITS = {(2, 1): list(CASES), (1, 2): [*MAIN, "duct"], (3, 1): MAIN, (4, 1): MAIN, (2, 2): list(CASES)[:8]}
SPLITS[2, 2] += SCALAR_CASES
SPLITS |= {(1, 3): ["channel"]}


def job(name, out, **more):
    case, settings = CASES[name]
    return {"case": case, "settings": COMMON | settings | more.pop("settings", {}), "out": str(out), **more}


@pytest.fixture(scope="module")
def on_ranks(mpiexec):
    def run(ranks, jobs, *options):
        process = mpiexec(ranks, "-m", "mpi4py", Path(__file__).with_name("runs.py"), json.dumps(jobs), *options)
        assert process.returncode == 0, process.stderr

    return run


@pytest.fixture(scope="module")
def serial(tmp_path_factory):
    folder = tmp_path_factory.mktemp("serial")
    return lambda name: solver.run(**job(name, folder / name)).folder if not (folder / name).exists() else folder / name


@pytest.fixture(scope="module")
def shared(tmp_path_factory, on_ranks):
    """The folder of a case with a split. All the runs of one number of ranks start together."""
    folder = tmp_path_factory.mktemp("shared")

    def of(name, split):
        if not (folder / str(split)).exists():
            alike = [other for other in SPLITS if np.prod(other) == np.prod(split)]
            jobs = [job(n, folder / str(s) / n, split=s, threads=1 + (s == (2, 1))) for s in alike for n in SPLITS[s]]
            on_ranks(np.prod(split), jobs)
        return folder / str(split) / name

    return of


def assert_same(found, expected):
    difference = solver.diff(found, expected, 1e-10)
    assert difference.passed, str(difference)
    for name in ("final.nc", "statistics.nc"):
        ours, theirs = (xarray.load_dataset(folder / name) for folder in (found, expected))
        assert ours.attrs.keys() == theirs.attrs.keys()
        assert {name: v.attrs for name, v in ours.items()} == {name: v.attrs for name, v in theirs.items()}
        xarray.testing.assert_allclose(ours, theirs, rtol=1e-9, atol=1e-10)
    ours, theirs = open_run(found), open_run(expected)
    if theirs.walls is not None:
        xarray.testing.assert_allclose(ours.walls, theirs.walls, rtol=1e-7, atol=1e-7)
    assert list(ours.series) == list(theirs.series)
    for name, values in theirs.series.items():
        np.testing.assert_allclose(ours.series[name], values, rtol=1e-9, atol=1e-10, err_msg=name)
    for name in ("steps", "time", "audit_error", "fallback_fraction", *theirs.summary["sampling_errors"]):
        assert (ours.summary[name] or 0) == pytest.approx(theirs.summary[name] or 0, rel=1e-7, abs=1e-10), name
    assert ours.summary["max_divergence"] < 1e-10


@pytest.mark.parametrize(
    ("split", "name"), [(split, name) for split, names in SPLITS.items() for name in names], ids=str
)
def test_ranks_give_the_serial_fields_series_and_statistics(serial, shared, split, name):
    expected = serial(name)
    assert_same(found := shared(name, split), expected)
    assert sorted(open_run(found).summary["blocks"]) == sorted([*split, 1])


def test_a_checkpoint_resumes_on_any_number_of_ranks(serial, on_ranks, tmp_path):
    def part(steps, **more):
        return [job(name, tmp_path / name, settings={"time.steps": steps}, resume=True, **more) for name in names]

    names = [*MAIN, "duct"]
    for first in part(4):
        solver.run(**first)
    on_ranks(4, part(8, split=[2, 2]))
    on_ranks(2, part(12, split=[1, 2]) + part(16, split=[2, 1]))
    for name, last in zip(names, part(20), strict=True):
        solver.run(**last)
        found, expected = (xarray.load_dataset(run / "statistics.nc") for run in (tmp_path / name, serial(name)))
        xarray.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-10)
        assert solver.diff(tmp_path / name, serial(name), 1e-10).passed


def test_ranks_start_from_a_run_on_another_grid_and_draw_its_report(serial, on_ranks, tmp_path):
    pictures = {"output.report": True, "output.animation": True, "output.snapshot_every": 0.5}
    settings = {"initial.run": str(serial("periodic")), "grid.cells": [13, 21, 10], **pictures}
    solver.run(**job("periodic", tmp_path / "one", settings=settings))
    on_ranks(4, [job("periodic", tmp_path / "four", settings=settings, split=[2, 2])])
    assert_same(tmp_path / "four", tmp_path / "one")
    assert solver.diff(*(tmp_path / run / "snapshot_00001.nc" for run in ("one", "four")), 1e-10).passed
    one, four = ((tmp_path / run / "report.html").read_text().count("data:image") for run in ("one", "four"))
    assert one == four == 4


def test_ranks_fit_a_surrogate_together(on_ranks, closure_file, tmp_path, monkeypatch):
    text = 'outputs = ["c"]\ninputs.a = "ww / (ss + ww + 1e-20)"\nviscosity = "0.02 * c * delta**2 * strain"'
    settings = {"closure.name": closure_file(text, Network.random([1, 24, 1])), "time.steps": 3}
    on_ranks(2, [job("periodic", tmp_path / "two", settings=settings)], "--surrogates", tmp_path / "of_two")
    monkeypatch.setattr("solver.runs.surrogates.cache_folder", lambda: tmp_path / "of_one")
    solver.run(**job("periodic", tmp_path / "one", settings=settings))
    assert [len(list((tmp_path / name).rglob("*.json"))) for name in ("of_one", "of_two")] == [1, 1]
    assert_same(tmp_path / "two", tmp_path / "one")


@pytest.mark.parametrize("name", [*MAIN, "duct"])
def test_ranks_give_the_fields_of_the_plain_back_end(shared, name):
    expected = solver.run(**job(name, None) | {"out": None}, device="numpy")
    assert solver.diff(shared(name, (2, 2)), expected, 1e-10).passed


def test_a_wider_stencil_is_exchanged_in_full(on_ranks, tmp_path, monkeypatch, wide_advection):
    settings = {"closure.name": "none", "time.steps": 4}
    runs = [(name, split) for name in ("periodic", "channel") for split in ([2, 1], [1, 2])]
    jobs = [job(name, tmp_path / f"{name}{split}", settings=settings, split=split) for name, split in runs]
    on_ranks(2, jobs, "--wide")
    monkeypatch.setattr(equations, "advective_flux", wide_advection)
    for (name, _), done in zip(runs, jobs, strict=True):
        expected = solver.run(**job(name, None, settings=settings) | {"out": None}, device="numpy")
        assert solver.diff(done["out"], expected, 1e-10).passed
