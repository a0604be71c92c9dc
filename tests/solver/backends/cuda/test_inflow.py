import numpy as np
import pytest
import xarray

import solver

pytestmark = pytest.mark.slow


def test_a_turbulent_inflow_and_its_planes_match_the_plain_back_end(gpu, case, tmp_path):
    face = {"kind": "inflow", "u": 1, "turbulence": {"intensity": 0.1, "length": 2}}
    keys = {"boundaries": {"x_low": face, "x_high": "outflow", "y": "wall"}, "grid__cells": [3, 4, 5]}
    keys |= {"time__steps": 1, "output__report": False, "output__planes": [{"x": 1}]}
    runs = [solver.run(case(**keys), device=one, out=tmp_path / str(n)) for n, one in enumerate((gpu, "numpy"))]
    assert solver.diff(*runs, 1e-11).passed
    found, expected = (xarray.load_dataset(run.folder / "plane_0.nc") for run in runs)
    assert expected["w"].std() > 0.005
    for name in "uvw":
        np.testing.assert_allclose(found[name], expected[name], atol=1e-12)
