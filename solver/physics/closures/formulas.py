"""The formulas of a closure: from the quantities at a point to a network's inputs, and on to ν_t and a stress."""

import keyword

from pydantic import Field

from solver.case.values import Flag, FormulaText, Positive
from solver.grid.point_function import Output, PointFunction
from solver.physics.closures.gradients import GradientForm
from solver.physics.closures.point import Point
from solver.physics.closures.quantities import at_point
from solver.physics.closures.tensors import tensors
from solver.physics.equations import STRESS
from solver.physics.fields import MAX_NETWORK_OUTPUTS
from surrogate_net.errors import InputError, unknown
from surrogate_net.files import reading
from surrogate_net.schema import Schema
from surrogate_net.symbolic.expr import ZERO, Expr, call, total, variable, walk
from surrogate_net.symbolic.parse import parse

MAX_NAMES, MAX_OPERATIONS = MAX_NETWORK_OUTPUTS, 20_000
_YIELDING = ("q_criterion",)  # quantities newer than the format, whose names a file may already have defined


class Scales(Schema):
    """The case's units of length and of velocity, measured in the closure's units."""

    length: Positive = 1.0
    velocity: Positive = 1.0


class ViscosityFormulas(Schema):
    """The part of a closure file that a training recipe shares."""

    definitions: dict[str, FormulaText] = Field({}, max_length=MAX_NAMES)
    inputs: dict[str, FormulaText] = Field({}, max_length=MAX_NAMES)
    outputs: list[str] = Field([], max_length=MAX_NAMES)
    viscosity: FormulaText | None = None
    gradient: GradientForm = "staggered"

    def _defined(self, name: str, names: dict[str, Expr]) -> Expr:
        return _read(f"definitions.{name}", self.definitions[name], names)

    def _names(self, point: Point) -> tuple[dict[str, Expr], list[Expr]]:
        """All that `viscosity` may name, and the network's inputs."""
        names = at_point(point)

        def define(name: str, value: Expr) -> None:
            if (name in names and name not in _YIELDING) or name == "pi":
                raise InputError(f"the name {name!r} is taken already; choose another")
            if not name.isidentifier() or keyword.iskeyword(name):
                raise InputError(f"{name!r} cannot be used in a formula; use letters, digits and _")
            names[name] = value

        for name in self.definitions:
            define(name, self._defined(name, names))
        inputs = [_read(f"inputs.{name}", text, names) for name, text in self.inputs.items()]
        for column, name in enumerate(self.outputs):
            define(name, variable(Output(column)))
        return names, inputs

    def unlimited(self, point: Point) -> tuple[list[Expr], Expr]:
        """The network's inputs, and the eddy viscosity before it is held above its floor."""
        names, inputs = self._names(point)
        return inputs, _read("viscosity", self.viscosity or "0", names)


class Formulas(ViscosityFormulas):
    """All that decides a closure's exact results, but for its network."""

    stress: dict[str, FormulaText] = {}
    backscatter: Flag = False
    smoothing: Flag = False
    scales: Scales = Scales()

    def definitions_at(self, point: Point) -> dict[str, Expr]:
        """In the closure's units."""
        names, _ = self._names(point.scaled(self.scales.length, self.scales.velocity))
        return {name: names[name] for name in self.definitions}

    def expressions(self, point: Point) -> PointFunction:
        """The inputs are in the closure's units, and the results in those of `point`."""
        length, speed = self.scales.length, self.scales.velocity
        names, inputs = self._names(own := point.scaled(length, speed))
        viscosity = _read("viscosity", self.viscosity or "0", names) / (length * speed)
        floor = -point.viscosity if self.backscatter else ZERO
        results = {"nu_t": ZERO if viscosity is ZERO else call("max", viscosity, floor)}
        if self.stress:
            known, terms = tensors(own), []
            for name, text in self.stress.items():
                if name not in known:
                    raise unknown("tensor in `stress`", name, known)
                terms.append((_read(f"stress.{name}", text, names) / speed**2, known[name]))
            results |= {name: total(c * tensor[place] for c, tensor in terms) for place, name in STRESS.items()}
        if (size := len(walk([*inputs, *results.values()]))) > MAX_OPERATIONS:
            raise InputError(f"its formulas come to {size:,} operations, past the limit of {MAX_OPERATIONS:,}")
        outputs = [names[name] for name in self.outputs]
        return PointFunction(inputs, outputs, results, names | dict(zip(self.inputs, inputs, strict=True)))


def _read(place: str, text: str, names: dict[str, Expr]) -> Expr:
    with reading(place):
        return parse(text, names)
