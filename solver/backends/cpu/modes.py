"""Along one axis, the modes in which the Laplacian is diagonal, and the passes that lead to them and back.

A periodic, uniform axis takes Hartley's transform, which is real and its own inverse. A bounded, uniform one takes the
cosine transform, by way of Hartley's (after Makhoul 1980). A stretched one takes the Laplacian's eigenvectors.
"""

from typing import NamedTuple

import numpy as np
import scipy.fft

from solver.backends.cpu.passes import TILE
from solver.backends.laplacian import Eigenbasis, wave_eigenvalues
from solver.grid.grid import Grid
from surrogate_net.arrays import Array

_LONGEST_PLAIN, _RADICES = 13, (4, 5, 6, 3, 7, 8, 2)  # longer butterflies do not fit in the registers
_LONGEST_DENSE = 200  # past this, Bluestein's convolution is faster than a matrix


class Call(NamedTuple):
    """Of a function in `passes`."""

    kind: str
    number: int
    size: int
    repeats: int  # the pass's `count`
    weights: Array


Pass = list[Call]  # they share a source and a target


class Modes(NamedTuple):
    eigenvalues: Array  # of −∇², with 0 first
    gain: int  # what a round trip multiplies by
    forward: list[Pass]
    backward: list[Pass]

    @property
    def longest_line(self) -> int:
        """That any pass writes. A convolution's is longer than the axis."""
        pairs = (2 * call.repeats for calls in self.forward for call in calls if call.kind == "pairs")
        return max([len(self.eigenvalues), *pairs])


NONE = Modes(np.zeros(1), 1, [], [])


def _pairs(sources: tuple[Array, Array], targets: tuple[Array, Array], *matrix: Array | float) -> Pass:
    return [Call("pairs", 0, 0, len(sources[0]), np.column_stack(np.broadcast_arrays(*sources, *targets, *matrix)))]


def _moving(sources: Array, targets: Array) -> Pass:
    half = -(-len(sources) // 2)
    return _pairs((sources[:half], sources[-half:]), (targets[:half], targets[-half:]), 1, 0, 0, 1)


def _product(matrices: list[Array], lines: int) -> Pass:
    size = len(matrices[0])
    tiles = np.pad(matrices, [(0, 0), (0, -size % TILE), (0, 0)]).reshape(-1, TILE, size).swapaxes(1, 2)
    return [Call("product", int(len(matrices) < lines), size, lines, tiles)]


def _bluestein(length: int, lines: int) -> list[Pass]:
    """Hartley's transform of any length, by way of two of a longer one that has small factors (after Bluestein 1970).

    With the chirp c[n] = exp(−iπn²/length), Fourier's transform of x is c times the convolution of c x with c̄. As c̄ is
    even, that convolution is a product of Hartley's modes. Real and imaginary parts go as two interleaved lines.
    """
    padded = scipy.fft.next_fast_len(2 * length - 1, real=True)
    n = np.arange(padded)
    chirp = np.where(n < length, np.exp(-1j * np.pi / length * (n**2 % (2 * length))), 0)
    response = scipy.fft.fft(np.where(n < length, chirp, chirp[-n]).conj()) / padded
    chirp, response = chirp.repeat(lines), response.repeat(lines)
    places, count = np.arange(padded * lines), length * lines
    parts, given = (2 * places, 2 * places + 1), places % count
    real_minus_imaginary = (chirp.real - chirp.imag)[:count], -(chirp.real + chirp.imag)[:count]
    transform = _hartley(padded, 2 * lines)
    return [
        _pairs((given, given), parts, chirp.real, 0, chirp.imag, 0),
        *transform,
        _pairs(parts, parts, response.real, -response.imag, response.imag, response.real),
        *transform,
        _pairs((parts[0][:count], parts[1][:count]), (places[:count], places[:count]), *real_minus_imaginary * 2),
    ]


def _hartley(length: int, lines: int = 1) -> list[Pass]:
    """Of so many interleaved lines, in Stockham's order. What has no small factor left is a dense product, if short."""
    if length <= _LONGEST_PLAIN:
        return [[Call("plain", length, 1, lines, np.zeros(0))]]
    if not (radices := [p for p in _RADICES if length % p == 0]):
        if length > _LONGEST_DENSE:
            return _bluestein(length, lines)
        angles = 2 * np.pi / length * (np.outer(*[np.arange(length)] * 2) % length)
        return [_product([np.cos(angles) + np.sin(angles)], lines)]
    radix = min((p for p in radices if length // p <= _LONGEST_PLAIN), default=radices[0])
    size = length // radix
    twiddles = np.exp(2j * np.pi / length * np.outer(np.arange(size // 2 + 1), np.arange(radix))).view(float)
    calls = [Call("plain", radix, size, lines, np.zeros(0)), Call("twisted", radix, size, lines, twiddles)]
    return [*_hartley(size, lines * radix), calls]


def _cosine(length: int) -> tuple[list[Pass], list[Pass]]:
    cells, k = np.arange(length), np.arange(length // 2 + 1)
    order, angle = np.append(cells[::2], cells[1::2][::-1]), np.pi * np.where(k, k / (2 * length), 0.25) + np.pi / 4
    opposite = k, -k % length
    turn = _pairs(opposite, opposite, np.cos(angle), np.sin(angle), np.sin(angle), -np.cos(angle))
    hartley = _hartley(length)
    return [_moving(order, cells), *hartley, turn], [turn, *hartley, _moving(cells, order)]


def _by_eigenvectors(grid: Grid, axis: int) -> Modes:
    """A symmetric axis splits into its even and odd parts, which halves the work."""
    widths, cells = grid.widths(axis), np.arange(grid.cells[axis])
    if len(cells) % 2 or not np.allclose(widths, widths[::-1], rtol=1e-12, atol=0):
        basis = Eigenbasis.of(grid, axis)
        return Modes(basis.eigenvalues, 1, [_product([basis.forward], 1)], [_product([basis.backward], 1)])
    values, forward, backward = zip(*(Eigenbasis.of(grid, axis, parity) for parity in (1, -1)), strict=True)
    mirrored, parts = (cells[: len(cells) // 2], cells[::-1][: len(cells) // 2]), (cells[::2], cells[1::2])
    return Modes(
        np.column_stack(values).ravel(),
        2,
        [_pairs(mirrored, parts, 1, 1, 1, -1), _product(list(forward), 2)],
        [_product(list(backward), 2), _pairs(parts, mirrored, 1, 1, 1, -1)],
    )


def modes_along(grid: Grid, axis: int) -> Modes:
    length, bounded = grid.cells[axis], axis in grid.bounded
    if grid.is_flat(axis):
        return NONE
    if axis in grid.stretched:
        modes = _by_eigenvectors(grid, axis)
    else:
        values = wave_eigenvalues(np.arange(length), length * (1 + bounded), grid.spacing(axis))
        modes = Modes(values, length, *(_cosine(length) if bounded else [_hartley(length)] * 2))
    if len(modes.forward) == 1 and modes.forward[0][0].kind == "product":  # which cannot work in place
        copy = _moving(np.arange(length), np.arange(length))
        return modes._replace(forward=[copy, *modes.forward], backward=[copy, *modes.backward])
    return modes
