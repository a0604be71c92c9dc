import pytest
import xarray

import solver


@pytest.mark.slow
def test_walls_history_and_derived_fields_are_those_of_numpy(gpu, case):
    keys = {"grid.cells": [3, 7, 1], "boundaries.y": "wall", "initial": {"u": "y", "noise": 0.1}, "time.steps": 0}
    keys |= {"statistics.history_every": 1, "output.quantities": ["omega_z"]}
    flow = case(bodies=[{"shape": "formula", "inside": "y - 0.5"}], **keys)
    found, expected = (solver.run(flow, device=device) for device in (gpu, "numpy"))
    assert abs(expected.walls["body_0_tau_w"]).min() > 0
    for name in ("walls", "history", "fields"):
        xarray.testing.assert_allclose(getattr(found, name), getattr(expected, name), atol=1e-10)
