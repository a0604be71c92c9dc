"""Local means and the consistent gradient in the simulator, against the CPU."""

import numpy as np
import pytest

import solver

pytestmark = pytest.mark.slow


def test_the_local_dynamic_coefficient_and_the_consistent_gradient_match_the_cpu(gpu, case, closure_file):
    file = closure_file('gradient = "consistent"\nviscosity = "(dynamic_coefficient + 0.01) * delta**2 * strain"')
    made = case(grid__cells=[4, 3, 5], initial__noise=1, statistics__axes=[], closure__name=file)
    found, expected = (solver.Simulation(made, device=device) for device in (gpu, "cpu"))
    for name in ("dynamic_coefficient", "nu_t"):
        ours, theirs = (one.grid.view(one.state[name]) for one in (found, expected))
        np.testing.assert_allclose(ours, theirs, atol=1e-13)
        assert np.ptp(theirs) > 0
