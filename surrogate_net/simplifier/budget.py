"""The search's time budget. Work is modelled and never timed, so that a seed always gives the same surrogate.

Its unit is a second on one core of a recent desktop processor.
"""

import math
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor

import numba

from surrogate_net.errors import InputError

DEFAULT_SECONDS = 100.0
PRODUCT_SECONDS = 2.5e-11  # of a multiply-add in a product of float32 matrices


class Budget:
    """`report` is told the share that is spent."""

    def __init__(self, seconds: float = DEFAULT_SECONDS, report: Callable[[float], object] = float) -> None:
        if not 0 < seconds < math.inf:
            raise InputError(f"the budget is a positive number of seconds, not {seconds}")
        self.seconds, self.report = seconds, report
        self._nanoseconds = 0  # a whole number, so that the order in which threads spend does not count
        self._end, self._lock, self._is_abandoned = seconds, threading.Lock(), False

    @property
    def spent(self) -> float:
        return self._nanoseconds / 1e9

    @property
    def left(self) -> float:
        """Of the present allowance."""
        return self._end - self.spent

    def allow(self, share: float) -> None:
        """Start an allowance of this share of the whole, or of what remains if that is less."""
        self._end = min(self.spent + share * self.seconds, self.seconds)

    def ensure(self, seconds: float) -> None:
        """Let the allowance last this much longer, even past the budget, to finish what would else be wasted."""
        self._end = max(self._end, self.spent + seconds)

    def spend(self, seconds: float) -> None:
        if self._is_abandoned:
            raise KeyboardInterrupt
        with self._lock:
            self._nanoseconds += round(seconds * 1e9)
        self.report(min(self.spent / self.seconds, 1.0))

    def in_parallel[Item, Outcome](self, function: Callable[[Item], Outcome], items: Iterable[Item]) -> list[Outcome]:
        """On an interrupt, each thread stops when it next spends."""
        try:
            with ThreadPoolExecutor(numba.config.NUMBA_NUM_THREADS) as threads:
                try:
                    return list(threads.map(function, items))
                except KeyboardInterrupt:
                    self._is_abandoned = True
                    raise
        finally:
            self._is_abandoned = False
