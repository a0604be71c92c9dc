from itertools import product

import numpy as np
import pytest

from solver.grid.grid import AXES, Grid


@pytest.mark.parametrize(("cells", "depth"), [((4, 3, 5), 1), ((4, 3, 1), 1), ((4, 3, 5), 2), ((4, 3, 1), 3)])
@pytest.mark.parametrize("normal", AXES)
def test_edges_and_corners_follow_the_rules_on_every_back_end(gpu, backend, cells, depth, normal):
    def filled(device):
        rng, bounded = np.random.default_rng(0), [axis for axis in AXES if cells[axis] > 1]
        field = backend(Grid(cells, (1, 2, 3), bounded=bounded, halo_depth=depth), device).fields["phi"]
        with field.editing() as values:
            values[:] = rng.normal(size=len(values))
        for axis, side in product(bounded, (0, 1)):
            if axis == normal or (axis + side) % 3:
                field.halo.fix(axis, side, on_face=axis == normal)
                field.halo.set(axis, side, rng.normal(size=[1 if a == axis else cells[a] for a in AXES]))
        field.fill_halo()
        return np.array(field)

    for device in (gpu, "cpu"):
        np.testing.assert_allclose(filled(device), filled("numpy"), rtol=0, atol=1e-14)


def test_a_write_to_a_copy_from_the_gpu_fails(gpu, backend):
    grid = Grid((4, 3, 5), (1, 2, 3))
    with pytest.raises(ValueError, match="read-only"):
        grid.view(backend(grid, gpu).fields["phi"])[:] = 1
