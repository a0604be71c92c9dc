import numpy as np
import pytest
import xarray

import solver
from solver import InputError
from solver.runs.stored import open_run

LAYER = {"grid.cells": [8, 48, 3], "grid.size": [3, 2, 4], "fluid.viscosity": 0.05, "output.report": False}
LAYER |= {"initial": {"u": "sin(pi * y)", "w": "0.1 * cos(2 * pi * x / 3)"}, "statistics.axes": ["x", "z"]}
LAYER |= {"statistics.history_every": 0.25, "time": {"dt": 0.01, "steps": 60}}


def test_plane_averages_follow_a_decaying_shear_layer(case):
    history = solver.run(case(**LAYER), device="numpy").history
    np.testing.assert_allclose(history["time"], [0, 0.25, 0.5])
    exact = np.exp(-0.05 * np.pi**2 * history["time"]) * np.sin(np.pi * history["y"])
    np.testing.assert_allclose(history["u"], exact, atol=1e-3)
    np.testing.assert_allclose(history["ww"][0], 0.005)
    assert (history["ww"][-1] < 0.0045).all()


def test_the_history_resumes_to_the_same_bits_and_leaves_the_averages_alone(case, tmp_path):
    def run(folder, **settings):
        keys = LAYER | {"statistics.start": 0.1}
        return solver.run(case(**keys), settings=settings, device="numpy", out=tmp_path / folder, resume=True)

    run("parts", **{"time.steps": 30})
    whole, _, plain = run("whole"), run("parts"), run("plain", **{"statistics.history_every": None})
    xarray.testing.assert_identical(open_run(tmp_path / "parts").history, whole.history)
    xarray.testing.assert_identical(plain.statistics, whole.statistics)
    assert not (tmp_path / "plain" / "history.nc").exists()


def test_a_flow_without_homogeneous_planes_is_refused(case):
    with pytest.raises(InputError, match="varies along x and y"):
        solver.run(case(**LAYER | {"statistics.axes": ["z"]}), device="numpy")
