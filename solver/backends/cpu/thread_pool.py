"""Threads that share out kernels, and take several in one pass over the grid where they can.

numba's own parallel loops would end each kernel before the next began, and so stream every field from memory again.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from itertools import pairwise

import numpy as np
from threadpoolctl import ThreadpoolController

from solver.backends.cpu import scheduler
from solver.backends.cpu.routine import Routine
from solver.backends.cpu.workers import Workers
from solver.backends.machine import usable_cores
from surrogate_net.arrays import Array
from surrogate_net.errors import InputError

MAX_THREADS = 1024
_LEAST_CELLS_PER_THREAD = 20_000  # below this, another thread saves nothing

_thread_pools = cache(ThreadpoolController)


def one_blas_thread() -> AbstractContextManager[object]:
    """BLAS threads spin long after a product, on the cores that the next steps need."""
    return _thread_pools().limit(limits=1, user_api="blas")


def check_threads(threads: int) -> int:
    if not 1 <= threads <= MAX_THREADS:
        raise InputError(f"the number of threads must be from 1 to {MAX_THREADS}, not {threads}")
    return threads


def default_threads(cells: int, teams: int = 1) -> int:
    """A share of the cores among so many `teams`, or what `cells` can keep busy."""
    return max(1, min(usable_cores() // teams, cells // _LEAST_CELLS_PER_THREAD))


class ThreadPool:
    def __init__(self, threads: int | None, cells: int, batch: int = 1, teams: int = 1) -> None:
        """A chain moves `batch` planes at a time. `cells` and `teams` set the default number of threads."""
        self.size = check_threads(default_threads(cells, teams) if threads is None else threads)
        self._workers = Workers(self.size)
        self._batch, self._chaining, self._lag = batch, False, scheduler.NEW_CHAIN
        self._waiting: dict[Routine, list[int]] = {}
        self._actions: list[tuple[int, Callable[[], None]]] = []  # each with the number of routines before it

    def run(self, routine: Routine, *arguments: Array | float, reach: int | None = 1) -> None:
        """It may read what others write up to `reach` planes away. None is for work that does not go by planes."""
        if routine in self._waiting or (reach is None and self._actions):
            self.finish()
        lag = scheduler.NEW_CHAIN if reach is None or self._lag == scheduler.NEW_CHAIN else self._lag + reach
        parts = scheduler.FRONT | scheduler.ENDS * (not self._actions)
        self._waiting[routine] = [*routine.bound(arguments), routine.count, self._batch, lag, parts]
        self._lag = scheduler.NEW_CHAIN if reach is None else max(lag, 0)
        if not self._chaining:
            self.finish()

    def at_the_ends(self, action: Callable[[], None]) -> None:
        """Call it in its turn. It touches only the first and last planes and their halo, so a chain may pass it."""
        self._actions.append((len(self._waiting), action))
        if not self._chaining or self._lag == scheduler.NEW_CHAIN:
            self.finish()

    @contextmanager
    def chaining(self) -> Iterator[None]:
        """Within this, `run` only notes its work. Call `finish` before anything else touches what that work does."""
        self._chaining = True
        try:
            yield
        finally:
            self._chaining = False
            self.finish()

    def finish(self) -> None:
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
