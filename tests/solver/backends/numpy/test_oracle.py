"""Whole runs on the CPU against the plain back end, which shares only the expressions with it."""

import runpy
from pathlib import Path

import numpy as np
import pytest

import solver
from solver.physics import equations

SCALAR_CASES = runpy.run_path(str(Path(__file__).parents[3] / "scalar_cases.py"))["CASES"]

COMMON = {"precision": "float64", "closure.precision": "float64", "time.steps": 8, "closure.tolerance": 0.2}
COMMON |= {"statistics.start": 0, "statistics.every": 2}
CASES = {
    "periodic": ("taylor_green", {"grid.cells": [18, 17, 19], "initial.noise": 0.1}),
    "exact": ("taylor_green", {"grid.cells": [10, 8, 6], "initial.noise": 0.1, "closure.mode": "exact"}),
    "channel": ("channel_180", {"grid.cells": [12, 17, 11]}),
    "held outputs": ("channel_180", {"grid.cells": [12, 17, 11], "closure.update": "step"}),
    "wall model": ("channel_1000", {"grid.cells": [12, 17, 11], "closure.name": "dynamic"}),
    "body": ("square_cylinder", {"grid.cells": [37, 28, 5]}),
    "modelled body": (
        "immersed_channel",
        {"grid.cells": [12, 17, 11], "bodies.0.inside": "0.8 - abs(y - 1 - sin(x) / 5)"},
    ),
    **SCALAR_CASES,
}


def assert_same(found, expected):
    difference = solver.diff(found, expected, 1e-10)
    assert difference.passed, str(difference)
    for part in ("series", "statistics"):
        for name, values in getattr(expected, part).items():
            np.testing.assert_allclose(getattr(found, part)[name], values, rtol=1e-9, atol=1e-11, err_msg=name)


@pytest.mark.parametrize("name", CASES)
def test_the_cpu_matches_numpy(name):
    case, settings = CASES[name]
    found, expected = (solver.run(case, settings=COMMON | settings, device=device) for device in ("cpu", "numpy"))
    assert_same(found, expected)
    assert expected.summary["device"] == "numpy"
    assert expected.fields["nu_t"].max() > 0
    assert found.summary["fallback_fraction"] == expected.summary["fallback_fraction"]


@pytest.mark.parametrize("name", ["periodic", "body"])
def test_a_wider_stencil_deepens_the_halo(name, monkeypatch, wide_advection):
    case = solver.load_case(CASES[name][0], COMMON | CASES[name][1], closure="none")
    narrow = solver.run(case, device="numpy")
    monkeypatch.setattr(equations, "advective_flux", wide_advection)
    assert solver.Simulation(case, device="numpy").grid.halo_depth == 2
    found, expected = solver.run(case, threads=3), solver.run(case, device="numpy")
    assert_same(found, expected)
    assert not solver.diff(narrow, expected, 1e-4).passed
