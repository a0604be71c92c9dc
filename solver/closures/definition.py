"""A closure: a formula for the eddy viscosity, which may use the outputs of a network."""

from __future__ import annotations

import hashlib
import keyword
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

from solver.closures.quantities import NO_WALLS, Walls, quantities
from solver.kernels.grid import Grid
from solver.kernels.stencil import Cell, Stencils
from solver.setup.files import locate, read_toml
from solver.setup.values import FormulaText
from surrogate_net.errors import InputError
from surrogate_net.files import reading
from surrogate_net.formats.loading import load
from surrogate_net.network.network import Network
from surrogate_net.schema import Schema
from surrogate_net.simplifier.surrogate import Surrogate
from surrogate_net.symbolic.expr import Expr, variable, variables
from surrogate_net.symbolic.parse import parse

_ANY_GRID, _ANY_WALLS = Stencils(Grid((2, 2, 2), (1, 1, 1)), 0), Walls({}, True)


class Output(NamedTuple):
    """The variable for one of the network's outputs."""

    column: int


class Formulas(Schema):
    """The part of a closure file that a training recipe shares."""

    definitions: dict[str, FormulaText] = {}
    inputs: dict[str, FormulaText] = {}
    outputs: list[str] = []
    viscosity: FormulaText

    def expressions(self, stencils: Stencils, walls: Walls = NO_WALLS) -> tuple[list[Expr], Expr]:
        """The network's inputs, and the eddy viscosity in terms of its outputs, as point functions."""
        names = quantities(stencils, walls)

        def read(place: str, text: str) -> Expr:
            with reading(place):
                return parse(text, names)

        def define(name: str, value: Expr) -> None:
            if name in names or name == "pi":
                raise InputError(f"the name {name!r} is taken already; choose another")
            if not name.isidentifier() or keyword.iskeyword(name):
                raise InputError(f"{name!r} cannot be used in a formula; use letters, digits and _")
            names[name] = value

        for name, text in self.definitions.items():
            define(name, read(f"definitions.{name}", text))
        inputs = [read(f"inputs.{name}", text) for name, text in self.inputs.items()]
        for column, name in enumerate(self.outputs):
            define(name, variable(Output(column)))
        return inputs, read("viscosity", self.viscosity)


class _File(Formulas):
    version: Literal[1] = 1
    description: str = ""
    network: str | None = None
    surrogate: str | None = None
    training: dict[str, Any] = {}  # a record of how the network was made, which nothing depends on


@dataclass(frozen=True)
class Closure:
    name: str
    formulas: Formulas
    network: Network | None = None
    surrogate: Surrogate | None = None
    fit_seconds: float | None = None  # that the surrogate took, if known

    def __post_init__(self) -> None:
        self.formulas.expressions(_ANY_GRID, _ANY_WALLS)
        inputs, outputs = list(self.formulas.inputs), self.formulas.outputs
        if self.network is None:
            if inputs or outputs or self.surrogate:
                raise InputError("`inputs`, `outputs` and `surrogate` need a `network`")
            return
        _match(inputs, self.network.input_names, "inputs")
        _match(outputs, self.network.output_names, "outputs")
        if self.surrogate and self.surrogate.network.hash != self.network.hash:
            raise InputError("the surrogate was fitted to another network; simplify this one again")

    @property
    def is_dynamic(self) -> bool:
        inputs, viscosity = self.formulas.expressions(_ANY_GRID, _ANY_WALLS)
        return Cell("dynamic_coefficient") in variables([*inputs, viscosity])

    @property
    def hash(self) -> str:
        """SHA-256 of the formulas and the network, which between them decide the exact eddy viscosity."""
        text = self.formulas.model_dump_json(include=set(Formulas.model_fields))
        return hashlib.sha256((text + (self.network.hash if self.network else "")).encode()).hexdigest()


def _match(given: Sequence[str], expected: Sequence[str], what: str) -> None:
    if len(given) != len(expected):
        raise InputError(f"the network has {len(expected)} {what}, but `{what}` lists {len(given)}")
    if list(given) != list(expected) and set(given) == set(expected):
        raise InputError(f"`{what}` must be in the network's order: {', '.join(expected)}")


def load_closure(name: str | Path) -> Closure:
    """A shipped closure by name, or a closure file. Paths within a file start from its folder."""
    path = locate("closure", name)
    with reading(path):
        file = _File.parse(read_toml(path))
        network = load(path.parent / file.network) if file.network else None
        fitted = load(path.parent / file.surrogate) if file.surrogate else network
        surrogate = fitted if isinstance(fitted, Surrogate) else None
        if file.surrogate and not surrogate:
            raise InputError(f"{file.surrogate} holds a network but no surrogate")
        network = network.network if isinstance(network, Surrogate) else network
        seconds = file.training.get("fit_seconds")
        return Closure(path.stem, file, network, surrogate, seconds if isinstance(seconds, float) else None)
