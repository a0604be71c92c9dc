"""Tridiagonal solves across the planes, with a thread for each line.

A thread loads several planes before it uses any, since there are too few threads to hide the wait for each.
"""

from __future__ import annotations

from numba import cuda
from numpy import float64

from surrogate_net.arrays import Array

_AHEAD = 8


# fmt: off
def thomas(
    planes: int, rows: int, width: int, plane: int, pitch: int, origin: int,
    first: int, factors: Array, pivots: Array, pivot_plane: int, pivot_line: int, field: Array,
) -> None:
    # fmt: on
    """`factors` has a row each for the links below, the links above and the source's factor; `pivots` are inverted.

    The planes from `first` on are unknown. Where an end has a link, the plane beyond it holds a known value.
    """
    m = cuda.grid(1)
    if m >= rows * width:
        return
    start = origin + m // width * pitch + m % width
    own, links = cuda.local.array(_AHEAD, float64), cuda.local.array(_AHEAD, float64)
    for back in range(2):
        end, step = (planes - 1, -1) if back else (first, 1)
        last = float64(field[start + (end - step) * plane]) if factors[back * planes + end] else 0.0
        for done in range(0, planes - first, _AHEAD):
            for n in range(_AHEAD):
                k = end + step * (done + n) if done + n < planes - first else end
                inverse = float64(pivots[k * pivot_plane + m * pivot_line])
                own[n] = field[start + k * plane] * (1.0 if back else factors[2 * planes + k] * inverse)
                links[n] = factors[back * planes + k] * inverse
            for n in range(_AHEAD):
                if done + n < planes - first:
                    last = own[n] - links[n] * last
                    field[start + (end + step * (done + n)) * plane] = last


def cyclic(
    planes: int, rows: int, width: int, plane: int, pitch: int, origin: int, tables: Array, field: Array
) -> None:
    """The two recursions of `cpu.cyclic_tridiagonal`. The first one also sums up where the second must start.

    The mean mode has r = 1, and each recursion sums its departures from their mean.
    """
    m, modes = cuda.grid(1), rows * width
    if m >= modes:
        return
    start, is_mean = origin + m // width * pitch + m % width, tables[m] == 0
    ratio, closing, factor = tables[m], tables[modes + m], tables[2 * modes + m]
    if is_mean:
        ratio, factor = 1.0, -factor
    own, total = cuda.local.array(_AHEAD, float64), 0.0
    for stage in range(3):
        end, step, scale = (planes - 1, -1, factor) if stage == 2 else (0, 1, 1.0)
        last, mean = (0.0, total / planes) if is_mean else (total * closing, 0.0)
        total, power = 0.0, 1.0
        for done in range(0, planes, _AHEAD):
            for n in range(_AHEAD):
                own[n] = field[start + (end + step * (done + n) if done + n < planes else end) * plane]
            for n in range(_AHEAD):
                if done + n < planes:
                    last = own[n] - mean + ratio * last
                    total, power = total + power * last, power * ratio
                    if stage:
                        field[start + (end + step * (done + n)) * plane] = scale * last
        if stage == 0:
            total = last
