import numpy as np
import pytest

from solver.backends.cpu.thread_pool import ThreadPool
from solver.grid.meshing import grid_of
from solver.grid.stencil import Stencils
from solver.physics.boundaries import Boundaries
from solver.physics.pressure import Pressure

WAVY = "s + 0.1 * sin(2 * pi * s)"
BOXES = {
    "Fourier along rows only": {"grid__cells": [5, 4, 3], "boundaries__y": "wall", "boundaries__z": "slip"},
    "a long bounded row": {"grid__cells": [50, 49, 1], "boundaries__x": "slip", "boundaries__y": "slip"},
    "two dimensions": {"grid__cells": [6, 11, 1]},
    "all stretched": {"grid__cells": [5, 4, 3], **{f"grid__stretch__{axis}": WAVY for axis in "xyz"}},
}


@pytest.mark.parametrize("name", BOXES)
def test_a_projection_leaves_no_divergence(gpu, case, name):
    grid = grid_of(box := case(**BOXES[name]), gpu)
    (potential, *velocity), halos = grid.zeros(4), Boundaries(box, grid).velocity
    for u, halo, values in zip(velocity, halos, np.random.default_rng(0).normal(size=(3, *grid.cells)), strict=True):
        grid.put(u, values)
        halo.fill(u)
    pressure = Pressure(Stencils(grid, 0), ThreadPool(1, 0), halos, potential, None, [])
    pressure.project(velocity, 1.0, list)
    assert np.abs(grid.view(pressure.divergence(velocity))).max() < 1e-11
    assert grid.view(velocity[0]).std() > 0.5
