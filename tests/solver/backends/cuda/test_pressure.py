import numpy as np
import pytest

from solver.grid.meshing import grid_of
from solver.physics.forcing import Forcing
from solver.physics.pressure import Pressure

WAVY = "s + 0.1 * sin(2 * pi * s)"
BOXES = {
    "Fourier along rows only": {"grid__cells": [5, 4, 3], "boundaries__y": "wall", "boundaries__z": "slip"},
    "a long bounded row": {"grid__cells": [50, 49, 1], "boundaries__x": "slip", "boundaries__y": "slip"},
    "two dimensions": {"grid__cells": [6, 11, 1]},
    "all stretched": {"grid__cells": [5, 4, 3], **{f"grid__stretch__{axis}": WAVY for axis in "xyz"}},
}


@pytest.mark.slow
@pytest.mark.parametrize("name", BOXES)
def test_a_projection_leaves_no_divergence(gpu, case, backend, name):
    grid = grid_of(box := case(**BOXES[name]))
    velocity = (own := backend(grid, gpu, faces=box.boundaries.bounded_faces)).fields.each("uvw")
    for u, values in zip(velocity, np.random.default_rng(0).normal(size=(3, *grid.cells)), strict=True):
        u.put(values)
        u.fill_halo()
    pressure = Pressure(own, Forcing(box.forcing, own, None))
    pressure.project(1.0)
    assert np.abs(grid.view(pressure.divergence(velocity))).max() < 1e-11
    assert grid.view(velocity[0]).std() > 0.5
