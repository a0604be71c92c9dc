"""Threads that share out kernels, and take several in one pass over the grid where they can.

numba's own parallel loops would end each kernel before the next began, and so stream every field from memory again.
"""

from __future__ import annotations

import ctypes
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from itertools import pairwise

import numba
import numpy as np
from threadpoolctl import ThreadpoolController

from solver.kernels import native
from solver.kernels.routine import Routine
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


def _sleeping_lock() -> int:
    allocate = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThread_allocate_lock", ctypes.pythonapi))
    ctypes.pythonapi.PyThread_acquire_lock(ctypes.c_void_p(lock := allocate()), 1)
    return lock


def _serve(member: int, table: Array) -> None:
    native.serve(member, table, native.SYSTEM)
    ctypes.pythonapi.PyThread_free_lock(ctypes.c_void_p(int(table[member, native.LOCK])))


class Team:
    def __init__(self, threads: int | None, cells: int, batch: int = 1, teams: int = 1) -> None:
        """A chain moves `batch` planes at a time.

        With `threads` None, it takes its share of the cores among so many `teams`, or what `cells` can keep busy.
        """
        if threads is None:
            threads = max(1, min(numba.config.NUMBA_NUM_THREADS // teams, cells // _LEAST_CELLS_PER_THREAD))
        self.size = check_threads(threads)
        self._table = np.zeros((threads, native.ROW), np.int64)
        for member in range(1, threads):
            self._table[member, native.LOCK] = _sleeping_lock()
            threading.Thread(target=_serve, args=(member, self._table), daemon=True).start()
        if threads > 1:
            weakref.finalize(self, native.lead, np.zeros((0, 0), np.int64), self._table, native.SYSTEM).atexit = False
        self._batch, self._chaining, self._lag = batch, False, native.NEW_CHAIN
        self._waiting: dict[Routine, list[int]] = {}
        self._actions: list[tuple[int, Callable[[], None]]] = []  # each with the number of routines before it

    def run(self, routine: Routine, *arguments: Array | float, reach: int | None = 1) -> None:
        """It may read what others write up to `reach` planes away. None is for work that does not go by planes."""
        if routine in self._waiting or (reach is None and self._actions):
            self.finish()
        lag = native.NEW_CHAIN if reach is None or self._lag == native.NEW_CHAIN else self._lag + reach
        parts = native.FRONT | native.ENDS * (not self._actions)
        self._waiting[routine] = [*routine.bound(arguments), routine.count, self._batch, lag, parts]
        self._lag = native.NEW_CHAIN if reach is None else max(lag, 0)
        if not self._chaining:
            self.finish()

    def at_the_ends(self, action: Callable[[], None]) -> None:
        """Call it in its turn. It touches only the first and last planes and their halo, so a chain may pass it."""
        self._actions.append((len(self._waiting), action))
        if not self._chaining or self._lag == native.NEW_CHAIN:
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
        self._waiting, self._actions, self._lag = {}, [], native.NEW_CHAIN
        program = np.array(list(routines.values()))
        if routines:
            native.lead(program, self._table, native.SYSTEM)
        for (first, action), (last, _) in pairwise([*actions, (len(program), self.finish)]):
            action()
            if first < last:
                program[first:last, native.PARTS] = native.ENDS
                native.lead(program[first:last], self._table, native.SYSTEM)
