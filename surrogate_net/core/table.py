"""Formulas that read a table of numbers, and the plainest of them: multilinear interpolation on a regular grid."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np

from surrogate_net.arrays import Array, to_base64
from surrogate_net.core.guard import locate
from surrogate_net.symbolic.expr import Column, Expr, call
from surrogate_net.symbolic.formula import Formula, input_variables

MAX_INPUTS, MAX_OUTPUTS = 3, 8
MAX_CELLS = 40_000


def lookup(rows: Array, column: int, row: Expr) -> Expr:
    return call("lookup", Expr("column", value=Column(rows, column)), row)


class Contents(Protocol):
    """The numbers that a table is made from."""

    def table(self) -> Table: ...

    def shifted(self, offsets: Array) -> Contents: ...

    def record(self) -> dict[str, Any]: ...


@dataclass(frozen=True)
class Table(Formula):
    """Every lookup reads `rows`, or a view of all of it in rows of another width."""

    rows: Array = field(compare=False, repr=False)
    contents: Contents = field(compare=False, repr=False)

    @staticmethod
    def of(low: Array, high: Array, nodes: Array) -> Table:
        return Nodes(low, high, nodes).table()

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

    def table(self) -> Table:
        low, high, nodes = self
        # A cell's row holds the coefficients of its own polynomial, so that one read fetches them all.
        rows = nodes
        for axis in reversed(range(len(low))):
            rows = np.stack([np.delete(rows, -1, axis), np.diff(rows, axis=axis)], axis=len(low) + 1)
        cells, corners = rows.shape[: len(low)], 2 ** len(low)
        rows = rows.reshape(-1, nodes.shape[-1] * corners)
        rows = np.pad(rows, [(0, 0), (0, -rows.shape[1] % 4)])
        _, index, fractions = locate(low, high, cells, input_variables(len(low)))

        def interpolated(first: int, axis: int) -> Expr:
            if axis == len(low):
                return lookup(rows, first, index)
            above = first + (corners >> axis + 1)
            return interpolated(first, axis + 1) + fractions[axis] * interpolated(above, axis + 1)

        return Table(len(low), tuple(interpolated(n * corners, 0) for n in range(nodes.shape[-1])), rows, self)
