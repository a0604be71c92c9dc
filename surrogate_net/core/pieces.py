"""Piecewise polynomials: a mixture of local models, in which a point finds its own by reading a few rows.

A box is cut into a grid of blocks. At each further level, every block is cut into its own number of blocks along each
input. Each of the last blocks is cut into parallel slabs at its own angle, and each slab is a piece. Pieces are fitted
one by one, so the result jumps by about its own error. A block that is cut into none is left to the exact network.
"""

import math
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from surrogate_net.arrays import Array, to_base64
from surrogate_net.core.table import READ, LastRow, Table, lookup
from surrogate_net.symbolic.expr import ONE, ZERO, Expr, Powers, as_expr, call, nested, total
from surrogate_net.symbolic.formula import input_variables

MAX_INPUTS, MAX_TERMS, MAX_POWER, MAX_LEVELS = 6, 400, 3, 6
MAX_NUMBERS, MAX_BLOCKS = 1_000_000, 400_000  # coefficients, and blocks of all levels
MAX_CUTS = 255  # blocks along an input, or slabs in a block
_MANY_OUTPUTS = 5  # from this many on, one point's outputs are worth a vector of their own
_CACHED, _MISS_COST = 100_000, 80  # the numbers that a core's own cache holds, and multiply-adds for a row beyond them

Read = Callable[[int], Expr]  # a column of one row


def padded(width: int) -> int:
    return width + -width % READ


def level_cost(inputs: int) -> float:
    return 10 * inputs + 5


def least_cost(inputs: int, levels: int, terms: int, outputs: int) -> float:
    """About what a table costs with no misses, if it reads so many rows before the piece's own."""
    return (
        5 * inputs
        + levels * level_cost(inputs)
        + 7 * terms * (outputs if outputs < _MANY_OUTPUTS else -(-outputs // 8))
    )


def _miss_cost(counts: Sequence[Array], width: int) -> float:
    """For the pieces' rows, if each block shares its reads evenly among its parts."""
    shares = np.ones(len(counts[0]))
    for count in counts:
        shares = np.repeat(shares / np.maximum(count, 1), count)
    missed = np.sort(shares)[::-1][_CACHED // padded(width) :].sum() / max(shares.sum(), 1e-300)
    return _MISS_COST * math.ceil(width / 16) * float(missed)


def slab_planes(normals: Array, slabs: Array) -> tuple[Array, Array]:
    """(w, b) of each block, such that floor(w · u + b) is the slab at u. It stays in range all over the unit cube."""
    w = normals * ((slabs - 0.125) / np.maximum(np.abs(normals).sum(axis=1), 1e-30) * (slabs > 1))[:, None]
    # In sixteenths, b can share a float32 with the number of the block's first piece.
    return w.astype(np.float32).astype(np.float64), np.rint(8 * (slabs - w.sum(axis=1))) / 16


def cut_boxes(corners: Array, sizes: Array, splits: Array) -> tuple[Array, Array, Array]:
    """The box that each part comes from, its lowest corner and its size. A box whose splits are 0 has no parts."""
    counts = splits.prod(axis=1)
    owners = np.repeat(np.arange(len(splits)), counts)
    number, places = np.arange(len(owners)) - (np.cumsum(counts) - counts)[owners], splits[owners]
    sizes = sizes[owners] / places
    for axis in reversed(range(splits.shape[1])):
        number, places[:, axis] = np.divmod(number, places[:, axis])
    return owners, corners[owners] + places * sizes, sizes


class Pieces(NamedTuple):
    """The parts of the grid, and of each block, are in C order. Coordinates u run from 0 to 1 across a last block."""

    low: Array
    high: Array
    cells: tuple[int, ...]  # of the grid
    splits: Sequence[Array]  # for each level and each block, its parts along each input
    slabs: Array  # for each last block, how many it has
    normals: Array  # for each last block, the direction across them, in u
    terms: Sequence[Powers]  # monomials in u, of which the first is 1
    coefficients: Array  # (pieces, terms, outputs)

    def shifted(self, offsets: Array) -> Pieces:
        return self._replace(low=self.low - offsets, high=self.high - offsets)

    def blocks(self) -> tuple[Array, Array]:
        """The lowest corner and the size of each last block."""
        corners, sizes = self.low[None], (self.high - self.low)[None]
        for splits in (np.array([self.cells]), *self.splits):
            _, corners, sizes = cut_boxes(corners, sizes, splits)
        return corners, sizes

    def record(self) -> dict[str, Any]:
        box = {"low": self.low.tolist(), "high": self.high.tolist(), "terms": self.terms}
        kinds = {"slabs": "u1", "normals": "<f4", "coefficients": "<f4"}
        arrays = {key: to_base64(getattr(self, key).astype(kind)) for key, kind in kinds.items()}
        splits = [to_base64(level.astype("u1")) for level in self.splits]
        return {"cells": self.cells, "pieces": box | {"splits": splits} | arrays}

    def table(self) -> Table:
        """If there are gaps, each level but the grid starts with a row of zeros, which leads to the next such row."""
        counts = [*(level.prod(axis=1) for level in self.splits), self.slabs]
        has_gaps, has_slabs = not all(count.all() for count in counts), bool(np.any(self.slabs != 1))
        *firsts, first_piece = ((np.cumsum(count) - count + has_gaps) * (count > 0) for count in counts)
        w, b = slab_planes(self.normals, self.slabs)
        levels = [np.column_stack(pair) for pair in zip(self.splits, firsts, strict=True)]
        levels += [np.column_stack([w, b + first_piece])] * has_slabs
        _, terms, outputs = self.coefficients.shape
        levels.append(self.coefficients.reshape(-1, terms * outputs))
        rows, readers = _packed([levels[0], *(np.pad(level, [(int(has_gaps), 0), (0, 0)]) for level in levels[1:])])

        row, u = self._cell()
        for level, reader in zip(self.splits, readers, strict=False):
            row, u = _block(reader(row), u, np.flatnonzero(np.any(level > 1, axis=0)).tolist())
        if has_slabs:
            row = _slab(readers[-2](row), u)
        read, last = readers[-1](row), None
        if outputs >= _MANY_OUTPUTS and not read(0).is_constant:
            factors = tuple(math.prod(map(pow, u, powers, strict=True), start=ONE) for powers in self.terms)
            last = LastRow(read(0).args[1], padded(terms * outputs), factors)
        columns = np.arange(terms * outputs).reshape(terms, outputs).T.tolist()
        polynomials = (dict[Powers, Any](zip(self.terms, map(read, own), strict=True)) for own in columns)
        in_gap = call("select", call("less", row, 0.5), ONE, ZERO) if has_gaps else ZERO
        expressions = tuple(nested(polynomial, u) for polynomial in polynomials)
        return Table(len(u), expressions, rows, self, in_gap, last, _miss_cost(counts, terms * outputs))

    def _cell(self) -> tuple[Expr, list[Expr]]:
        """The clip comes last, so that no rounding and no input, NaN included, can lead past the table."""
        cell, fractions = ZERO, []
        for x, low, high, n in zip(input_variables(len(self.low)), self.low, self.high, self.cells, strict=True):
            gain = n / max(high - low, 1e-30)
            position = call("min_or_first", call("max_or_first", 0, gain * x - gain * low), n * (1 - 1e-6))
            whole = call("floor", position) if n > 1 else ZERO
            cell = n * cell + whole
            fractions.append(position - whole)
        return cell, fractions


def _block(read: Read, fractions: list[Expr], axes: list[int]) -> tuple[Expr, list[Expr]]:
    block, u = ZERO, fractions.copy()
    for axis in axes:
        position = fractions[axis] * read(axis)  # a fraction below 1 never rounds up to the count
        block = block * read(axis) + call("floor", position)
        u[axis] = position - call("floor", position)
    return block + read(len(u)), u


def _slab(read: Read, u: list[Expr]) -> Expr:
    """The offset's whole part is added last, so that it rounds nothing away. Exported `floor` takes no negative."""
    whole = call("floor", read(len(u))) - MAX_CUTS
    return whole + call("floor", total([read(len(u)) - whole, *(x * read(axis) for axis, x in enumerate(u))]))


def _packed(parts: Sequence[Array]) -> tuple[Array, list[Callable[[Expr], Read]]]:
    """Tables of several widths in one array, and for each a function from a row's number to the reading of that row."""
    widths = [padded(part.shape[1]) for part in parts]
    unit = math.lcm(16, *widths)
    sizes = np.array([-(-len(part) * width // unit) * unit for part, width in zip(parts, widths, strict=True)])
    numbers, readers = np.zeros(sizes.sum() + unit), []  # a vector may reach past the last row

    def reader(rows: Array, start: int, row: Expr) -> Read:
        if row.is_constant:
            return lambda column: as_expr(rows[start + int(row.value), column])
        return cache(partial(lookup, rows, row=row + start))

    for part, width, start in zip(parts, widths, ((np.cumsum(sizes) - sizes) // widths).tolist(), strict=True):
        rows = numbers.reshape(-1, width)
        rows[start : start + len(part), : part.shape[1]] = part
        readers.append(partial(reader, rows, start))
    return rows, list(readers)
