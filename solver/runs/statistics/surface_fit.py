"""A field's value or normal slope on the surface of the bodies, from a least-squares fit to the fluid's points nearby.

The fit is linear in the field, so its weights are found once. Lengths in it are counted in cells.
"""

from itertools import combinations_with_replacement, product
from typing import Literal

import numpy as np
from scipy import sparse

from solver.grid.fields import Field
from solver.grid.grid import Grid
from solver.runs.statistics.body_surface import BodySurface, coordinates
from surrogate_net.arrays import Array

_WIDTH = 4  # of the block of points that a fit uses, in cells
_CHUNK = 4096  # surface points at a time, to spare memory
_RIDGE = 1e-6  # which settles the higher terms where a narrow gap has too few points for them


class SurfaceFit:
    """A "slope" is ∂f/∂n of a quadratic that is 0 at the surface point. With "no slip", it is level along the surface.

    A "value" is that of a plane, fitted to the cells that the surface does not cut.
    """

    def __init__(
        self, surface: BodySurface, block: Grid, component: int | None, kind: Literal["value", "slope", "no slip"]
    ) -> None:
        self._surface, self._component, self._kind = surface, component, kind
        count, span, rows, cells, weights = len(surface.points), surface.span, [], [], []
        for chunk in np.array_split(np.arange(count), count // _CHUNK + 1):
            near, found = self._weights(chunk)
            near = near.reshape(-1, 3) % block.whole.cells
            if span is not None:
                near[:, span] = block.window[span].start
            used = np.flatnonzero(found)
            own, nodes = block.own_nodes(list(near[used].T))
            rows.append(chunk[used[own] // found.shape[1]])
            cells.append(block.indices(nodes))
            weights.append(found.ravel()[used[own]])
        indices, columns = np.unique(np.concatenate(cells), return_inverse=True)
        self._matrix = sparse.csr_array(
            (np.concatenate(weights), (np.concatenate(rows), columns)), (count, len(indices))
        )
        self._row_sums = self._matrix.sum(axis=1)[:, None]
        # An outline's weights serve every plane along the span. The velocity along it lies between the planes.
        self._is_staggered = span is not None and component == span
        steps = [0] if span is None else block.strides[span] * np.arange(block.cells[span] + self._is_staggered)
        self._indices = np.add.outer(indices, steps)

    def __call__(self, field: Field, offset: Array | float = 0.0) -> Array:
        """This block's share for the field less `offset`, indexed [point, plane along the span]."""
        values = self._matrix @ field[self._indices] - self._row_sums * offset
        return (values[:, 1:] + values[:, :-1]) / 2 if self._is_staggered else values

    def _weights(self, chunk: Array) -> tuple[Array, Array]:
        """The cells near each of these surface points, and their weights."""
        surface, grid, count = self._surface, self._surface.grid, len(self._surface.axes)
        points, sizes = surface.points[chunk], surface.cell_sizes[chunk]
        normals = surface.normals[chunk] * sizes
        normals /= np.linalg.norm(normals, axis=1, keepdims=True)
        middles = points + normals * sizes
        cells = np.zeros((len(chunk), _WIDTH**count, 3), int)
        cells[..., surface.axes] = list(product(range(-_WIDTH // 2, _WIDTH // 2), repeat=count))
        is_usable = np.ones(cells.shape[:2], bool)
        for axis in surface.axes:
            line = grid.positions(self._component)[axis]
            laps = 0 if axis in grid.bounded else (middles[:, axis] - grid.origin[axis]) // grid.size[axis]
            above = np.searchsorted(line, middles[:, axis] - laps * grid.size[axis]) + laps * len(line)
            cells[..., axis] += above.astype(int)[:, None]
            if axis in grid.bounded:
                is_usable &= (cells[..., axis] >= 0) & (cells[..., axis] < len(line))
        near = coordinates(grid, cells, self._component)
        if surface.span is not None:
            near[..., surface.span] = points[:, None, surface.span]
        first, same = np.unique(np.ravel_multi_index(cells.T, grid.cells, "wrap").T, True, True)[1:]
        is_usable &= ~surface.is_solid(near.reshape(-1, 3)[first])[same]

        offsets = ((near - points[:, None]) / sizes[:, None])[..., surface.axes]
        heights = np.einsum("pca,pa->pc", offsets, normals[:, surface.axes])
        weights = np.exp(-(offsets**2).sum(axis=-1) / 2) * (is_usable & (heights > 0))
        if is_slope := self._kind != "value":
            pairs = combinations_with_replacement(range(count), 2)
            terms = np.stack([heights, *(offsets[..., a] * offsets[..., b] for a, b in pairs)], axis=-1)
            if self._kind == "slope":
                true, apart = surface.normals[chunk, None], near - points[:, None]  # cells need not be square
                along = np.cross(apart, true) / sizes[:, None, surface.axes].max(axis=-1, keepdims=True)
                terms = np.concatenate([terms, along], axis=-1)
        else:
            is_whole = heights > 0.499 * np.abs(normals).sum(axis=1, keepdims=True)
            weights *= np.where(is_whole, 1, 1e-4)
            terms = np.concatenate([np.ones_like(heights)[..., None], offsets], axis=-1)
        weighted = (terms * weights[..., None]).transpose(0, 2, 1)
        ridge = np.diag([1e-30, *[_RIDGE] * (terms.shape[-1] - 1)])
        found = np.linalg.solve(weighted @ terms + ridge, weighted)[:, 0]
        return cells, found * np.linalg.norm(normals / sizes, axis=1, keepdims=True) if is_slope else found
