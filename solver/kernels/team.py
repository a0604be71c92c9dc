"""Threads that share out a job. Compiled kernels release the interpreter's lock."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cache

import numba
from threadpoolctl import ThreadpoolController

from surrogate_net.errors import InputError

MAX_THREADS = 1024
_LEAST_CELLS_PER_THREAD = 20_000  # below this, waking a thread costs more than it saves

# (member, first, last) → anything
Job = Callable[[int, int, int], object]


_thread_pools = cache(ThreadpoolController)


def one_blas_thread() -> AbstractContextManager[object]:
    """BLAS threads spin long after a product, on the cores that the next steps need."""
    return _thread_pools().limit(limits=1, user_api="blas")


def check_threads(threads: int) -> int:
    if not 1 <= threads <= MAX_THREADS:
        raise InputError(f"the number of threads must be from 1 to {MAX_THREADS}, not {threads}")
    return threads


class _Worker:
    """Bare locks hand over a job several times faster than a queue or an executor does."""

    def __init__(self) -> None:
        self.task: tuple[Job, int, int, int] | None = None
        self.error: BaseException | None = None
        self.start, self.done = threading.Lock(), threading.Lock()
        self.start.acquire()
        self.done.acquire()
        threading.Thread(target=self._serve, daemon=True).start()

    def _serve(self) -> None:
        while self.start.acquire() and self.task:
            try:
                self.task[0](*self.task[1:])
            except BaseException as error:
                self.error = error
            self.task = None
            self.done.release()

    def stop(self) -> None:
        if self.start.locked():
            self.start.release()


class Team:
    def __init__(self, threads: int | None, cells: int) -> None:
        """With `threads` None, as many as there are cores and as `cells` can keep busy."""
        if threads is None:
            threads = max(1, min(numba.config.NUMBA_NUM_THREADS, cells // _LEAST_CELLS_PER_THREAD))
        self.size = check_threads(threads)
        self._workers = [_Worker() for _ in range(threads - 1)]
        for worker in self._workers:
            weakref.finalize(self, worker.stop)

    def share(self, job: Job, count: int) -> None:
        """Split range(count) evenly among the members, and return when all have finished."""
        for member, worker in enumerate(self._workers, 1):
            worker.task = job, member, count * member // self.size, count * (member + 1) // self.size
            worker.start.release()
        try:
            job(0, 0, count // self.size)
        finally:
            for worker in self._workers:
                worker.done.acquire()
        for worker in self._workers:
            if worker.error:
                error, worker.error = worker.error, None
                raise error
