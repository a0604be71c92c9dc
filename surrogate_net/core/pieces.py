"""Piecewise polynomials: a mixture of local models, in which a point finds its own model by reading at most two rows.

A box is cut into cells, each cell into its own number of blocks along each input, and each block into parallel slabs
at its own angle. Each slab is a piece. Pieces are fitted one by one, so the result jumps by about its own error.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from surrogate_net.arrays import Array, to_base64
from surrogate_net.core.table import Table, lookup
from surrogate_net.symbolic.evaluate import cost
from surrogate_net.symbolic.expr import ZERO, Expr, Powers, as_expr, call, nested, total
from surrogate_net.symbolic.formula import input_variables

MAX_INPUTS, MAX_TERMS, MAX_POWER = 6, 400, 3
MAX_NUMBERS, MAX_CUTS = 1_000_000, 255  # coefficients in all; and blocks along an input, or slabs in a block
_READ = 4  # numbers that compiled code reads at once
# For each cache, the numbers that it holds, and the price in multiply-adds of a line of 16 that it does not.
_CACHES = ((6_000, 15), (150_000, 90))

Read = Callable[[int], Expr]  # a column of one row


def padded(width: int) -> int:
    return width + -width % _READ


def _missing_cost(shares: Array, width: int) -> float:
    """What the caches' misses add to reading a row, if each row has this share of the reads."""
    shares, width = np.sort(shares)[::-1] / shares.sum(), padded(width)
    return max(width / 16, 0.75) * sum(price * float(shares[held // width :].sum()) for held, price in _CACHES)


def _firsts(counts: Array) -> Array:
    return np.cumsum(counts) - counts


def slab_planes(normals: Array, slabs: Array) -> tuple[Array, Array]:
    """(w, b) of each block, such that floor(w · u + b) is the slab at u. It stays in range all over the unit cube."""
    w = normals * ((slabs - 0.125) / np.maximum(np.abs(normals).sum(axis=1), 1e-30) * (slabs > 1))[:, None]
    # In sixteenths, b can share a float32 with the number of the block's first piece.
    return w.astype(np.float32).astype(np.float64), np.rint(8 * (slabs - w.sum(axis=1))) / 16


@dataclass(frozen=True)
class _Piecewise(Table):
    missing_cost: float

    @cached_property
    def cost(self) -> float:
        return cost(self.expressions) + self.missing_cost


class Pieces(NamedTuple):
    """Cells, and the blocks of each, are in C order. A point's coordinates u run from 0 to 1 across its block."""

    low: Array
    high: Array
    cells: tuple[int, ...]
    splits: Array  # for each cell, its blocks along each input
    slabs: Array  # for each block, how many it has
    normals: Array  # for each block, the direction across them, in u
    terms: Sequence[Powers]  # monomials in u
    coefficients: Array  # (pieces, terms, outputs)

    def shifted(self, offsets: Array) -> Pieces:
        return self._replace(low=self.low - offsets, high=self.high - offsets)

    def record(self) -> dict[str, Any]:
        box = {"low": self.low.tolist(), "high": self.high.tolist(), "terms": self.terms}
        kinds = {"splits": "u1", "slabs": "u1", "normals": "<f4", "coefficients": "<f4"}
        arrays = {key: to_base64(getattr(self, key).astype(kind)) for key, kind in kinds.items()}
        return {"cells": self.cells, "pieces": box | arrays}

    def table(self) -> Table:
        blocks, (w, b) = self.splits.prod(axis=1), slab_planes(self.normals, self.slabs)
        has_blocks, has_slabs = blocks.max() > 1, self.slabs.max() > 1
        shares = np.repeat(1 / blocks, blocks)
        levels = [(np.column_stack([self.splits, _firsts(blocks)]), np.ones(len(blocks)))] if has_blocks else []
        levels += [(np.column_stack([w, b + _firsts(self.slabs)]), shares)] if has_slabs else []
        levels.append(
            (self.coefficients.reshape(len(self.coefficients), -1), np.repeat(shares / self.slabs, self.slabs))
        )
        rows, readers = _packed([part for part, _ in levels])

        row, u = self._cell()
        if has_blocks:
            row, u = self._block(readers[0](row), u)
        if has_slabs:
            row = self._slab(readers[-2](row), u)
        read, columns = readers[-1](row), np.arange(self.coefficients[0].size).reshape(len(self.terms), -1)
        outputs = tuple(nested(dict(zip(self.terms, map(read, own), strict=True)), u) for own in columns.T.tolist())  # type: ignore[arg-type]
        missing = sum(_missing_cost(shares, part.shape[1]) for part, shares in levels)
        return _Piecewise(len(u), outputs, rows, self, missing)

    def _cell(self) -> tuple[Expr, list[Expr]]:
        """The clip comes last, so that no rounding and no input, NaN included, can lead past the table."""
        cell, fractions = ZERO, []
        for x, low, high, n in zip(input_variables(len(self.low)), self.low, self.high, self.cells, strict=True):
            gain = n / (high - low) if high - low > 1e-30 else 0
            position = call("min_or_first", call("max_or_first", 0, gain * x - gain * low), n * (1 - 1e-6))
            whole = call("floor", position) if n > 1 else ZERO
            cell = n * cell + whole
            fractions.append(position - whole)
        return cell, fractions

    def _block(self, read: Read, fractions: list[Expr]) -> tuple[Expr, list[Expr]]:
        block, u = ZERO, fractions.copy()
        for axis in np.flatnonzero(self.splits.max(axis=0) > 1).tolist():
            position = fractions[axis] * read(axis)  # a fraction below 1 never rounds up to the count
            block = block * read(axis) + call("floor", position)
            u[axis] = position - call("floor", position)
        return block + read(len(u)), u

    def _slab(self, read: Read, u: list[Expr]) -> Expr:
        """The offset's whole part is added last, so that it rounds nothing away. Exported `floor` takes no negative."""
        whole = call("floor", read(len(u))) - MAX_CUTS
        return whole + call("floor", total([read(len(u)) - whole, *(x * read(axis) for axis, x in enumerate(u))]))


def _packed(parts: Sequence[Array]) -> tuple[Array, list[Callable[[Expr], Read]]]:
    """Tables of several widths in one array, and for each a function from a row's number to the reading of that row."""
    widths = [padded(part.shape[1]) for part in parts]
    unit = math.lcm(16, *widths)
    sizes = np.array([-(-len(part) * width // unit) * unit for part, width in zip(parts, widths, strict=True)])
    numbers, readers = np.zeros(sizes.sum()), []

    def reader(rows: Array, start: int, row: Expr) -> Read:
        if row.is_constant:
            return lambda column: as_expr(rows[start + int(row.value), column])
        return cache(partial(lookup, rows, row=row + start))

    for part, width, start in zip(parts, widths, (_firsts(sizes) // widths).tolist(), strict=True):
        rows = numbers.reshape(-1, width)
        rows[start : start + len(part), : part.shape[1]] = part
        readers.append(partial(reader, rows, start))
    return rows, list(readers)
