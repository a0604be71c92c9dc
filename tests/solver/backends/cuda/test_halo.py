from itertools import product

import numpy as np
import pytest

from solver.grid.backend import CPU
from solver.grid.grid import AXES, Grid
from solver.grid.halo import Halo


@pytest.mark.parametrize("cells", [(4, 3, 5), (4, 3, 1)])
@pytest.mark.parametrize("normal", AXES)
def test_edges_and_corners_follow_the_rules_as_on_the_cpu(gpu, cells, normal):
    def filled(device):
        rng, bounded = np.random.default_rng(0), [axis for axis in AXES if cells[axis] > 1]
        grid = Grid(cells, (1, 2, 3), bounded=bounded, device=device)
        halo, (field,) = device.build(Halo, grid), grid.zeros(1)
        field[:] = rng.normal(size=len(field))
        for axis, side in product(bounded, (0, 1)):
            if axis == normal or (axis + side) % 3:
                halo.fix(axis, side, on_face=axis == normal)
                halo.set(axis, side, rng.normal(size=[1 if a == axis else cells[a] for a in AXES]))
        halo.fill(field)
        return field.copy()

    np.testing.assert_allclose(filled(gpu), filled(CPU), rtol=0, atol=1e-14)


def test_a_write_to_a_copy_from_the_gpu_fails(gpu):
    grid = Grid((4, 3, 5), (1, 2, 3), device=gpu)
    with pytest.raises(ValueError, match="read-only"):
        grid.view(grid.zeros(1)[0])[:] = 1
