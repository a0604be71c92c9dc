"""Where a surface lies, found only by asking which points are inside it."""

from collections.abc import Callable

import numpy as np

from solver.grid.grid import AXES, Grid
from surrogate_net.arrays import Array

Contains = Callable[[Array], Array]  # from rows of x, y and z

_BISECTIONS = 9


def lattice(lines: list[Array]) -> Array:
    return np.stack(np.meshgrid(*lines, indexing="ij"), axis=-1)


def into_box(grid: Grid, axis: int, line: Array) -> Array:
    """The coordinates, moved by whole periods, or else onto the nearest face."""
    start, size = grid.origin[axis], grid.size[axis]
    return np.clip(line, start, start + size) if axis in grid.bounded else line - size * ((line - start) // size)


def in_box(grid: Grid, points: Array) -> Array:
    return np.column_stack([into_box(grid, axis, points[:, axis]) for axis in AXES[: points.shape[1]]])


def _bisected(is_past: Callable[[Array], Array], count: int) -> Array:
    share = np.full(count, 0.5)
    for halving in range(2, _BISECTIONS + 2):
        share += np.where(is_past(share[:, None]), -1, 1) / 2**halving
    return share


def crossing(contains: Contains, start: Array, step: Array) -> Array:
    """The share of each step, from a point in the fluid to one in the solid, at which it meets the surface."""
    return _bisected(lambda share: contains(start + share * step), len(start))
