"""The region where a surrogate is trusted: a box, cut into cells that are trusted one by one."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np

from surrogate_net.arrays import Array
from surrogate_net.symbolic.expr import ZERO, Expr, call
from surrogate_net.symbolic.formula import Formula, input_variables

_LOOKUP_COST = 16  # reading the table takes one point at a time


def _cell_size(low: Array, high: Array, cells: Sequence[int]) -> Array:
    # A shade too large, so that rounding cannot carry a point on the upper face past the last cell.
    return (high - low) / cells * (1 + 1e-6)


def locate(low: Array, high: Array, cells: Sequence[int]) -> tuple[list[Expr], Expr, list[Expr]]:
    """The inputs held within a box, the number of their cell in C order, and their places in it from 0 to 1."""
    held, index, fractions = [], ZERO, []
    for axis, (x, size) in enumerate(zip(input_variables(len(low)), _cell_size(low, high, cells), strict=True)):
        held.append(call("min", call("max", low[axis], x), high[axis]))  # in this order, NaN gives the lower limit
        position = (held[-1] - low[axis]) * (1 / size) if size > 1e-35 else ZERO
        cell = call("floor", position) if cells[axis] > 1 else ZERO
        index = cells[axis] * index + cell
        fractions.append(position - cell)
    return held, index, fractions


@dataclass(frozen=True, eq=False)
class Guard:
    """`low` and `high` are float32 numbers, so that the box is the same in either precision.

    `trusted` holds a flag for each cell, and has one axis for each input.
    """

    low: Array
    high: Array
    trusted: Array

    @property
    def has_cells(self) -> bool:
        return self.trusted.size > 1 or not self.trusted.all()

    @property
    def table(self) -> Array:
        """1 for each untrusted cell, in C order, and a last 1 for all that lies outside the box."""
        return np.append(~self.trusted.ravel(), True).astype(np.uint8)

    @property
    def cell_size(self) -> Array:
        return _cell_size(self.low, self.high, self.trusted.shape)

    def expressions(self) -> tuple[Expr, list[Expr]]:
        """A point's index in `table`, and its inputs held within the box, where a surrogate is finite."""
        held, index, _ = locate(self.low, self.high, self.trusted.shape)
        inputs = input_variables(len(held))
        inside = reduce(lambda a, b: call("both", a, b), map(call, ["equal"] * len(held), held, inputs))
        return call("select", inside, index, self.trusted.size), held

    @cached_property
    def _index(self) -> Formula:
        return Formula(len(self.low), (self.expressions()[0],))

    @property
    def cost(self) -> float:
        return self._index.cost + _LOOKUP_COST * self.has_cells

    def cell_of(self, x: Array) -> Array:
        """Each row's index in `table`."""
        return self._index.predict(x)[:, 0].astype(np.intp)

    def trusts(self, x: Array) -> Array:
        return self.table[self.cell_of(x)] == 0

    def __str__(self) -> str:
        if not self.has_cells:
            return "the samples' box"
        return f"{self.trusted.sum():,} of {math.prod(self.trusted.shape):,} cells of the samples' box"
