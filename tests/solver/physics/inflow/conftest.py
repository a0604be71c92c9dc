import numpy as np
import pytest

import solver


@pytest.fixture(scope="session")
def inflow(case):
    """Make a simulation with this turbulence on x_low, by default between walls."""

    def make(turbulence, u=1, **settings):
        face = {"kind": "inflow", "u": u, "turbulence": turbulence}
        keys = {"boundaries__x_low": face, "boundaries__x_high": "outflow", "boundaries__y": "wall"}
        keys |= {"grid__cells": [4, 20, 24], "grid__size": [0.4, 2, 3], "fluid__viscosity": 1e-4}
        return solver.Simulation(case(**keys | settings), device="numpy")

    return make


@pytest.fixture(scope="session")
def sampled():
    """Each component's fluctuations on the only turbulent face, indexed [time] and then by the face's two axes."""

    def of(simulation, times=None):
        ((face, turbulence),) = simulation.boundaries.prescribed.turbulence.items()
        times = np.random.default_rng(0).uniform(0, 1e4, 1500) if times is None else times
        return np.array([turbulence.fluctuations(time) for time in times]).swapaxes(0, 1).squeeze(2 + face[0])

    return of
