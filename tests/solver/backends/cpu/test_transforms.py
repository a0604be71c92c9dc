import numpy as np
import pytest
import scipy.fft

from solver.backends.cpu.modes import modes_along
from solver.backends.cpu.thread_pool import ThreadPool
from solver.backends.cpu.transforms import Transforms
from solver.grid.grid import Grid
from surrogate_net.arrays import aligned_zeros

POOL = ThreadPool(1, 0)
# Single butterflies, two and three passes, odd radices, a large prime alone and with a factor, and two large factors.
LENGTHS = [2, 3, 13, 14, 16, 35, 45, 64, 66, 128, 250, 17, 68, 143]
# Those that go by a convolution: a prime alone and with factors, and two large factors.
LENGTHS += [401, 12 * 409, 23 * 29]


def transformed(grid):
    """Random values, their modes, and what comes back, each indexed [plane, row, column]."""
    middle, fast = (modes_along(grid, axis) for axis in grid.order[1:])
    transforms, field = Transforms(grid, POOL, middle, fast), aligned_zeros(grid.field_length, grid.precision)
    transforms.eigenvalues, transforms.gain = (
        np.add.outer(middle.eigenvalues, fast.eigenvalues),
        middle.gain * fast.gain,
    )
    cells = grid.view(field).transpose(grid.order)
    cells[:] = np.random.default_rng(0).normal(size=cells.shape)
    found = [cells.astype(float)]
    for step in (transforms.forward, transforms.backward):
        step(field)
        POOL.finish()
        found.append(cells.astype(float))
    return transforms, *found


@pytest.mark.parametrize("length", LENGTHS)
def test_a_periodic_plane_gets_hartleys_transform(length):
    for cells in ((length, 5, 2), (11, length, 2)):
        transforms, values, modes, back = transformed(Grid(cells, (1, 2, 3)))
        expected = values
        for axis in (1, 2):
            expected = (fourier := scipy.fft.fft(expected, axis=axis)).real - fourier.imag
        np.testing.assert_allclose(modes, expected, atol=1e-12)
        np.testing.assert_allclose(back / transforms.gain, values, atol=1e-14)


def laplacian(grid, values):
    """Within the planes, as differences of the fluxes between neighbouring centres."""
    total = 0
    for place, axis in enumerate(grid.order[1:], 1):
        edges, lines = grid.edges(axis), np.moveaxis(values, place, -1)
        centres, period = (edges[1:] + edges[:-1]) / 2, edges[-1] - edges[0]
        fluxes = np.diff(lines, append=lines[..., :1]) / np.diff(centres, append=centres[0] + period)
        if axis in grid.bounded:
            fluxes[..., -1] = 0
        total += np.moveaxis(np.diff(fluxes, prepend=fluxes[..., -1:]) / np.diff(edges), -1, place)
    return total


@pytest.mark.parametrize("precision", ["float64", "float32"])
def test_a_long_prime_axis_between_walls_gets_the_cosine_transform(precision):
    transforms, values, modes, back = transformed(Grid((211, 1, 212), (1, 2, 3), precision, bounded=[0, 2]))
    limit = 500 * np.finfo(precision).eps
    np.testing.assert_allclose(modes, 211**0.5 * scipy.fft.dct(values, norm="ortho"), atol=limit)
    np.testing.assert_allclose(back / transforms.gain, values, atol=limit)


@pytest.mark.parametrize("precision", ["float64", "float32"])
@pytest.mark.parametrize("cells", [(16, 14, 20), (17, 9, 20), (22, 1, 35), (2, 3, 20)])
@pytest.mark.parametrize("bounded", [(2,), (0, 2), (0, 1, 2)])
@pytest.mark.parametrize("stretch", [None, np.square, lambda s: np.tanh(2 * s - 1)], ids=["no", "one way", "symmetric"])
def test_the_laplacian_is_diagonal_in_the_modes(cells, bounded, stretch, precision):
    moving = [axis for axis in range(3) if cells[axis] > 1]
    edges = {axis: stretch(np.linspace(0, 1, cells[axis] + 1)) for axis in moving} if stretch else {}
    grid = Grid(cells, (1, 2, 3), precision, stretched=edges, bounded=[axis for axis in bounded if axis in moving])
    transforms, values, modes, back = transformed(grid)
    limit = 500 * np.finfo(precision).eps
    np.testing.assert_allclose(back / transforms.gain, values, atol=limit)
    field, expected = aligned_zeros(grid.field_length, precision), laplacian(grid, values)
    grid.view(field).transpose(grid.order)[:] = -transforms.eigenvalues * modes / transforms.gain
    transforms.backward(field)
    POOL.finish()
    np.testing.assert_allclose(grid.view(field).transpose(grid.order), expected, atol=limit * np.abs(expected).max())
    assert transforms.eigenvalues[0, 0] == 0 < np.sort(transforms.eigenvalues.ravel())[1]
