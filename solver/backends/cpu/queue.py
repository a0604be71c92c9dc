"""The kernels that a flow has asked for, with the halo exchanges between them."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

from solver.backends.cpu.routine import Routine
from solver.backends.cpu.thread_pool import ThreadPool
from solver.backends.mpi.exchange import Exchange
from solver.grid.fields import Field
from solver.grid.grid import Grid


def halo_arguments(fields: Iterable[Field]) -> list[Any]:
    """What `fill_plane` takes for each of them."""
    arguments: list[Any] = []
    for field in fields:
        halo: Any = field.halo
        arguments += halo.table, halo.values
    return arguments


class Queue:
    def __init__(self, grid: Grid, threads: int | None) -> None:
        self._grid, self.exchange = grid, Exchange(grid)
        self.pool = ThreadPool(threads, grid.count, grid.batch, grid.ranks.on_cores)

    def run(self, routine: Routine, arguments: Sequence[Any], filled: Sequence[Field], reach: int | None) -> None:
        """The routine fills the halos of some fields within the block. Other ranks then give the rest."""
        self.pool.run(routine, *arguments, *halo_arguments(filled), reach=reach)
        if self.exchange.axes:
            self.exchange_halos(filled)

    def exchange_halos(self, filled: Sequence[Field]) -> None:
        if not (filled and self.exchange.axes):
            return
        memories = [field.memory for field in filled]
        if self.exchange.axes == [self._grid.order[0]]:
            self.pool.at_the_ends(partial(self.exchange, memories), self._grid.halo_depth)
        else:
            self.pool.finish()
            self.exchange(memories)
