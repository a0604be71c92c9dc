"""Threads that share out kernels, and take several in one pass over the grid where they can.

numba's own parallel loops would end each kernel before the next began, and so stream every field from memory again.
"""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from solver.backends.cpu import scheduler
from solver.backends.cpu.routine import Routine
from solver.backends.cpu.workers import Workers
from solver.backends.machine import usable_cores
from surrogate_net.arrays import Array
from surrogate_net.errors import InputError

MAX_THREADS = 1024
_LEAST_CELLS_PER_THREAD = 20_000  # below this, another thread saves nothing


def check_threads(threads: int) -> int:
    if not 1 <= threads <= MAX_THREADS:
        raise InputError(f"the number of threads must be from 1 to {MAX_THREADS}, not {threads}")
    return threads


def default_threads(cells: int, pools: int = 1) -> int:
    """A share of the cores among so many `pools`, or what `cells` can keep busy."""
    return max(1, min(usable_cores() // pools, cells // _LEAST_CELLS_PER_THREAD))


class ThreadPool:
    def __init__(self, threads: int | None, cells: int, batch: int = 1, pools: int = 1) -> None:
        """A chain moves `batch` planes at a time. `cells` and `pools` set the default number of threads."""
        self.size = check_threads(default_threads(cells, pools) if threads is None else threads)
        self._workers = Workers(self.size)
        self._batch, self._lag, self._widest = batch, scheduler.NEW_CHAIN, 0
        self._waiting: dict[Routine, list[int]] = {}
        self._actions: list[tuple[int, Callable[[], None]]] = []  # each with the number of routines before it

    def run(self, routine: Routine, *arguments: Array | float, reach: int | None) -> None:
        """Add it to the work of `finish`. It reads up to `reach` planes away; None if it does not go by planes.

        In a chain, it lags far enough to read only finished planes, and to overwrite none that are still to be read.
        """
        if routine in self._waiting or (reach is None and self._actions):
            self.finish()
        if reach is None or self._lag == scheduler.NEW_CHAIN:
            lag, self._widest = scheduler.NEW_CHAIN, reach or 0
        else:
            lag, self._widest = self._lag + max(reach, self._widest), reach
        parts = scheduler.FRONT if self._actions else scheduler.FRONT | scheduler.ENDS
        self._waiting[routine] = [*routine.bound(arguments), routine.count, self._batch, lag, parts]
        self._lag = scheduler.NEW_CHAIN if reach is None else max(lag, 0)

    def at_the_ends(self, action: Callable[[], None], depth: int) -> None:
        """Call it in its turn. It touches only `depth` planes at either end and the halo, so a chain may pass it."""
        self._actions.append((len(self._waiting), action))
        self._widest = max(self._widest, depth)
        if self._lag == scheduler.NEW_CHAIN:
            self.finish()

    def finish(self) -> None:
        if not (self._waiting or self._actions):
            return
        routines, actions = self._waiting, self._actions
        self._waiting, self._actions, self._lag = {}, [], scheduler.NEW_CHAIN
        program = np.array(list(routines.values()))
        if routines:
            self._workers.run(program)
        for (first, action), (last, _) in pairwise([*actions, (len(program), self.finish)]):
            action()
            if first < last:
                program[first:last, scheduler.PARTS] = scheduler.ENDS
                self._workers.run(program[first:last])
