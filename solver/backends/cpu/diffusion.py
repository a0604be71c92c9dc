"""The implicit half of Crank–Nicolson diffusion across the planes: (1 − weight · ν ∂²) u = what is there."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from solver.backends import laplacian, tridiagonal
from solver.backends.cpu import tridiagonal as strips
from solver.backends.cpu.halo import fill_planes
from solver.backends.cpu.queue import Queue, halo_arguments
from solver.backends.cpu.routine import Routine
from solver.backends.laplacian import diffusion_couplings, factorise_diffusion
from solver.backends.mpi.exchange import Transposition
from solver.grid.fields import Field
from surrogate_net.arrays import Array
from surrogate_net.codegen.runtime import point, prefetch

_shared_pivots = point(tridiagonal.thomas(prefetch, strips.AHEAD, shares_pivots=True))


@point
def _solve(
    field: Array, first: int, last: int, layout: Array, couplings: Array, weight: float, signs: Array, work: Array
) -> None:
    """Each thread factorises for itself, which is quicker than waiting for one."""
    bottom = factorise_diffusion(couplings, weight, signs, work)
    for strip in range(first, last):
        _shared_pivots(field, strips.lines_of(layout, strip), bottom, work, work, 3 * layout[0], 1)


class ImplicitDiffusion:
    def __init__(self, queue: Queue, fields: Sequence[Field], diffusivity: float) -> None:
        self._queue, grid = queue, fields[0].grid
        self._lines = Transposition(grid, queue.pool.finish, grid.order[0], ends=True)
        layout = self._lines.grid.layout
        fixed: dict[str, Any] = {"work": list(np.zeros((queue.pool.size, 4 * layout[0]), grid.precision))}
        count, self._solves = -(-int(layout[1] * layout[4]) // strips.STRIP), []
        for u in fields:
            signs = u.boundary.signs(grid.order[0])
            fixed |= {"couplings": diffusion_couplings(grid, diffusivity, signs), "signs": signs}
            self._solves.append(Routine.of(_solve, count, laplacian, tridiagonal, strips, layout=layout, **fixed))
        self._fills = [Routine.of(fill_planes, grid.shape[0], layout=grid.layout) for _ in fields]

    def __call__(self, fields: Sequence[Field], weight: float) -> None:
        for u, routine in zip(fields, self._solves, strict=True):
            self._queue.pool.run(routine, self._lines.there(u.memory), weight, reach=None)
            self._lines.back(u.memory)
        for u, routine in zip(fields, self._fills, strict=True):
            self._queue.pool.run(routine, u.memory, *halo_arguments([u]), reach=0)
        self._queue.exchange_halos(fields)
