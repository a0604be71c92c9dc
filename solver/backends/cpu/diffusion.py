"""The implicit half of Crank–Nicolson diffusion across the planes: (1 − weight · ν ∂²) u = what is there."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from solver.backends import laplacian
from solver.backends.cpu.halo import fill_planes
from solver.backends.cpu.queue import Queue, halo_arguments
from solver.backends.cpu.routine import Routine
from solver.backends.laplacian import diffusion_couplings, factorise_diffusion
from solver.backends.mpi.exchange import Transposition
from solver.grid.fields import Field
from surrogate_net.arrays import Array
from surrogate_net.codegen.runtime import point, prefetch

_STRIP = 512


@point
def _combine(values: Array, other: Array, own: float, factor: float, count: int) -> None:
    for m in range(count):
        values[m] = own * values[m] + factor * other[m]


@point
def _solve(
    field: Array, first: int, last: int, layout: Array, couplings: Array, weight: float, signs: Array, work: Array
) -> None:
    """Thomas's algorithm, on strips first to last − 1. The halo planes hold sign · (their neighbour) + a known part."""
    planes, plane, size = layout[0], layout[3], layout[1] * layout[4]
    below, above, inverse, one = work[0], work[1], work[2], work.dtype.type(1)
    bottom, top = factorise_diffusion(planes, couplings, weight, signs, work), planes - 1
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
    def __init__(self, queue: Queue, velocity: Sequence[Field], viscosity: float) -> None:
        self._queue, grid = queue, velocity[0].grid
        self._lines = Transposition(grid, queue.pool.finish, grid.order[0], ends=True)
        layout = self._lines.grid.layout
        work = list(np.zeros((queue.pool.size, 3, layout[0]), grid.precision))
        strips, self._solves = -(-int(layout[1] * layout[4]) // _STRIP), []
        for i, u in enumerate(velocity):
            couplings, signs = diffusion_couplings(grid, viscosity, i), u.boundary.signs(grid.order[0])
            self._solves.append(
                Routine.of(_solve, strips, laplacian, layout=layout, couplings=couplings, signs=signs, work=work)
            )
        self._fills = [Routine.of(fill_planes, grid.shape[0], layout=grid.layout) for _ in velocity]

    def __call__(self, velocity: Sequence[Field], weight: float) -> None:
        for u, routine in zip(velocity, self._solves, strict=True):
            self._queue.pool.run(routine, self._lines.there(u.memory), weight, reach=None)
            self._lines.back(u.memory)
        for u, routine in zip(velocity, self._fills, strict=True):
            self._queue.pool.run(routine, u.memory, *halo_arguments([u]), reach=0)
        self._queue.exchange_halos(velocity)
