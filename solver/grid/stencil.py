"""The language of point functions: expressions in the fields around one cell.

Each stencil and closure is written once in it. A back end compiles them into loops, and `Stencils.evaluate`
computes the same expressions with NumPy, for set-up, audits and training.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from solver.grid.grid import AXES, AXIS_NAMES, MAX_HALO_DEPTH, Grid, Offset
from surrogate_net.arrays import Array
from surrogate_net.symbolic.evaluate import evaluate
from surrogate_net.symbolic.expr import Expr, call, rewrite, variable, variables

_BEYOND = MAX_HALO_DEPTH + 1


@dataclass(frozen=True)
class Cell:
    """A field's value, `offset` cells from the one in hand."""

    field: str
    offset: Offset = (0, 0, 0)


@dataclass(frozen=True)
class Along:
    """A value that changes along one axis only, such as a coordinate."""

    name: str
    axis: int
    offset: int = 0


@dataclass(frozen=True)
class Setting:
    """A number that is fixed for a run. It is not compiled in, so changing it compiles nothing."""

    name: str
    value: float | None = None  # where it does not come from the case


@dataclass(frozen=True)
class Argument:
    """A number that is given with each call."""

    name: str


def field(name: str) -> Expr:
    return variable(Cell(name))


def argument(name: str) -> Expr:
    return variable(Argument(name))


VISCOSITY = variable(Setting("viscosity"))


class Stencils:
    """Differences and averages on one grid, and the values of its settings."""

    def __init__(self, grid: Grid, viscosity: float) -> None:
        self.grid = grid
        self.settings = {"viscosity": viscosity} | {f"d{AXIS_NAMES[a]}": grid.spacing(a) for a in AXES}
        # Each line crosses the whole box, and goes on past either end as the halo does.
        self.lines: dict[tuple[str, int], Array] = {}
        grid = grid.whole
        for axis in AXES:
            widths = np.pad(grid.widths(axis), _BEYOND, "symmetric" if axis in grid.bounded else "wrap")
            below, above = np.cumsum(widths[_BEYOND - 1 :: -1])[::-1], np.cumsum(widths[-_BEYOND:-1])
            faces = np.concatenate([grid.origin[axis] - below, grid.edges(axis), grid.edges(axis)[-1] + above])
            self.lines["width", axis], self.lines["centre", axis] = widths, faces + widths / 2
            self.lines["index", axis] = np.arange(len(widths), dtype=float) - _BEYOND
            self.lines["gap", axis] = np.append(widths[0], (widths[1:] + widths[:-1]) / 2)
            self.settings |= {f"{AXIS_NAMES[axis]}_{side}": grid.edges(axis)[-side] for side in (0, 1)}

    def shift(self, value: Expr, axis: int, cells: int) -> Expr:
        """`value` as it is for the cell so many further along `axis`."""

        def moved(node: Expr) -> Expr | None:
            key = node.value
            if isinstance(key, Cell):
                x, y, z = (n + cells * (a == axis) for a, n in enumerate(key.offset))
                return variable(Cell(key.field, (x, y, z)))
            if isinstance(key, Along) and key.axis == axis:
                return variable(replace(key, offset=key.offset + cells))
            return None

        return value if self.grid.is_flat(axis) else rewrite([value], moved)[0]

    def position(self, axis: int) -> Expr:
        """The coordinate of the cell's centre."""
        return variable(Along("centre", axis))

    def width(self, axis: int) -> Expr:
        """From the cell's lower face to its upper one."""
        return variable(Along("width", axis)) if axis in self.grid.stretched else self.spacing(axis)

    def spacing(self, axis: int) -> Expr:
        return variable(Setting(f"d{AXIS_NAMES[axis]}"))

    def end(self, axis: int, side: int) -> Expr:
        """The coordinate of a face of the box."""
        return variable(Setting(f"{AXIS_NAMES[axis]}_{side}"))

    def gap(self, axis: int) -> Expr:
        """From the centre below to the cell's own."""
        return variable(Along("gap", axis)) if axis in self.grid.stretched else self.spacing(axis)

    def to_centre(self, value: Expr, axis: int) -> Expr:
        return 0.5 * (value + self.shift(value, axis, 1))

    def to_face(self, value: Expr, axis: int) -> Expr:
        """From the centres to the cell's lower face."""
        return 0.5 * (value + self.shift(value, axis, -1))

    def is_layer(self, axis: int, index: int) -> Expr:
        """1 in that layer of the whole grid's cells, and else 0."""
        return call("select", call("equal", variable(Along("index", axis)), index), 1, 0)

    def filtered(self, value: Expr, axes: Sequence[int]) -> Expr:
        """With weights ¼, ½, ¼ along each of `axes`."""
        for axis in (moving := [axis for axis in axes if not self.grid.is_flat(axis)]):
            value = 2 * value + self.shift(value, axis, -1) + self.shift(value, axis, 1)
        return value / 4 ** len(moving)

    def slope_at_face(self, value: Expr, axis: int) -> Expr:
        return (value - self.shift(value, axis, -1)) * (1 / self.gap(axis))

    def slope_at_centre(self, value: Expr, axis: int) -> Expr:
        return (self.shift(value, axis, 1) - value) * (1 / self.width(axis))

    def fixed_value(self, key: Along | Setting, beyond: int = 0) -> Any:
        """A setting's number, or a line's value at each cell along its axis and at so many `beyond` the last."""
        if isinstance(key, Setting):
            return np.float64(self.settings[key.name] if key.value is None else key.value)
        cells = self.grid.window[key.axis].start + np.arange(self.grid.cells[key.axis] + beyond)
        return self.lines[key.name, key.axis].take(_BEYOND + key.offset + cells, mode="clip")

    def _read(self, keys: list[Cell], fields: Mapping[str, Any], nodes: tuple[Array, ...] | None) -> dict[Cell, Array]:
        """Each field is read once, since it may have to come from a GPU."""
        found: dict[Cell, Array] = {}
        for name in {key.field for key in keys}:
            own = [key for key in keys if key.field == name]
            if nodes:
                steps = np.array([key.offset for key in own]) @ self.grid.strides
                found |= zip(own, fields[name][np.add.outer(steps, self.grid.indices(nodes))], strict=True)
            else:
                values = np.asarray(fields[name])
                found |= {key: self.grid.view(values, key.offset) for key in own}
        return found

    def evaluate(
        self, roots: Sequence[Expr], fields: Mapping[str, Any], nodes: tuple[Array, ...] | None = None
    ) -> list[Array]:
        """Each root in float64, at every cell of the block, or at those of the whole grid that `nodes` indexes.

        `fields` holds each field and argument that they use.
        """
        if nodes is None or not self.grid.block_of:
            return self._evaluate(roots, fields, nodes)
        (own, local), found = self.grid.own_nodes(nodes), np.zeros((len(roots), len(nodes[0])))
        found[:, own] = self._evaluate(roots, fields, local)
        return list(self.grid.ranks.sum(found))

    def _evaluate(
        self, roots: Sequence[Expr], fields: Mapping[str, Any], nodes: tuple[Array, ...] | None
    ) -> list[Array]:
        where = nodes or np.ix_(*map(np.arange, self.grid.cells))
        cells = self._read([key for key in variables(roots) if isinstance(key, Cell)], fields, nodes)

        def lookup(key: Cell | Argument | Along | Setting) -> Any:
            if isinstance(key, Argument):
                return np.float64(fields[key.name])
            if isinstance(key, Cell):
                return cells[key].astype(np.float64)
            return self.fixed_value(key)[where[key.axis]] if isinstance(key, Along) else self.fixed_value(key)

        shape = nodes[0].shape if nodes else self.grid.cells
        with np.errstate(all="ignore"):
            return [np.broadcast_to(values, shape) for values in evaluate(roots, lookup)]
