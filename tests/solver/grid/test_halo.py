import numpy as np
import pytest

from solver.grid.backend import Assignments, HaloTooThinError
from solver.grid.grid import Grid
from solver.grid.stencil import field


@pytest.mark.parametrize("device", ["numpy", "cpu"])
@pytest.mark.parametrize("depth", [1, 2, 4])
def test_a_halo_repeats_a_periodic_axis_and_mirrors_a_bounded_one(backend, device, depth):
    grid = Grid((16, 5, 4), (1, 2, 3), bounded=[1, 2], halo_depth=depth)
    u = backend(grid, device, faces={(1, 0): "wall", (1, 1): "slip", (2, 0): "slip", (2, 1): "slip"}).fields["u"]
    u.put(cells := np.random.default_rng(0).normal(size=grid.cells))
    u.halo.set(1, 0, 3.0)
    u.fill_halo()
    expected = np.pad(
        np.pad(cells, [(depth, depth), (0, 0), (0, 0)], "wrap"), [(0, 0), *[(depth, depth)] * 2], "symmetric"
    )
    expected[:, :depth] = 6 - expected[:, :depth]
    np.testing.assert_array_equal(grid.padded(np.asarray(u)), expected)


@pytest.mark.parametrize("device", ["numpy", "cpu"])
def test_a_kernel_cannot_read_past_the_halo(backend, device):
    made = backend(Grid((6, 5, 4), (1, 2, 3)), device)
    with pytest.raises(HaloTooThinError, match="reaches 2 cells"):
        made.kernel(Assignments("far", {"phi": made.stencils.shift(field("u"), 1, 2)}))
