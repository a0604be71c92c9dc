"""A table of values on a regular grid over a box, read by multilinear interpolation."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from surrogate_net.arrays import Array, to_base64
from surrogate_net.core.guard import locate
from surrogate_net.symbolic.expr import Column, Expr, call
from surrogate_net.symbolic.formula import Formula, input_variables

MAX_INPUTS, MAX_OUTPUTS = 3, 8
MAX_CELLS = 40_000


@dataclass(frozen=True)
class Table(Formula):
    """`nodes` has an axis for each input, from its low limit to its high one, and a last axis for the outputs.

    The result is continuous, and never leaves the range of the nodes' values.
    """

    nodes: Array = field(compare=False, repr=False)
    rows: Array = field(compare=False, repr=False)

    def moved_to(self, low: Array, high: Array) -> Table:
        """The same table over another box."""
        return Table.of(low, high, self.nodes)

    def record(self) -> dict[str, Any]:
        """What a surrogate's file holds of it."""
        return {"cells": [n - 1 for n in self.nodes.shape[:-1]], "nodes": to_base64(self.nodes.astype("<f4"))}

    @classmethod
    def of(cls, low: Array, high: Array, nodes: Array) -> Table:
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
                return call("lookup", Expr("column", value=Column(rows, first)), index)
            above = first + (corners >> axis + 1)
            return interpolated(first, axis + 1) + fractions[axis] * interpolated(above, axis + 1)

        return cls(len(low), tuple(interpolated(n * corners, 0) for n in range(nodes.shape[-1])), nodes, rows)
