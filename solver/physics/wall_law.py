"""A wall law: a formula for the friction velocity from the flow above a wall, which may use a network's outputs."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from solver.case.case import Case
from solver.case.files import locate, read_toml, shipped_names
from solver.case.values import FormulaText
from solver.grid.point_function import PointFunction
from solver.physics.closures.definition import Closure, load_closure
from solver.physics.closures.learned import Learned, LearnedFile, Scales, read_formula, require_short
from surrogate_net.arrays import Array
from surrogate_net.errors import InputError
from surrogate_net.files import reading
from surrogate_net.symbolic.expr import Expr, call, variable, variables

DEFAULT = "equilibrium"
KARMAN = 0.41
# What a law may name, with its powers of length and of speed. docs/wall_models.md defines each.
QUANTITIES = {
    "speed": (0, 1),
    "height": (1, 0),
    "nu": (1, 1),
    "roughness": (1, 0),
    "normal_velocity": (0, 1),
    "first_speed": (0, 1),
    "first_height": (1, 0),
    **dict.fromkeys("xyz", (1, 0)),
}


def speed_in_wall_units(y_plus: Array) -> Array:
    """Reichardt's profile, which the default law inverts."""
    return np.log1p(KARMAN * y_plus) / KARMAN - 7.8 * (np.expm1(-y_plus / 11) + y_plus / 11 * np.exp(-y_plus / 3))


class WallLawFile(LearnedFile):
    friction_velocity: FormulaText
    scales: Scales = Scales()

    def expressions(self, quantities: Mapping[str, Expr]) -> PointFunction:
        """The inputs are in the law's units, and the result in those of the quantities."""
        length, speed = self.scales.length, self.scales.velocity
        scaled = {name: length**m * speed**n * quantities[name] for name, (m, n) in QUANTITIES.items()}
        names, inputs = self._extended(scaled)
        result = call("max", read_formula("friction_velocity", self.friction_velocity, names) / speed, 0)
        require_short([*inputs, result])
        return PointFunction(inputs, [names[name] for name in self.outputs], {"friction_velocity": result}, names)


@dataclass(frozen=True)
class WallLaw(Learned[WallLawFile]):
    def __post_init__(self) -> None:
        if self.of_quantities.outputs and not self.of_quantities.uses_network:
            raise InputError("`friction_velocity` does not use the network's `outputs`")
        self._check_network(self.of_quantities.results)

    @cached_property
    def of_quantities(self) -> PointFunction:
        """With a variable for each quantity, whose key is its name."""
        return self.formulas.expressions({name: variable(name) for name in QUANTITIES})

    def uses(self, quantity: str) -> bool:
        return quantity in variables([*self.of_quantities.inputs, *self.of_quantities.results.values()])


def load_wall_law(name: str | Path) -> WallLaw:
    """A shipped law by name, or a file. Paths within a file start from its folder."""
    path = locate("wall law", name)
    with reading(path):
        keys = read_toml(path)
        if "friction_velocity" not in keys:
            raise InputError("a wall law needs a formula for `friction_velocity`")
        file = WallLawFile.parse(keys)
        return WallLaw(path.stem, file, *file.models(path.parent))


def wall_law_of(case: Case) -> WallLaw | None:
    """None if the case has no wall model."""
    faces = [case.boundaries.face(*wall) for wall in case.boundaries.of_kind("wall")]
    roughness = [face.roughness for face in faces if face.model]
    roughness += [body.roughness for body in case.bodies if body.model]
    if not roughness:
        if case.closure.wall_law:
            raise InputError("closure.wall_law needs a wall or a body with `model = true`")
        return None
    law = load_wall_law(case.closure.wall_law or DEFAULT)
    if any(roughness) and not law.uses("roughness"):
        raise InputError(f"a wall has a `roughness`, but the wall law {law.name!r} makes no use of it")
    return law


def is_wall_law(name: str | Path) -> bool:
    """As against a subgrid closure."""
    if str(name).lower() in shipped_names("wall law"):
        return True
    with reading(path := locate("closure", name)):
        return "friction_velocity" in read_toml(path)


def load_closure_or_law(name: str | Path) -> Closure | WallLaw:
    return load_wall_law(name) if is_wall_law(name) else load_closure(name)
