"""The periodic, uniform systems φ[k−1] − (2 + λ) φ[k] + φ[k+1] = f[k] across the planes, one for each Fourier mode.

With r + 1/r = 2 + λ and r < 1, the operator is −(1 − r S)(1 − r S⁻¹)/r, where S shifts by one plane. Each
factor is undone by a recursion y[k] = f[k] + r y[k∓1]. Around a ring of n planes, that recursion starts from
what a first lap from zero ends with, over 1 − rⁿ. So only r is stored, and no field-sized factors.
"""

from __future__ import annotations

import numpy as np

from surrogate_net.arrays import Array
from surrogate_net.codegen.runtime import at, point, prefetch

STRIP = 512  # modes at a time, so that the four laps find their planes in cache


def coefficients(eigenvalues: Array, planes: int, scale: float) -> Array:
    """r, 1/(1 − rⁿ) and the result's factor, for each λ. Where λ is 0, f is only multiplied by `scale`."""
    singular = eigenvalues == 0
    ratio = np.where(singular, 0, 2 / (2 + eigenvalues + np.sqrt(eigenvalues * (4 + eigenvalues))))
    with np.errstate(under="ignore"):
        return np.array([ratio, 1 / (1 - ratio**planes), scale * np.where(singular, 1, -ratio)])


@point
def _recur(field: Array, start: int, step: int, planes: int, table: Array, last: Array, scaled: bool) -> None:
    ratio, closing, factor = table[0], table[1], table[2]
    for m in range(len(last)):
        last[m] = 0
    for k in range(planes):
        values = field[start + k * step :]
        for m in range(0, 0 if scaled else len(last), 8):  # the first lap finds the planes in memory
            prefetch(values, 2 * step + m)
        for m in range(len(last)):
            last[m] = values[m] + ratio[m] * last[m]
    for m in range(len(last)):
        last[m] *= closing[m]
    for k in range(planes):
        values = field[start + k * step :]
        for m in range(len(last)):
            last[m] = values[m] + ratio[m] * last[m]
            values[m] = factor[m] * last[m] if scaled else last[m]


@point
def _integrate(field: Array, start: int, step: int, planes: int) -> None:
    """Replace values around a ring by the running sum of their departures from the mean."""
    mean, running = 0.0, 0.0
    for k in range(planes):
        mean += field[at(start + k * step)] / planes
    for k in range(planes):
        running += field[at(start + k * step)] - mean
        field[at(start + k * step)] = running


@point
def solve(field: Array, first: int, last: int, layout: Array, tables: Array, scratch: Array) -> None:
    """Solve strips first to last − 1 in place. `tables` is shaped (strips, 3, STRIP)."""
    planes, plane, origin = layout[0], layout[3], layout[5]
    top = (planes - 1) * plane
    for strip in range(first, last):
        start, carried = origin + strip * STRIP, scratch[: min(STRIP, layout[1] * layout[4] - strip * STRIP)]
        _recur(field, start, plane, planes, tables[strip], carried, False)
        _recur(field, start + top, -plane, planes, tables[strip], carried, True)
        if strip == 0 and tables[0, 0, 0] == 0:  # each plane's mean has λ = 0, and is summed up and back down
            _integrate(field, origin, plane, planes)
            _integrate(field, origin + top, -plane, planes)
            for k in range(planes):
                field[at(origin + k * plane)] *= -1
