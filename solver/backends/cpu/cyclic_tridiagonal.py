"""The periodic, uniform systems φ[k−1] − (2 + λ) φ[k] + φ[k+1] = f[k] across the planes, one for each Fourier mode.

With r + 1/r = 2 + λ and r < 1, the operator is −(1 − r S)(1 − r S⁻¹)/r, where S shifts by one plane. The factors are
undone by two recursions, y[k] = f[k] + r y[k−1] and z[k] = y[k] + r z[k+1]. Over planes 0 to n − 1, they start from

    y[−1] = Σ rʲ f[−1−j],    z[n] = (r y[n−1] + Σ rʲ f[n+j]) / (1 − r²),

where j runs from 0, around the period for ever. A first sweep gives each stretch of planes' share of those two sums, so
ranks need exchange only two planes, and only r is stored.
"""

from __future__ import annotations

from typing import Any

from surrogate_net.arrays import Array
from surrogate_net.codegen.runtime import at, kernel, load, point, prefetch, store

STRIP = 512  # modes at a time, so that the later sweeps find their planes in cache


@point
def _count(layout: Array, strip: int) -> int:
    return min(STRIP, layout[1] * layout[4] - strip * STRIP)


@point
def _sum(field: Array, strip: int, layout: Array, ratio: Array, sums: Array) -> None:
    """Over the block's own planes: down from the last, and up from the first."""
    planes, plane, start, count = layout[0], layout[3], layout[5] + strip * STRIP, _count(layout, strip)
    down, up = sums[0], sums[1]
    for m in range(count):
        down[m] = up[m] = 0
    for k in range(planes):
        rising, falling = field[start + k * plane :], field[start + (planes - 1 - k) * plane :]
        for m in range(0, count if 2 * k < planes else 0, 8):
            prefetch(rising, 2 * plane + m)
            prefetch(falling, m - 2 * plane)
        for m in range(count):
            down[m], up[m] = rising[m] + ratio[m] * down[m], falling[m] + ratio[m] * up[m]


def _recurring(lanes: int) -> Any:
    @point
    def recur(field: Array, start: int, m: int, layout: Array, table: Array, sums: Array, cold: bool) -> None:
        """One vector of modes, which stays in registers, from mode m of the strip at `start`."""
        planes, plane = layout[0], layout[3]
        ratio, closing = load(table[0], m, lanes), load(table[1], m, lanes)
        last = closing * load(sums[0], m, lanes)
        for k in range(planes):
            n = start + m + k * plane
            for ahead in range(0, lanes if cold else 0, 8):
                prefetch(field, n + 2 * lanes + ahead)
            last = load(field, n, lanes) + ratio * last
            store(field, n, last)
        last = (ratio * last + closing * load(sums[1], m, lanes)) / (1.0 - ratio * ratio)
        factor = load(table[2], m, lanes)
        for k in range(planes - 1, -1, -1):
            last = load(field, start + m + k * plane, lanes) + ratio * last
            store(field, start + m + k * plane, factor * last)

    return recur


_recur_16, _recur_8 = _recurring(16), _recurring(8)


@point
def _recur(field: Array, strip: int, layout: Array, table: Array, sums: Array, cold: bool) -> None:
    """`sums` are over one whole period, from below the block and from above it. A row's length is a multiple of 8."""
    start, count = layout[5] + strip * STRIP, _count(layout, strip)
    for m in range(0, count - 8, 16):
        _recur_16(field, start, m, layout, table, sums, cold)
    if count % 16:
        _recur_8(field, start, count - 8, layout, table, sums, cold)


@point
def _integrate(field: Array, start: int, step: int, planes: int, sign: int) -> None:
    """Replace periodic values by the running sum of their departures from the mean."""
    mean, running = 0.0, 0.0
    for k in range(planes):
        mean += field[at(start + k * step)] / planes
    for k in range(planes):
        running += field[at(start + k * step)] - mean
        field[at(start + k * step)] = sign * running


@kernel
def solve_mean(field: Array, start: int, step: int, planes: int) -> None:
    """The mean of each plane has λ = 0, and is summed up and back down instead."""
    _integrate(field, start, step, planes, 1)
    _integrate(field, start + (planes - 1) * step, -step, planes, -1)


@point
def solve(field: Array, first: int, last: int, layout: Array, tables: Array, scratch: Array) -> None:
    """Strips first to last − 1 of a whole periodic axis, in place. `tables` is shaped (strips, 3, STRIP)."""
    for strip in range(first, last):
        _sum(field, strip, layout, tables[strip, 0], scratch)
        _recur(field, strip, layout, tables[strip], scratch, False)
        if strip == 0 and tables[0, 0, 0] == 0:
            solve_mean(field, layout[5], layout[3], layout[0])


@point
def begin(field: Array, first: int, last: int, layout: Array, tables: Array, sums: Array) -> None:
    """For a part of a periodic axis. `sums` is shaped (strips, 2, STRIP)."""
    for strip in range(first, last):
        _sum(field, strip, layout, tables[strip, 0], sums[strip])


@point
def end(field: Array, first: int, last: int, layout: Array, tables: Array, sums: Array) -> None:
    for strip in range(first, last):
        _recur(field, strip, layout, tables[strip], sums[strip], True)
