"""The output along walls, histories and derived quantities on several ranks, against the same on one."""

import json
from pathlib import Path

import pytest
import xarray

import solver
from solver.runs.stored import open_run

pytestmark = pytest.mark.slow

COMMON = {"precision": "float64", "closure.name": "none", "time": {"steps": 4, "dt": 0.01}, "output.report": False}
COMMON |= {"statistics": {"start": 0, "every": 1}, "grid": {"cells": [17, 19, 13], "size": [3, 2, 2]}}
COMMON |= {"initial": {"u": 1, "noise": 0.1}, "fluid.viscosity": 0.01, "output.quantities": ["q_criterion"]}
HEAT = {"scalars.heat": {"diffusivity": 0.01, "initial": "y", "bodies": [{"value": "x + z"}, {"flux": "z"}]}}
HILL = {"shape": "formula", "inside": "y - 0.2 - 0.4 * cos(2 * pi * x / 3)", "model": True}
SPHERES = [{"shape": "sphere", "diameter": 1, "centre": centre} for centre in ([1.5, 1, 1], [0.1, 0.4, 0.2])]
CASES = {
    "hill": {"bodies": [HILL, {"shape": "cylinder", "diameter": 0.6, "centre": [1.4, 1.1]}], "output.report": True},
    "spheres": {"bodies": SPHERES, **HEAT},
    "history": {"statistics.history_every": 0.02},
}


def test_ranks_give_the_serial_walls_history_and_derived_fields(mpiexec, tmp_path):
    def job(name, folder):
        settings = COMMON | {"boundaries": {"y": "wall"}} | CASES[name]
        return {"case": "taylor_green", "settings": settings, "out": str(tmp_path / folder / name), "threads": 1}

    expected = {name: solver.run(**job(name, "serial")) for name in CASES}
    jobs = [job(name, "shared") | {"split": [2, 2]} for name in CASES]
    process = mpiexec(4, "-m", "mpi4py", Path(__file__).with_name("runs.py"), json.dumps(jobs))
    assert process.returncode == 0, process.stderr
    for name, serial in expected.items():
        shared = open_run(tmp_path / "shared" / name)
        xarray.testing.assert_allclose(shared.walls, serial.walls, rtol=1e-8, atol=1e-9)
        assert shared.summary.get("separation", []) == pytest.approx(serial.summary.get("separation", []))
        stored = xarray.load_dataset(shared.folder / "final.nc")
        xarray.testing.assert_allclose(stored["q_criterion"], serial.fields["q_criterion"], rtol=1e-8, atol=1e-9)
    xarray.testing.assert_allclose(shared.history, expected["history"].history, rtol=1e-8, atol=1e-9)
    assert "The mean flow" in (tmp_path / "shared" / "hill" / "report.html").read_text(encoding="utf-8")
