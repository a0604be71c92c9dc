"""The implicit half of Crank–Nicolson diffusion across the planes: (1 − weight · ν ∂²) u = what is there."""

from __future__ import annotations

import numpy as np

from solver.backends.cpu.routine import Routine
from solver.backends.cpu.thread_pool import ThreadPool
from solver.backends.mpi.exchange import Exchange, Lines
from solver.grid.halo import Halo, fill_planes
from solver.grid.stencil import Stencils
from surrogate_net.arrays import Array
from surrogate_net.codegen.runtime import kernel, point, prefetch

_STRIP = 512


@point
def _combine(values: Array, other: Array, own: float, factor: float, count: int) -> None:
    for m in range(count):
        values[m] = own * values[m] + factor * other[m]


@kernel
def factorise(planes: int, couplings: Array, weight: float, signs: Array, work: Array) -> int:
    """Set the rows of `work` to the links below and above, and the inverse pivots. Returns the first unknown plane."""
    below, above, inverse = work[0], work[1], work[2]
    bottom, top = int(signs[0] == 0), planes - 1  # a component normal to the wall is known in plane 0
    for k in range(bottom, planes):
        below[k], above[k] = weight * couplings[0, k], weight * couplings[1, k]
        pivot = 1.0 + below[k] * (1 - signs[0] * (k == bottom)) + above[k] * (1 - signs[1] * (k == top))
        inverse[k] = 1 / (pivot - below[k] * above[k - 1] * inverse[k - 1] if k > bottom else pivot)
    return bottom


@point
def _solve(
    field: Array, first: int, last: int, layout: Array, couplings: Array, weight: float, signs: Array, work: Array
) -> None:
    """Thomas's algorithm, on strips first to last − 1. The halo planes hold sign · (their neighbour) + a known part."""
    planes, plane, size = layout[0], layout[3], layout[1] * layout[4]
    below, above, inverse, one = work[0], work[1], work[2], work.dtype.type(1)
    bottom, top = factorise(planes, couplings, weight, signs, work), planes - 1
    for strip in range(first, last):
        start, count = layout[5] + strip * _STRIP, min(_STRIP, size - strip * _STRIP)
        for end, ghost, link in ((bottom, bottom - 1, below[bottom]), (top, planes, above[top])):
            own = one - link * work.dtype.type(signs[int(end < ghost)])
            _combine(field[start + end * plane :], field[start + ghost * plane :], own, link, count)
        for k in range(bottom + 1, planes):
            for m in range(0, count, 8):
                prefetch(field, start + (k + 2) * plane + m)
            _combine(
                field[start + k * plane :], field[start + (k - 1) * plane :], one, below[k] * inverse[k - 1], count
            )
        for k in range(top, bottom - 1, -1):
            link = above[k] * inverse[k] if k < top else one - one
            _combine(field[start + k * plane :], field[start + (k + 1) * plane :], inverse[k], link, count)


class ImplicitDiffusion:
    def __init__(self, stencils: Stencils, pool: ThreadPool, halos: list[Halo]) -> None:
        self._grid, self._pool, self._halos, axis = stencils.grid, pool, halos, stencils.grid.order[0]
        widths, gaps = stencils.lines["width", axis], stencils.lines["gap", axis]
        viscosity = stencils.settings["viscosity"]
        along = viscosity / widths[1:-1] / np.array([gaps[1:-1], gaps[2:]])
        normal = viscosity / gaps[1:-1] / np.array([widths[:-2], widths[1:-1]])
        self._couplings = [normal if i == axis else along for i in range(3)]
        self._signs = [np.array([halo.sign(axis, side) for side in (0, 1)]) for halo in halos]
        self._lines, self._exchange = Lines(self._grid, pool, axis, ends=True), Exchange(self._grid)
        layout = self._lines.grid.layout
        work = list(np.zeros((pool.size, 3, layout[0]), self._grid.precision))
        strips = -(-int(layout[1] * layout[4]) // _STRIP)
        self._solves = [
            Routine.of(_solve, strips, layout=layout, couplings=couplings, signs=signs, work=work)
            for couplings, signs in zip(self._couplings, self._signs, strict=True)
        ]
        self._fills = [Routine.of(fill_planes, self._grid.shape[0], layout=self._grid.layout) for _ in halos]

    def solve(self, velocity: list[Array], weight: float) -> None:
        for u, routine in zip(velocity, self._solves, strict=True):
            self._pool.run(routine, self._lines.there(u), weight, reach=None)
            self._lines.back(u)
        for u, routine, halo in zip(velocity, self._fills, self._halos, strict=True):
            self._pool.run(routine, u, *halo.arguments, reach=0)
        self._exchange.after(self._pool, velocity)
