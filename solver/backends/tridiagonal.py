"""Tridiagonal solves across the planes, in place, as plain functions that CPUs and GPUs each compile.

A call takes neighbouring lines: many on a CPU, and one on a GPU. Each back end gives its own `prefetch`, and how many
planes `ahead` to ask. Without `abs` on the indices, LLVM tests all planes at once for overlap, and uses no vectors.

The periodic, uniform systems are φ[k−1] − (2 + λ) φ[k] + φ[k+1] = f[k], one for each Fourier mode. With r + 1/r = 2 + λ
and r < 1, the operator is −(1 − r S)(1 − r S⁻¹)/r, where S shifts by one plane. The factors are undone by two
recursions, y[k] = f[k] + r y[k−1] and z[k] = y[k] + r z[k+1]. Over planes 0 to n − 1, they start from

    y[−1] = Σ rʲ f[−1−j],    z[n] = (r y[n−1] + Σ rʲ f[n+j]) / (1 − r²),

where j runs from 0, around the period for ever. A first sweep gives each stretch of planes' share of those two sums, so
ranks need exchange only two planes, and only r is stored.
"""

from typing import Any

from surrogate_net.arrays import Array
from surrogate_net.codegen.runtime import at

Lines = tuple[int, int, int, int]  # the first one's index in a field, their number, and the planes' number and stride


def thomas(prefetch: Any, ahead: int, shares_pivots: bool) -> Any:
    def solve(field: Array, lines: Lines, bottom: int, factors: Array, pivots: Array, first: int, step: int) -> None:
        """`factors` has a row each for the links below, the links above and the source's factor.

        Plane k's inverse pivots begin at `first` + k · `step`: one for each line, or one that they share. The planes
        from `bottom` on are unknown. Where an end has a link, the plane beyond it holds a known value.
        """
        start, count, planes, plane = lines
        for k in range(bottom, planes):
            n, p, later = abs(start + k * plane), abs(first + k * step), min(ahead, planes - 1 - k)
            link, scale, shared = factors[k], factors[2 * planes + k], pivots[at(p)]
            for m in range(0, count, 8):
                prefetch(field, n + later * plane + m)
            prefetch(pivots, p + later * step)
            for m in range(count):
                below = link * field[at(n - plane + m)] if link else link
                field[at(n + m)] = (scale * field[at(n + m)] - below) * (shared if shares_pivots else pivots[at(p + m)])
        for k in range(planes - 1, bottom - 1, -1):
            n, p, later = abs(start + k * plane), abs(first + k * step), min(ahead, k)
            link, shared = factors[planes + k], pivots[at(p)]
            prefetch(field, n - later * plane)
            prefetch(pivots, p - later * step)
            for m in range(count if link else 0):
                field[at(n + m)] -= link * (shared if shares_pivots else pivots[at(p + m)]) * field[at(n + plane + m)]

    return solve


def cyclic_sums(prefetch: Any, ahead: int) -> Any:
    def add_up(field: Array, lines: Lines, r: Array, first: int, sums: Any) -> None:
        """Over the block's own planes: down from the last, and up from the first. The lines' r begin at `first`."""
        (start, count, planes, plane), down, up = lines, sums[0], sums[1]
        for m in range(count):
            down[m] = up[m] = 0
        for k in range(planes):
            rising, falling = abs(start + k * plane), abs(start + (planes - 1 - k) * plane)
            for m in range(0, count if 2 * (k + ahead) < planes else 0, 8):
                prefetch(field, rising + ahead * plane + m)
                prefetch(field, falling - ahead * plane + m)
            for m in range(count):
                ratio = r[at(first + m)]
                down[m], up[m] = field[at(rising + m)] + ratio * down[m], field[at(falling + m)] + ratio * up[m]

    return add_up


def cyclic_recursions(load: Any, store: Any, prefetch: Any, lanes: int, ahead: int) -> Any:
    def recur(field: Array, lines: Lines, m: int, tables: Array, first: int, step: int, sums: Any, cold: bool) -> None:
        """One vector from line m, which stays in registers. The `cyclic_coefficients` are `step` apart."""
        start, _, planes, plane = lines
        r, closing = load(tables, first + m, lanes), load(tables, first + step + m, lanes)
        last = closing * load(sums[0], m, lanes)
        for k in range(planes):
            n = start + m + k * plane
            for lane in range(0, lanes if cold else 0, 8):  # not yet in cache, so ask for the vector after next
                prefetch(field, n + 2 * lanes + lane)
            if ahead:
                prefetch(field, n + min(ahead, planes - 1 - k) * plane)
            last = load(field, n, lanes) + r * last
            store(field, n, last)
        last = (r * last + closing * load(sums[1], m, lanes)) / (1.0 - r * r)
        factor = load(tables, first + 2 * step + m, lanes)
        for k in range(planes - 1, -1, -1):
            n = start + m + k * plane
            if ahead:
                prefetch(field, n - min(ahead, k) * plane)
            last = load(field, n, lanes) + r * last
            store(field, n, factor * last)

    return recur


def solve_mean(field: Array, start: int, planes: int, plane: int) -> None:
    """The mean of each plane has λ = 0. Its departures from their own mean are summed up and back down instead."""
    for sign in (1, -1):
        mean, running = 0.0, 0.0
        for k in range(planes):
            mean += field[at(start + sign * k * plane)] / planes
        for k in range(planes):
            running += field[at(start + sign * k * plane)] - mean
            field[at(start + sign * k * plane)] = sign * running
        start += (planes - 1) * plane
