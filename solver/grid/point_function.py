"""Expressions at one cell with a network between them: its inputs, and results that use its outputs."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from solver.grid.stencil import Cell
from surrogate_net.symbolic.expr import Expr, parts_before, substitute, variables
from surrogate_net.symbolic.formula import Formula, input_variables


class Output(NamedTuple):
    """The variable for one of the network's outputs."""

    column: int


@dataclass(frozen=True)
class PointFunction:
    inputs: list[Expr]
    outputs: list[Expr]  # variables
    results: dict[str, Expr]  # by the fields that they go to
    names: dict[str, Expr]  # what a reader calls any of their parts

    @property
    def uses_network(self) -> bool:
        return any(isinstance(key, Output) for key in variables(self.results.values()))

    @cached_property
    def parts(self) -> list[Expr]:
        """The largest parts of the results that do not need the network, constants aside."""
        return parts_before(list(self.results.values()), lambda node: isinstance(node.value, Output))

    @property
    def carried(self) -> list[Expr]:
        """The parts that read a field. A kernel works them out with the inputs, and keeps them until the results."""
        return [part for part in self.parts if any(isinstance(key, Cell) for key in variables([part]))]

    @cached_property
    def ending(self) -> Formula:
        """From the parts, and then the network's outputs, to the results."""
        known = self.parts + self.outputs
        columns = dict(zip(known, input_variables(len(known)), strict=True))
        return Formula(len(known), tuple(substitute(list(self.results.values()), columns)))
