"""A turbulent inflow and its recorded planes on several ranks, against one."""

import json
from pathlib import Path

import pytest
import xarray

import solver

pytestmark = pytest.mark.slow

INFLOW = {"kind": "inflow", "u": "y * (2 - y)", "turbulence": {"intensity": 0.1, "length": 0.8}}
SETTINGS = {"grid.cells": [13, 11, 9], "precision": "float64", "closure.name": "none", "time.steps": 6, "forcing": {}}
SETTINGS |= {"boundaries.x_low": INFLOW, "boundaries.x_high": "outflow", "statistics.start": 0, "statistics.every": 2}
SETTINGS |= {"output.report": False, "output.planes": [{"x": 3}, {"y": 2}, {"z": 1.5}]}


def test_ranks_record_and_read_the_same_planes(mpiexec, tmp_path):
    def jobs(name):
        face = {"kind": "inflow", "turbulence": {"recorded": str(tmp_path / name / "first"), "repeat": True}}
        first = {"case": "channel_180", "settings": SETTINGS}
        second = first | {"settings": first["settings"] | {"boundaries.x_low": face}}
        return [first | {"out": str(tmp_path / name / "first")}, second | {"out": str(tmp_path / name / "second")}]

    for job in jobs("one"):
        solver.run(**job)
    shared = json.dumps([job | {"split": (2, 2)} for job in jobs("four")])
    process = mpiexec(4, "-m", "mpi4py", Path(__file__).with_name("runs.py"), shared)
    assert process.returncode == 0, process.stderr
    files = list(tmp_path.glob("one/*/plane_?.nc")) + list(tmp_path.glob("one/*/final.nc"))
    assert len(files) == 8
    for path in files:
        other = tmp_path / "four" / path.relative_to(tmp_path / "one")
        found, expected = (xarray.load_dataset(one).reset_coords() for one in (other, path))
        for name, values in expected.variables.items():
            xarray.testing.assert_allclose(
                found[name].variable.to_base_variable(), values.to_base_variable(), atol=1e-10
            )
