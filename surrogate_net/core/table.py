"""Formulas that read a table of numbers, and the plainest of them: multilinear interpolation on a regular grid."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from surrogate_net.arrays import Array, to_base64
from surrogate_net.core.guard import Guard, locate
from surrogate_net.symbolic.evaluate import cost
from surrogate_net.symbolic.expr import ZERO, Column, Expr, call
from surrogate_net.symbolic.formula import Formula, input_variables

MAX_INPUTS, MAX_OUTPUTS = 3, 8
MAX_CELLS = 40_000
READ = 4  # numbers that compiled code reads at once, and so the least width of a row
_VECTOR_COST = 8  # of a multiply-add on up to eight outputs of one point, in a formula's multiply-adds


def lookup(rows: Array, column: int, row: Expr) -> Expr:
    return call("lookup", Expr("column", value=Column(rows, column)), row)


class Contents(Protocol):
    """The numbers that a table is made from."""

    def table(self) -> Table: ...

    def shifted(self, offsets: Array) -> Contents: ...

    def record(self) -> dict[str, Any]: ...


class LastRow(NamedTuple):
    """Another way to the m outputs: Σ factors[t] · rows[width · number + m · t :][:m], in which factors[0] is 1."""

    number: Expr
    width: int
    factors: tuple[Expr, ...]


@dataclass(frozen=True, eq=False)
class _GuardWithGaps(Guard):
    in_gap: Expr = ZERO

    @property
    def is_box(self) -> bool:
        return False

    def _located(self) -> tuple[Expr, list[tuple[Expr, Expr]]]:
        cell, pairs = super()._located()
        return cell, [*pairs, (self.in_gap, ZERO)]

    @property
    def cost(self) -> float:
        """The table pays for finding its own gaps."""
        return Guard.of(self).cost

    def __str__(self) -> str:
        return f"{super().__str__()}, less the gaps between the pieces"


@dataclass(frozen=True)
class Table(Formula):
    """Every lookup reads `rows`, or a view of all of it in rows of another width.

    `in_gap` is 1 at the points that the table leaves to the exact network, and 0 elsewhere.
    """

    rows: Array = field(compare=False, repr=False)
    contents: Contents = field(compare=False, repr=False)
    in_gap: Expr = field(default=ZERO, repr=False)
    last_row: LastRow | None = field(default=None, compare=False, repr=False)
    miss_cost: float = field(default=0.0, compare=False, repr=False)  # of the reads that miss the cache

    @staticmethod
    def of(low: Array, high: Array, nodes: Array) -> Table:
        return Nodes(low, high, nodes).table()

    @cached_property
    def cost(self) -> float:
        if (last := self.last_row) is None:
            return cost([*self.expressions, self.in_gap]) + self.miss_cost
        vectors = (len(last.factors) + 1) * -(-len(self.expressions) // 8)
        return cost([last.number, *last.factors, self.in_gap]) + _VECTOR_COST * vectors + self.miss_cost

    def in_range(self, x: Array) -> Array:
        """For each row, whether it is in no gap."""
        return Formula(self.inputs, (self.in_gap,)).predict(x)[:, 0] == 0

    def narrowed(self, guard: Guard) -> Guard:
        """The guard that also turns away the points in the gaps."""
        return guard if self.in_gap is ZERO else _GuardWithGaps.of(guard, in_gap=self.in_gap)

    def shifted(self, offsets: Array) -> Table:
        return self.contents.shifted(offsets).table()

    def record(self) -> dict[str, Any]:
        """What a surrogate's file holds of it."""
        return self.contents.record()


class Nodes(NamedTuple):
    """`nodes` has an axis for each input, from its low limit to its high one, and a last axis for the outputs.

    The result is continuous, and never leaves the range of the nodes' values.
    """

    low: Array
    high: Array
    nodes: Array

    def shifted(self, offsets: Array) -> Nodes:
        return Nodes(self.low - offsets, self.high - offsets, self.nodes)

    def record(self) -> dict[str, Any]:
        return {"cells": [n - 1 for n in self.nodes.shape[:-1]], "nodes": to_base64(self.nodes.astype("<f4"))}

    def coefficients(self) -> Array:
        """Of each cell's own polynomial, shaped (cells, terms, outputs). The terms' powers count up in binary."""
        rows, inputs = self.nodes, len(self.low)
        for axis in reversed(range(inputs)):
            rows = np.stack([np.delete(rows, -1, axis), np.diff(rows, axis=axis)], axis=inputs)
        return rows.reshape(-1, 2**inputs, self.nodes.shape[-1])

    def table(self) -> Table:
        low, high, nodes = self
        cells, corners = [count - 1 for count in nodes.shape[:-1]], 2 ** len(low)
        # A cell's row holds all its coefficients, so that one read fetches them.
        rows = self.coefficients().swapaxes(1, 2).reshape(-1, nodes.shape[-1] * corners)
        rows = np.pad(rows, [(0, 0), (0, -rows.shape[1] % READ)])
        _, index, fractions = locate(low, high, cells, input_variables(len(low)))

        def interpolated(first: int, axis: int) -> Expr:
            if axis == len(low):
                return lookup(rows, first, index)
            above = first + (corners >> axis + 1)
            return interpolated(first, axis + 1) + fractions[axis] * interpolated(above, axis + 1)

        return Table(len(low), tuple(interpolated(n * corners, 0) for n in range(nodes.shape[-1])), rows, self)
