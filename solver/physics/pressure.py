"""The projection: u = u* − ∇φ, with ∇²φ = ∇·u*. Over a stage that spans the time τ, the pressure is φ / τ."""

from solver.grid.backend import Assignments, Backend
from solver.grid.fields import Field
from solver.grid.grid import AXES, VELOCITY
from solver.grid.stencil import argument, field
from solver.physics.equations import U, divergence
from solver.physics.forcing import NUDGES, Forcing


class NotFiniteError(ArithmeticError):
    """The velocity holds NaN or infinity, which the pressure has not yet spread to other cells."""


class Pressure:
    """If the flow stores "p", each projection adds its pressure to that. It also restores a bulk velocity."""

    def __init__(self, backend: Backend, forcing: Forcing) -> None:
        s, self._forcing, self._potential = backend.stencils, forcing, backend.fields["phi"]
        results = {VELOCITY[i]: U[i] - s.slope_at_face(field("phi"), i) for i in AXES}
        for i in forcing.held:
            results[VELOCITY[i]] += argument(NUDGES[i])
        if "p" in backend.fields:
            results["p"] = field("p") + argument("rate") * field("phi")
        self._divergence = backend.kernel(Assignments("divergence", {"phi": divergence(s)}, fills_halos=False))
        self._poisson = backend.poisson(self._potential)
        self._correct = backend.kernel(Assignments("correction", results))

    def project(self, span: float) -> None:
        """Remove the gradient that leaves the velocity divergence-free, as a pressure would over the time `span`."""
        self._forcing.measure()
        self._divergence()
        if not self._poisson():
            raise NotFiniteError
        self._correct(rate=1 / span if span else 0.0, **self._forcing.nudges(span))

    def divergence(self, vector: list[Field]) -> Field:
        """∇·vector, in a field that the next solve overwrites."""
        self._divergence(**dict(zip(VELOCITY, vector, strict=True)))
        return self._potential

    def solve(self, vector: list[Field]) -> Field:
        """The field φ with ∇²φ = ∇·vector. The next solve overwrites it."""
        self.divergence(vector)
        self._poisson()
        return self._potential
