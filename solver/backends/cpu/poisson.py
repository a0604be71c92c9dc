"""The direct pressure solve: transforms within each plane, and a tridiagonal solve across them."""

import math

from solver.backends.cpu.halo import fill_planes
from solver.backends.cpu.modes import NONE, modes_along
from solver.backends.cpu.queue import Queue
from solver.backends.cpu.routine import Routine
from solver.backends.cpu.transforms import Transforms
from solver.backends.cpu.tridiagonal import DistributedCyclic, across_planes
from solver.backends.mpi.exchange import Transposition
from solver.grid.fields import Field


class Poisson:
    def __init__(self, queue: Queue, potential: Field) -> None:
        self._queue, self._potential, grid, pool = queue, potential, potential.grid, queue.pool
        self._rows = Transposition(grid, pool.finish, grid.order[1])
        across = None if DistributedCyclic.suits(self._rows.grid) else grid.order[0]
        self._planes = Transposition(self._rows.grid, pool.finish, across)
        middle, fast = (modes_along(grid.whole, axis) for axis in grid.order[1:])
        # Where the rows are shared out, their axis is transformed once they have been brought together.
        self._transforms = Transforms(grid, pool, NONE if self._rows.moves else middle, fast)
        self._later = Transforms(self._rows.grid, pool, middle, NONE) if self._rows.moves else None
        self._across = across_planes(self._planes.grid, pool, middle, fast)
        self._fill = Routine.of(fill_planes, grid.shape[0], layout=grid.layout)

    def __call__(self) -> bool:
        self._transforms.forward(potential := self._potential.memory)
        rows = self._rows.there(potential)
        if self._later:
            self._later.forward(rows)
        self._across.solve(modes := self._planes.there(rows))
        self._queue.pool.finish()
        grid = self._planes.grid
        finite = not grid.ranks.any(not math.isfinite(modes[grid.layout[5]]))  # the mean mode depends on every cell
        self._planes.back(rows)
        if self._later:
            self._later.backward(rows)
        self._rows.back(potential)
        self._transforms.backward(potential)
        self._queue.run(self._fill, [potential], [self._potential], reach=0)
        return finite
