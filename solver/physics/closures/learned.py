"""What a subgrid closure and a wall law share: a file of formulas, with any network and its surrogate."""

# ruff: noqa: RUF012

import hashlib
import keyword
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field

from solver.case.values import FormulaText, Positive, Real
from solver.grid.point_function import Output
from solver.physics.fields import MAX_NETWORK_OUTPUTS
from surrogate_net.arrays import Array
from surrogate_net.errors import InputError, unknown
from surrogate_net.files import reading
from surrogate_net.formats import native
from surrogate_net.formats.loading import load, network_of
from surrogate_net.network.network import AnyNetwork
from surrogate_net.network.surrogate import Surrogate
from surrogate_net.schema import Schema
from surrogate_net.symbolic.expr import Expr, variable, walk
from surrogate_net.symbolic.parse import parse

MAX_NAMES, MAX_OPERATIONS = MAX_NETWORK_OUTPUTS, 20_000
_Scaling = float | list[float] | str | None


def read_formula(place: str, text: str, names: dict[str, Expr]) -> Expr:
    with reading(place):
        return parse(text, names)


def require_short(expressions: Sequence[Expr]) -> None:
    if (size := len(walk(expressions))) > MAX_OPERATIONS:
        raise InputError(f"its formulas come to {size:,} operations, past the limit of {MAX_OPERATIONS:,}")


class Scales(Schema):
    """The case's units of length and of velocity, measured in the closure's units."""

    length: Positive = 1.0
    velocity: Positive = 1.0


class NetworkFormulas(Schema):
    """The formulas before a network, and the names of its outputs."""

    definitions: dict[str, FormulaText] = Field({}, max_length=MAX_NAMES)
    inputs: dict[str, FormulaText] = Field({}, max_length=MAX_NAMES)
    outputs: list[str] = Field([], max_length=MAX_NAMES)

    def _defined(self, name: str, names: dict[str, Expr]) -> Expr:
        return read_formula(f"definitions.{name}", self.definitions[name], names)

    def _extended(self, names: dict[str, Expr], yielding: Collection[str] = ()) -> tuple[dict[str, Expr], list[Expr]]:
        """The quantities with the definitions and outputs, which may take the names in `yielding`; and the inputs."""

        def define(name: str, value: Expr) -> None:
            if (name in names and name not in yielding) or name == "pi":
                raise InputError(f"the name {name!r} is taken already; choose another")
            if not name.isidentifier() or keyword.iskeyword(name):
                raise InputError(f"{name!r} cannot be used in a formula; use letters, digits and _")
            names[name] = value

        for name in self.definitions:
            define(name, self._defined(name, names))
        inputs = [read_formula(f"inputs.{name}", text, names) for name, text in self.inputs.items()]
        for column, name in enumerate(self.outputs):
            define(name, variable(Output(column)))
        return names, inputs


class _Import(Schema):
    """The keywords of `surrogate_net.load`."""

    activations: list[str] | str = []
    order: list[str] | None = None
    layout: str | None = None
    input_mean: _Scaling = None
    input_std: _Scaling = None
    output_mean: _Scaling = None
    output_std: _Scaling = None
    ignore: list[str] | str = []
    arrays: list[str] = []
    input_transform: str | dict[str, str] | None = None
    output_transform: str | dict[str, str] | None = None
    example: list[int] | None = None
    inputs: list[str] = []
    outputs: list[str] = []


class NetworkKeys(Schema):
    """The keys of a file that do not decide its exact results, once its network is known."""

    version: Literal[1] = 1
    description: str = ""
    meanings: dict[str, str] = {}  # of its names, in words, for `explain`
    network: str | None = None
    load: _Import = _Import()
    surrogate: str | None = None
    ranges: dict[str, tuple[Real, Real]] = {}
    training: dict[str, Any] = {}  # a record of how the network was made, which nothing depends on


class LearnedFile(NetworkKeys, NetworkFormulas):
    def models(self, folder: Path) -> tuple[AnyNetwork | None, Surrogate | None]:
        options = self.load.model_dump()
        options["arrays"] = [folder / name for name in self.load.arrays]
        model = load(folder / self.network, **options) if self.network else None
        fitted = load(folder / self.surrogate) if self.surrogate else model
        surrogate = fitted if isinstance(fitted, Surrogate) else None
        if self.surrogate and not surrogate:
            raise InputError(f"{self.surrogate} holds a network but no surrogate")
        return network_of(model) if model else None, surrogate


@dataclass(frozen=True)
class Learned[File: LearnedFile]:
    name: str
    formulas: File
    network: AnyNetwork | None = None
    surrogate: Surrogate | None = None

    _NEED_A_NETWORK: ClassVar[tuple[str, ...]] = ("inputs", "outputs", "surrogate", "load")

    def _check_network(self, results: Collection[str]) -> None:
        file, inputs = self.formulas, list(self.formulas.inputs)
        if shared := set(inputs) & {*file.outputs, *results}:
            raise InputError(f"{shared.pop()!r} cannot name both an input and an output")
        for name, (low, high) in file.ranges.items():
            if name not in inputs:
                raise unknown("input in `ranges`", name, inputs)
            if low > high:
                raise InputError(f"ranges.{name}: write the low end first")
        if self.network is None:
            for key in self._NEED_A_NETWORK:
                if getattr(file, key) != type(file).model_fields[key].default:
                    raise InputError(f"`{key}` needs a `network`")
            return
        _match(inputs, self.network.input_names, "inputs")
        _match(file.outputs, self.network.output_names, "outputs")
        if self.surrogate and self.surrogate.network.hash != self.network.hash:
            raise InputError("the surrogate was fitted to another network; simplify this one again")

    def __reduce__(self) -> tuple[Any, ...]:
        """For another process, without what is cached or compiled."""
        model = self.surrogate or self.network
        return _rebuilt, (type(self), self.name, self.formulas, model and model.to_json())

    def with_surrogate(self, text: str | None) -> Self:
        """With the one that this JSON holds, or with none."""
        surrogate = native.loads(text) if text else None
        return replace(self, surrogate=surrogate if isinstance(surrogate, Surrogate) else None)

    @property
    def ranges(self) -> dict[str, Array]:
        """(low, high) of each input whose training range is known, from the file or else the network's scaling."""
        scaled = None if self.network is None else self.network.input_ranges
        found = {} if scaled is None else dict(zip(self.formulas.inputs, scaled, strict=True))
        return found | {name: np.array(limits) for name, limits in self.formulas.ranges.items()}

    @property
    def hash(self) -> str:
        """SHA-256 of the formulas and the network, which between them decide the exact results."""
        text = self.formulas.model_dump_json(exclude=set(NetworkKeys.model_fields), exclude_defaults=True)
        return hashlib.sha256((text + (self.network.hash if self.network else "")).encode()).hexdigest()


def _rebuilt[File: LearnedFile](
    kind: type[Learned[File]], name: str, formulas: File, text: str | None
) -> Learned[File]:
    model = native.loads(text) if text else None
    return kind(name, formulas, network_of(model) if model else None, model if isinstance(model, Surrogate) else None)


def _match(given: Sequence[str], expected: Sequence[str], what: str) -> None:
    if len(given) != len(expected):
        raise InputError(f"the network has {len(expected)} {what}, but `{what}` lists {len(given)}")
    if list(given) != list(expected) and set(given) == set(expected):
        raise InputError(f"`{what}` must be in the network's order: {', '.join(expected)}")
