"""The region where a surrogate is trusted: a box, cut into cells that are trusted one by one."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np

from surrogate_net.arrays import Array
from surrogate_net.symbolic.expr import ZERO, Expr, call
from surrogate_net.symbolic.formula import Formula, input_variables

_LOOKUP_COST = 16  # reading the table takes one point at a time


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
        # A shade too large, so that rounding cannot carry a point on the upper face past the last cell.
        return (self.high - self.low) / self.trusted.shape * (1 + 1e-6)

    def expressions(self) -> tuple[Expr, list[Expr]]:
        """A point's index in `table`, and its inputs held within the box, where a surrogate is finite."""
        inputs, index, held = input_variables(len(self.low)), ZERO, []
        for x, low, high, cells, size in zip(
            inputs, self.low, self.high, self.trusted.shape, self.cell_size, strict=True
        ):
            held.append(call("min", call("max", low, x), high))  # in this order, NaN gives the lower limit
            if cells > 1:
                index = cells * index + call("floor", (held[-1] - low) * (1 / size))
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
