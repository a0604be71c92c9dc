import numpy as np
import pytest
import xarray

import solver
from solver import InputError

SETTINGS = {"grid.cells": [32, 36, 30], "time.steps": 2, "output.report": False, "output.snapshot_every": 10}


@pytest.mark.parametrize("device", ["numpy", "cpu"])
def test_snapshots_hold_the_vorticity_and_q_of_the_taylor_green_vortex(tmp_path, device):
    settings = SETTINGS | {"output.quantities": ["omega_z", "q_criterion", "energy = (u**2 + v**2) / 2"]}
    found = solver.run("taylor_green", closure="none", settings=settings, device=device, out=tmp_path)
    start = xarray.load_dataset(tmp_path / "snapshot_00000.nc")
    z, y, x = np.ix_(*(start[letter].to_numpy() for letter in "zyx"))
    np.testing.assert_allclose(start["omega_z"], 2 * np.sin(x) * np.sin(y) * np.cos(z), atol=0.03)
    q = ((np.sin(x) * np.sin(y)) ** 2 - (np.cos(x) * np.cos(y)) ** 2) * np.cos(z) ** 2
    np.testing.assert_allclose(start["q_criterion"], q, atol=0.03)
    assert start["energy"].mean() == pytest.approx(0.125, rel=0.02)
    plain = solver.run("taylor_green", closure="none", settings=SETTINGS, device=device)
    xarray.testing.assert_equal(found.fields[list(plain.fields)], plain.fields)
    assert solver.diff(tmp_path, plain, 0).passed


@pytest.mark.parametrize(
    ("text", "cause"), [("vorticty", "Did you mean 'vorticity'"), ("u*u", "NAME=FORMULA"), ("p=u", "NAME=FORMULA")]
)
def test_a_bad_quantity_is_refused_before_any_file_is_written(case, tmp_path, text, cause):
    with pytest.raises(InputError, match=f"output.quantities.*{cause}"):
        solver.run(case(output__quantities=[text]), device="numpy", out=tmp_path)
    assert not list(tmp_path.iterdir())
