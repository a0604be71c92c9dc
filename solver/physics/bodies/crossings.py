"""Where a surface lies, found only by asking which points are inside it."""

from collections.abc import Callable

import numpy as np

from solver.grid.grid import AXES, Grid
from surrogate_net.arrays import Array

Contains = Callable[[Array], Array]  # from rows of x, y and z

_BISECTIONS = 9
_CIRCLE = 0.05  # its radius over the length of a step


def lattice(lines: list[Array]) -> Array:
    return np.stack(np.meshgrid(*lines, indexing="ij"), axis=-1)


def into_box(grid: Grid, axis: int, line: Array) -> Array:
    """The coordinates, moved by whole periods, or else onto the nearest face."""
    start, size = grid.origin[axis], grid.size[axis]
    return np.clip(line, start, start + size) if axis in grid.bounded else line - size * ((line - start) // size)


def in_box(grid: Grid, points: Array) -> Array:
    return np.column_stack([into_box(grid, axis, points[:, axis]) for axis in AXES[: points.shape[1]]])


def repeating(contains: Contains, grid: Grid) -> Contains:
    """The same test, for points that may lie past a periodic face."""
    period = np.array([0 if axis in grid.bounded else grid.size[axis] for axis in AXES])
    start, end = np.array(grid.origin), np.add(grid.origin, grid.size)
    return lambda points: contains(points + period * (points < start) - period * (points >= end))


def _bisected(is_past: Callable[[Array], Array], count: int, bisections: int) -> Array:
    share = np.full(count, 0.5)
    for halving in range(2, bisections + 2):
        share += np.where(is_past(share[:, None]), -1, 1) / 2**halving
    return share


def crossing(contains: Contains, start: Array, step: Array, bisections: int = _BISECTIONS) -> Array:
    """The share of each step, from a point in the fluid to one in the solid, at which it meets the surface."""
    return _bisected(lambda share: contains(start + share * step), len(start), bisections)


def normals(contains: Contains, points: Array, steps: Array, bisections: int = _BISECTIONS) -> Array:
    """Into the fluid, at points of the surface that `steps` along the axes cross from the fluid to the solid.

    A small circle about each point, in each plane that holds its step, meets the surface at the ends of a tangent.
    """
    outwards = -_CIRCLE * steps

    def meeting(sideways: Array) -> Array:
        def is_past(share: Array) -> Array:
            return contains(points + np.cos(np.pi * share) * outwards + np.sin(np.pi * share) * sideways)

        return np.pi * _bisected(is_past, len(points), bisections)[:, None]

    found = outwards.copy()
    for sideways in (np.roll(outwards, turn, axis=1) for turn in (1, 2)):
        ahead, behind = meeting(sideways), meeting(-sideways)
        found -= sideways * (np.cos(ahead) - np.cos(behind)) / (np.sin(ahead) + np.sin(behind))
    return found / np.linalg.norm(found, axis=1, keepdims=True)
