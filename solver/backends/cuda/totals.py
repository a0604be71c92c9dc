"""Sums and maxima of long rows. Each thread folds the same values in the same order, so the bits never vary."""

import numpy as np
from numba import cuda

from solver.backends.cuda.gpu import Gpu, Launch
from surrogate_net.arrays import Array

FOLD, SHORT = 32, 512  # values to a thread, and the length of row that the host finishes


def fold(values: Array, folded: Array, rows: int, sums: int, length: int, short: int) -> None:
    first, row = cuda.grid(2)
    if first < short and row < rows:
        total = largest = 0.0
        for m in range(row * length + first, (row + 1) * length, short):
            total += values[m]
            largest = values[m] if largest < values[m] else largest
        folded[row * short + first] = total if row < sums else largest


class Totals:
    """Kernels write to `parts`, which holds the rows to be summed and then those whose maxima are wanted."""

    def __init__(self, gpu: Gpu, sums: int, maxima: int, length: int, dtype: str = "float64") -> None:
        self._sums, self._rows, self._folds = sums, sums + maxima, []
        self.parts = self._last = gpu.zeros(self._rows * length, dtype)
        while length > SHORT:
            short = -(-length // FOLD)
            folded = gpu.zeros(self._rows * short)
            sizes = self._rows, sums, length, short
            self._folds.append(Launch(gpu, fold, (short, self._rows), self._last, folded, *sizes))
            self._last, length = folded, short

    def __call__(self) -> tuple[Array, Array]:
        for step in self._folds:
            step()
        rows = self._last.copy().reshape(self._rows, -1)
        with np.errstate(all="ignore"):
            return rows[: self._sums].sum(axis=1), rows[self._sums :].max(axis=1)
