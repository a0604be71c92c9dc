"""A closure: formulas for the eddy viscosity and the subgrid stress, which may use the outputs of a network."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np

from solver.case.files import locate, read_toml
from solver.case.values import Real
from solver.grid.grid import Grid
from solver.grid.point_function import PointFunction
from solver.grid.stencil import Cell, Stencils
from solver.physics.closures.formulas import Formulas
from solver.physics.closures.point import Walls, point_on
from solver.physics.fields import DIAGONAL, DYNAMIC, held_outputs, network_outputs
from surrogate_net.arrays import Array
from surrogate_net.errors import InputError, unknown
from surrogate_net.files import reading
from surrogate_net.formats import native
from surrogate_net.formats.loading import load, network_of
from surrogate_net.network.network import AnyNetwork
from surrogate_net.network.surrogate import Surrogate
from surrogate_net.schema import Schema
from surrogate_net.symbolic.expr import variables

_ANY_POINT = point_on(Stencils(Grid((2, 2, 2), (1, 1, 1)), 0), Walls({}, True))
_Scaling = float | list[float] | str | None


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


class ClosureFile(Formulas):
    version: Literal[1] = 1
    description: str = ""
    network: str | None = None
    load: _Import = _Import()
    surrogate: str | None = None
    ranges: dict[str, tuple[Real, Real]] = {}
    training: dict[str, Any] = {}  # a record of how the network was made, which nothing depends on


@dataclass(frozen=True)
class Closure:
    name: str
    formulas: ClosureFile
    network: AnyNetwork | None = None
    surrogate: Surrogate | None = None
    fit_seconds: float | None = None  # that the surrogate took, if known

    def __post_init__(self) -> None:
        file, inputs = self.formulas, list(self.formulas.inputs)
        if file.viscosity is None and not file.stress:
            raise InputError("give a `viscosity`, a `stress`, or both")
        if self._anywhere.outputs and not self._anywhere.uses_network:
            raise InputError("neither `viscosity` nor `stress` uses the network's `outputs`")
        if shared := set(inputs) & {*file.outputs, *self._anywhere.results}:
            raise InputError(f"{shared.pop()!r} cannot name both an input and an output")
        for name, (low, high) in file.ranges.items():
            if name not in inputs:
                raise unknown("input in `ranges`", name, inputs)
            if low > high:
                raise InputError(f"ranges.{name}: write the low end first")
        if self.network is None:
            for key in ("inputs", "outputs", "surrogate", "smoothing", "load"):
                if getattr(file, key) != ClosureFile.model_fields[key].default:
                    raise InputError(f"`{key}` needs a `network`")
            return
        _match(inputs, self.network.input_names, "inputs")
        _match(file.outputs, self.network.output_names, "outputs")
        if self.surrogate and self.surrogate.network.hash != self.network.hash:
            raise InputError("the surrogate was fitted to another network; simplify this one again")

    def __reduce__(self) -> tuple[Any, ...]:
        """For another process, without what is cached or compiled."""
        model = self.surrogate or self.network
        return _rebuilt, (self.name, self.formulas, model and model.to_json())

    @cached_property
    def _anywhere(self) -> PointFunction:
        return self.formulas.expressions(_ANY_POINT)

    @cached_property
    def is_dynamic(self) -> bool:
        return Cell("dynamic_coefficient") in variables([*self._anywhere.inputs, *self._anywhere.results.values()])

    def fields(self, update: str) -> list[str]:
        """Those that it writes beside ν_t, if its network is evaluated at each "stage" or "step"."""
        names = list(self._anywhere.results)[1:]
        if self.formulas.smoothing:
            names += network_outputs(len(self.formulas.outputs))
        if update == "step":
            names += held_outputs(len(self.formulas.outputs))
        if self.formulas.gradient != "staggered":
            names += DIAGONAL
        if self.is_dynamic:
            names += DYNAMIC
        return names

    @property
    def ranges(self) -> dict[str, Array]:
        """(low, high) of each input whose training range is known, from the file or else the network's scaling."""
        scaled = None if self.network is None else self.network.input_ranges
        found = {} if scaled is None else dict(zip(self.formulas.inputs, scaled, strict=True))
        return found | {name: np.array(limits) for name, limits in self.formulas.ranges.items()}

    @property
    def hash(self) -> str:
        """SHA-256 of the formulas and the network, which between them decide the exact results."""
        text = self.formulas.model_dump_json(include=set(Formulas.model_fields), exclude_defaults=True)
        return hashlib.sha256((text + (self.network.hash if self.network else "")).encode()).hexdigest()


def _rebuilt(name: str, formulas: ClosureFile, text: str | None) -> Closure:
    model = native.loads(text) if text else None
    return Closure(
        name, formulas, network_of(model) if model else None, model if isinstance(model, Surrogate) else None
    )


def _match(given: Sequence[str], expected: Sequence[str], what: str) -> None:
    if len(given) != len(expected):
        raise InputError(f"the network has {len(expected)} {what}, but `{what}` lists {len(given)}")
    if list(given) != list(expected) and set(given) == set(expected):
        raise InputError(f"`{what}` must be in the network's order: {', '.join(expected)}")


def load_closure(name: str | Path) -> Closure:
    """A shipped closure by name, or a closure file. Paths within a file start from its folder."""
    path = locate("closure", name)
    with reading(path):
        file = ClosureFile.parse(read_toml(path))
        options = file.load.model_dump()
        options["arrays"] = [path.parent / name for name in file.load.arrays]
        model = load(path.parent / file.network, **options) if file.network else None
        fitted = load(path.parent / file.surrogate) if file.surrogate else model
        surrogate = fitted if isinstance(fitted, Surrogate) else None
        if file.surrogate and not surrogate:
            raise InputError(f"{file.surrogate} holds a network but no surrogate")
        network, seconds = network_of(model) if model else None, file.training.get("fit_seconds")
        return Closure(path.stem, file, network, surrogate, seconds if isinstance(seconds, float) else None)
