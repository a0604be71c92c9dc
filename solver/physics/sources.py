"""Forces and sources that a case gives as formulas, placed on the grid, and the rates at which they act."""

from collections.abc import Mapping, Sequence

import numpy as np

from solver.case.case import Case
from solver.case.scalars import PLACE_TIME_AND_VELOCITY, formula_of_flow
from solver.grid.grid import AXES
from solver.grid.stencil import Stencils, argument, field
from solver.physics.equations import U
from solver.physics.fields import ScalarFields
from surrogate_net.symbolic.evaluate import derivative, evaluate
from surrogate_net.symbolic.expr import ZERO, Expr, call, parts_before, substitute, total, variable

TIME = PLACE_TIME_AND_VELOCITY.index("t")
_SPEEDS = [variable(PLACE_TIME_AND_VELOCITY.index(name)) for name in "uvw"]
_LARGEST_SLOPE = 1e30


def _size(slope: Expr) -> Expr:
    """Where a formula has no slope, such as √(u² + v²) at rest, it counts as 0."""
    return call("select", call("less", abs(slope), _LARGEST_SLOPE), abs(slope), ZERO)


def _velocity_on_faces(s: Stencils, j: int, i: int) -> Expr:
    """u_j where u_i is stored. It is weighted by volume, so that a Coriolis force does no work on any grid."""
    if i == j:
        return U[i]
    centred = s.to_centre(U[j], j)
    if i in s.grid.stretched:
        below, own = (width / (2 * s.gap(i)) for width in (s.shift(s.width(i), i, -1), s.width(i)))
        return below * s.shift(centred, i, -1) + own * centred
    return s.to_face(centred, i)


class Sources:
    """Each formula's variables are numbered as `formula_of_flow` has them, until it is placed."""

    def __init__(self, case: Case, stencils: Stencils) -> None:
        self._s, self._keys = stencils, list(case.scalars.values())
        self._scalars = [variable(len(PLACE_TIME_AND_VELOCITY) + n) for n in range(len(self._keys))]
        self._stored = [field(ScalarFields.of(n).value) for n in range(len(self._keys))]
        self.given_force = [formula_of_flow(text, case.scalars) for text in case.forcing.force or ("0",) * 3]
        self.of_scalars = [formula_of_flow(keys.source, case.scalars) for keys in self._keys]
        self._force = [self.given_force[i] + self._buoyancy(i) for i in AXES]
        self.has_force = any(force is not ZERO for force in self._force)
        self._of_time: dict[Expr, str] = {}  # the parts of the placed formulas that are worked out once for all cells

    def _buoyancy(self, i: int) -> Expr:
        return total(keys.buoyancy[i] * (c - keys.reference) for keys, c in zip(self._keys, self._scalars, strict=True))

    def placed(self, formula: Expr, where: Mapping[int, Expr] = {}, values: Sequence[Expr] = ()) -> Expr:
        """At the centres, but for the coordinates in `where`. `values` stand in for the velocity and the scalars."""
        s, known = self._s, dict[Expr, Expr]()
        for part in parts_before([formula], lambda node: node.op == "variable" and node.value != TIME):
            number = argument(self._of_time.setdefault(part, f"of_time_{len(self._of_time)}"))
            known[part] = call("less", 0.5, number) if part.op in ("less", "equal") else number
        known |= {variable(axis): where.get(axis, s.position(axis)) for axis in AXES}
        values = values or [*(s.to_centre(U[i], i) for i in AXES), *self._stored]
        return substitute([formula], known | dict(zip(_SPEEDS + self._scalars, values, strict=True)))[0]

    def at(self, time: float) -> dict[str, float]:
        """The numbers that a kernel with placed formulas takes."""
        if not self._of_time:
            return {}
        with np.errstate(all="ignore"):
            values = evaluate(list(self._of_time), lambda _: np.float64(time))
        return dict(zip(self._of_time.values(), map(float, values), strict=True))

    def force(self, i: int, scalars: Sequence[Expr]) -> Expr:
        """With buoyancy, where u_i is stored. `scalars` are at the centres."""
        s = self._s
        values = [*(_velocity_on_faces(s, j, i) for j in AXES), *(s.to_face(c, i) for c in scalars)]
        return self.placed(self._force[i], {i: s.position(i) - 0.5 * s.width(i)}, values)

    def _response(self, formula: Expr, to: Sequence[Expr]) -> Expr:
        """Σ |∂formula/∂q| over the variables q in `to`. The largest such sum bounds the eigenvalues."""
        return self.placed(total(_size(derivative(formula, one)) for one in to))

    def force_rate(self) -> Expr:
        """How fast the force can turn or damp the velocity."""
        return largest([self._response(force, _SPEEDS) for force in self._force])

    def reaction_rate(self) -> Expr:
        """How fast the sources can make the scalars grow or decay."""
        return largest([self._response(source, self._scalars) for source in self.of_scalars])

    def squared_driving_rate(self) -> Expr:
        """Of a buoyancy frequency, and of the inverse of the time in which the given force moves fluid by a cell."""
        s, axes = self._s, self._s.grid.active_axes
        found = total(abs(self.placed(self.given_force[i])) * (1 / s.width(i)) for i in axes)
        for c, stored, source in zip(self._scalars, self._stored, self.of_scalars, strict=True):
            slopes = (abs(s.slope_at_face(stored, axis)) for axis in axes)
            gradient = total(call("max_or_first", x, s.shift(x, axis, 1)) for x, axis in zip(slopes, axes, strict=True))
            lift = total(self._response(force, [c]) for force in self._force)
            found += lift * (gradient + self._response(source, _SPEEDS))
        return found


def largest(values: Sequence[Expr]) -> Expr:
    found = ZERO
    for value in dict.fromkeys(value for value in values if value is not ZERO):
        found = value if found is ZERO else call("max_or_first", found, value)
    return found
