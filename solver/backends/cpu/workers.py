"""The threads of a pool: starting and ending them, and how they wait for each other."""

import ctypes
import os
import threading
import time
import weakref

import numpy as np

from solver.backends.cpu import scheduler
from surrogate_net.arrays import Array

_LONG_SPIN, _SHORT_SPIN = 20_000, 20  # yields before a thread sleeps: some milliseconds, and some microseconds
_WINDOW = 0.03  # seconds of work, which span several of the scheduler's time slices
_LEAST_SHARE = 0.75  # of a core: a spinning thread that gets less has rivals for it
_LONGEST_BACK_OFF = 31  # windows


class Spinning:
    """How long a waiting thread spins before it sleeps.

    On free cores it spins long, since a thread that is woken starts late, and often on the waker's own core. On shared
    cores, or under a CPU quota, that takes time from threads with work to do. So a window in which the leading thread
    was kept from its core is followed by windows of short spins, more of them each time, until it has its core again.
    """

    def __init__(self) -> None:
        self._seconds = self._cpu_seconds = 0.0
        self._back_off = self._short_windows = 0

    @property
    def yields(self) -> int:
        return _SHORT_SPIN if self._short_windows else _LONG_SPIN

    def record(self, seconds: float, cpu_seconds: float) -> None:
        """The leading thread's times for a program."""
        self._seconds += seconds
        self._cpu_seconds += cpu_seconds
        if self._seconds < _WINDOW:
            return
        if self._short_windows:
            self._short_windows -= 1
        elif self._cpu_seconds < _LEAST_SHARE * self._seconds:
            self._short_windows = self._back_off = min(2 * self._back_off + 1, _LONGEST_BACK_OFF)
        else:
            self._back_off //= 2
        self._seconds = self._cpu_seconds = 0.0


def _held_lock() -> int:
    allocate = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThread_allocate_lock", ctypes.pythonapi))
    ctypes.pythonapi.PyThread_acquire_lock(ctypes.c_void_p(lock := allocate()), 1)
    return lock


def _free_lock(thread_id: int, table: Array) -> None:
    ctypes.pythonapi.PyThread_free_lock(ctypes.c_void_p(int(table[thread_id, scheduler.LOCK])))


def _serve(thread_id: int, table: Array) -> None:
    scheduler.serve(thread_id, table, scheduler.SYSTEM)
    _free_lock(thread_id, table)


def _end(table: Array) -> None:
    scheduler.lead(np.zeros((0, 0), np.int64), table, scheduler.SYSTEM)
    _free_lock(0, table)


class Workers:
    """`size` threads, of which the first is the caller's. The others end when this is collected."""

    def __init__(self, size: int) -> None:
        self._size, self._spinning = size, Spinning()
        self._start()

    def _start(self) -> None:
        self._process, self._table = os.getpid(), np.zeros((self._size, scheduler.ROW), np.int64)
        if self._size > 1:
            self._table[:, scheduler.LOCK] = [_held_lock() for _ in range(self._size)]
            weakref.finalize(self, _end, self._table).atexit = False
        for thread_id in range(1, self._size):
            threading.Thread(target=_serve, args=(thread_id, self._table), daemon=True).start()

    def run(self, program: Array) -> None:
        if self._size == 1:
            scheduler.lead(program, self._table, scheduler.SYSTEM)
            return
        if self._process != os.getpid():  # a fork copies only the thread that asks for it
            self._start()
        self._table[0, scheduler.YIELDS] = self._spinning.yields
        start, cpu_start = time.perf_counter(), time.thread_time()
        scheduler.lead(program, self._table, scheduler.SYSTEM)
        self._spinning.record(time.perf_counter() - start, time.thread_time() - cpu_start)
