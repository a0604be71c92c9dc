"""The region where a surrogate is trusted: a box, cut into cells that are trusted one by one or by an ellipsoid."""

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import product
from typing import Any, Self

import numpy as np

from surrogate_net.arrays import Array
from surrogate_net.core.builder import GraphBuilder
from surrogate_net.core.graph import Graph
from surrogate_net.core.offsets import offsets_of_ranges
from surrogate_net.symbolic.expr import ONE, ZERO, Expr, Operand, call, clip, total
from surrogate_net.symbolic.formula import Formula, input_variables

_FEW_INPUTS = 8  # with more, a guard without cells loops over the inputs
_LOOKUP_COST = 12  # reading the table takes one point at a time


def cell_size(low: Array, high: Array, cells: Sequence[int]) -> Array:
    # A shade too large, so that rounding cannot carry a point on the upper face past the last cell.
    return (high - low) / cells * (1 + 1e-6)


def _products(matrix: Array, values: Sequence[Operand]) -> list[Expr]:
    return [total(map(operator.mul, row, values, strict=True)) for row in matrix.tolist()]


def locate(low: Array, high: Array, cells: Sequence[int], point: Sequence[Expr]) -> tuple[list[Expr], Expr, list[Expr]]:
    """The point clipped to a box, the number of its cell in C order, and its place in that from 0 to 1."""
    clipped, index, fractions = [], ZERO, []
    for axis, (x, size) in enumerate(zip(point, cell_size(low, high, cells), strict=True)):
        clipped.append(
            call("min_or_first", call("max_or_first", low[axis], x), high[axis])
        )  # NaN gives the lower limit
        position = (clipped[-1] - low[axis]) * (1 / size) if size > 1e-35 else ZERO
        cell = call("floor", position) if cells[axis] > 1 else ZERO
        index = cells[axis] * index + cell
        fractions.append(position - cell)
    return clipped, index, fractions


@dataclass(frozen=True, eq=False)
class Guard:
    """`low` and `high` are float32 numbers, so that the box is the same in either precision.

    `trusted` holds a flag for each cell, and has one axis for each input, or a single flag if the box is not cut.
    With `ellipsoid` = [A b], a point must also have |A x + b| < 1.

    The box may hold other coordinates than the inputs. With a `shear`, which is unit triangular, they are shear · x,
    and lie along a correlated cloud. Each row (p, q, gain) of `cores` then adds gain · clip(u, p, q) to its
    coordinate u, which makes the cells finer where a heavy-tailed cloud is dense.
    """

    low: Array
    high: Array
    trusted: Array
    ellipsoid: Array | None = None
    shear: Array | None = None
    cores: Array | None = None

    @classmethod
    def of(cls, guard: Guard, **more: Any) -> Self:
        return cls(**{each.name: getattr(guard, each.name) for each in fields(Guard)}, **more)

    @property
    def has_cells(self) -> bool:
        return self.trusted.size > 1 or not self.trusted.all()

    @property
    def is_box(self) -> bool:
        return not self.has_cells and self.ellipsoid is None and self.shear is None and self.cores is None

    @property
    def cells(self) -> tuple[int, ...]:
        """How many there are along each coordinate."""
        return self.trusted.shape if self.trusted.size > 1 else (1,) * len(self.low)

    @property
    def merged(self) -> Guard:
        """With a single flag, if all the cells have the same."""
        is_even = self.trusted.all() or not self.trusted.any()
        return replace(self, trusted=np.full((1,) * self.trusted.ndim, self.trusted.all())) if is_even else self

    @property
    def table(self) -> Array:
        """1 for each untrusted cell, in C order, and a last 1 for all that lies outside the box."""
        return np.append(~self.trusted.ravel(), True).astype(np.uint8)

    @property
    def cell_size(self) -> Array:
        return cell_size(self.low, self.high, self.cells)

    @cached_property
    def _coordinates(self) -> Formula:
        point = input_variables(len(self.low))
        point = point if self.shear is None else _products(self.shear, point)
        if self.cores is not None:
            point = [u + gain * clip(u, p, q) for u, (p, q, gain) in zip(point, self.cores.tolist(), strict=True)]
        return Formula(len(point), tuple(point))

    def coordinates(self, x: Array) -> Array:
        return self._coordinates.predict(x)

    def inputs_at(self, coordinates: Array) -> Array:
        if self.cores is not None:
            p, q, gain = self.cores.T
            coordinates = coordinates - gain * np.clip(coordinates / (1 + gain), p, q)
        return coordinates if self.shear is None else coordinates @ np.linalg.inv(self.shear).T

    def _located(self) -> tuple[Expr, list[tuple[Expr, Expr]]]:
        """A point's cell, and pairs that are equal if it lies within the box and the ellipsoid."""
        point = self._coordinates.expressions
        clipped, cell, _ = locate(self.low, self.high, self.cells, point)
        pairs = list(zip(clipped, point, strict=True))
        if self.ellipsoid is not None:
            radius = total(row * row for row in _products(self.ellipsoid, [*clipped, 1.0]))
            pairs.append((call("max", radius - 1, 0), ZERO))
        return cell, pairs

    def expressions(self) -> tuple[Expr, Expr]:
        """A point's cell, and how far it lies outside the box or the ellipsoid. That is 0 within, and NaN for NaN."""
        cell, pairs = self._located()
        return cell, total(abs(a - b) for a, b in pairs)

    def input_limits(self) -> tuple[Array, Array]:
        """Limits that no trusted point passes."""
        low, high = self.low, self.high
        if self.shear is not None or self.cores is not None:
            corners = self.inputs_at(np.array(list(product(*zip(low, high, strict=True)))))
            plain = [u.op == "variable" for u in self._coordinates.expressions]
            low, high = np.where(plain, low, corners.min(axis=0)), np.where(plain, high, corners.max(axis=0))
        return low, high

    def clipped_inputs(self) -> list[Expr]:
        """The inputs, clipped to the trusted region's bounding box, within which a surrogate is finite."""
        return locate(*self.input_limits(), [1] * len(self.low), input_variables(len(self.low)))[0]

    @cached_property
    def input_offsets(self) -> Array:
        return offsets_of_ranges(*self.input_limits())

    def shifted(self, offsets: Array) -> Guard:
        """The same region, for x − offsets."""
        shift, cores, ellipsoid = offsets if self.shear is None else self.shear @ offsets, self.cores, self.ellipsoid
        if cores is not None:
            cores, shift = cores - np.outer(shift, [1, 1, 0]), shift * (1 + cores[:, 2])
        if ellipsoid is not None:
            ellipsoid = np.column_stack([ellipsoid[:, :-1], ellipsoid @ np.append(shift, 1)])
        return replace(self, low=self.low - shift, high=self.high - shift, cores=cores, ellipsoid=ellipsoid)

    @cached_property
    def index(self) -> Formula:
        """A point's place in `table`."""
        place, pairs = self._located()
        for a, b in pairs:
            place = call("select", call("equal", a, b), place, self.trusted.size)
        return Formula(len(self.low), (place,))

    @property
    def _is_wide(self) -> bool:
        is_plain = self.trusted.size == 1 and self.shear is None and self.cores is None
        return is_plain and len(self.low) > _FEW_INPUTS

    @cached_property
    def graph(self) -> Graph:
        """The same as `index`, in code whose length does not grow with the number of inputs."""
        builder = GraphBuilder(len(self.low))
        if not self._is_wide:
            return builder.graph(builder.apply(self.index.expressions[0], list(builder.inputs)))
        # The terms sum to less than 1 at a trusted point. An input outside the box, or NaN, gives a term of 2.
        x, low, high, gain, offset = input_variables(5)
        in_box = call("equal", call("min_or_first", call("max_or_first", low, x), high), x)
        rows = np.zeros((len(self.low), len(self.low) + 1)) if self.ellipsoid is None else self.ellipsoid
        diagonal = np.diag(rows)
        is_diagonal = np.array_equal(rows[:, :-1], np.diag(diagonal))
        term = call("select", in_box, (gain * x + offset) ** 2 if is_diagonal else ZERO, 2)
        terms = builder.apply(term, [builder.inputs], [self.low, self.high, diagonal, rows[:, -1]])
        if not is_diagonal:
            terms = np.append(terms, builder.dense(builder.inputs, rows[:, :-1], rows[:, -1], "s*s"))
        cell = call("select", call("less", x, ONE), ZERO, ONE)
        return builder.graph(builder.apply(cell, [builder.dense(terms, np.ones((1, len(terms))))]))

    @property
    def cost(self) -> float:
        return (self.graph if self._is_wide else self.index).cost + _LOOKUP_COST * self.has_cells

    def cell_of(self, x: Array) -> Array:
        """Each row's index in `table`."""
        return (self.graph if self._is_wide else self.index).predict(x)[:, 0].astype(np.intp)

    def trusts(self, x: Array) -> Array:
        return self.table[self.cell_of(x)] == 0

    def __str__(self) -> str:
        if not self.has_cells:
            return "the samples' box" if self.ellipsoid is None else "an ellipsoid within the samples' box"
        return f"{self.trusted.sum():,} of {math.prod(self.trusted.shape):,} cells of the samples' box"
