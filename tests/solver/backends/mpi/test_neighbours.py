"""The parts of a closure that reach past a block's halo: local means, and the consistent gradient."""

import json
from pathlib import Path

import pytest

import solver
from solver.physics.homogeneity import homogeneous_axes

pytestmark = pytest.mark.slow

CLOSURE = """
    gradient = "consistent"
    viscosity = "delta**2 * (dynamic_coefficient * strain + 0.01 * sqrt(abs(q_criterion)))"
"""


def test_a_run_in_parts_gives_the_same_bits_and_ranks_give_the_same_flow(mpiexec, closure_file, tmp_path):
    settings = {"grid.cells": [10, 9, 11], "initial.noise": 0.3, "initial.u": "3 * exp(-(y - 3)**2 - (z - 3)**2)"}
    settings |= {"initial.v": "2 * cos(x)", "closure": {"name": closure_file(CLOSURE)}, "output.report": False}

    def job(folder, steps):
        keys = settings | {"time.steps": steps}
        return {"case": "taylor_green", "settings": keys, "out": str(tmp_path / folder), "resume": True}

    for folder, steps in (("whole", 8), ("parts", 3), ("parts", 8), ("ranks", 2)):
        solver.run(**job(folder, steps))
    assert homogeneous_axes(solver.load_case("taylor_green", settings)) == ()
    assert solver.diff(tmp_path / "parts", tmp_path / "whole", 0).passed
    jobs = [job("ranks", 5) | {"split": [2, 1]}, job("ranks", 8) | {"split": [1, 2]}]
    process = mpiexec(2, "-m", "mpi4py", Path(__file__).with_name("runs.py"), json.dumps(jobs))
    assert process.returncode == 0, process.stderr
    assert solver.diff(tmp_path / "ranks", tmp_path / "whole", 1e-10).passed
