"""The formulas of a closure: from the quantities at a point to a network's inputs, and on to ν_t, a stress and κ_t."""

from solver.case.values import Flag, FormulaText, Positive
from solver.grid.point_function import PointFunction
from solver.physics.closures.gradients import GradientForm
from solver.physics.closures.learned import NetworkFormulas, Scales, read_formula, require_short
from solver.physics.closures.point import Point
from solver.physics.closures.quantities import at_point
from solver.physics.closures.tensors import tensors
from solver.physics.equations import STRESS
from surrogate_net.errors import unknown
from surrogate_net.symbolic.expr import ZERO, Expr, call, total

_YIELDING = ("q_criterion",)  # quantities newer than the format, whose names a file may already have defined


class ViscosityFormulas(NetworkFormulas):
    """The part of a closure file that a training recipe shares."""

    viscosity: FormulaText | None = None
    gradient: GradientForm = "staggered"

    def _names(self, point: Point) -> tuple[dict[str, Expr], list[Expr]]:
        """All that `viscosity` may name, and the network's inputs."""
        return self._extended(at_point(point), _YIELDING)

    def unlimited(self, point: Point) -> tuple[list[Expr], Expr]:
        """The network's inputs, and the eddy viscosity before it is held above its floor."""
        names, inputs = self._names(point)
        return inputs, read_formula("viscosity", self.viscosity or "0", names)


class Formulas(ViscosityFormulas):
    """All that decides a closure's exact results, but for its network."""

    stress: dict[str, FormulaText] = {}
    prandtl: Positive = 0.7  # turbulent, which gives the scalars' eddy diffusivity unless there is a formula for that
    diffusivity: FormulaText | None = None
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
        viscosity = read_formula("viscosity", self.viscosity or "0", names) / (length * speed)
        floor = -point.viscosity if self.backscatter else ZERO
        results = {"nu_t": ZERO if viscosity is ZERO else call("max", viscosity, floor)}
        if self.stress:
            known, terms = tensors(own), []
            for name, text in self.stress.items():
                if name not in known:
                    raise unknown("tensor in `stress`", name, known)
                terms.append((read_formula(f"stress.{name}", text, names) / speed**2, known[name]))
            results |= {name: total(c * tensor[place] for c, tensor in terms) for place, name in STRESS.items()}
        if self.diffusivity is not None:
            known_too = {"viscosity": results["nu_t"] * (length * speed)} | names
            diffusivity = read_formula("diffusivity", self.diffusivity, known_too) / (length * speed)
            results["kappa_t"] = call("max", diffusivity, ZERO)
        require_short([*inputs, *results.values()])
        outputs = [names[name] for name in self.outputs]
        return PointFunction(inputs, outputs, results, names | dict(zip(self.inputs, inputs, strict=True)))
