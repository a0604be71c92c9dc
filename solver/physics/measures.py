"""What is measured after each step: the energy and its sinks, and the rates that limit the next step."""

import math
from typing import NamedTuple

from solver.grid.backend import Backend, Reduction
from solver.grid.stencil import VISCOSITY, Stencils, field
from solver.physics import equations
from solver.physics.closures.point import point_on
from solver.physics.closures.tensors import contract
from solver.physics.equations import STRESS
from solver.physics.momentum import ADVECTION_LIMIT, DIFFUSION_LIMIT, Terms
from surrogate_net.symbolic.expr import ZERO, Expr, call, total


class Measures(NamedTuple):
    """Means over the box, and the largest rates in it."""

    kinetic_energy: float
    viscous_dissipation: float
    model_dissipation: float
    mean_eddy_viscosity: float
    advective_cfl_rate: float
    diffusion_rate: float
    thin_cell_rate: float = 0.0  # the inverse of the step that an implicit axis allows
    driving_rate: float = 0.0  # the inverse of the longest step that follows the forcing and the boundaries' values
    force_rate: float = 0.0  # at which a force given by formulas can turn or damp the velocity
    scalar_rate: float = 0.0  # the inverse of the step that the scalars allow, or NaN if one of them is not finite

    @property
    def stable_step(self) -> float:
        return min(self.stability_limit, 1 / self.driving_rate if self.driving_rate else math.inf)

    @property
    def stability_limit(self) -> float:
        """The longest step for the flow as it is now."""
        rate = self.advective_cfl_rate / ADVECTION_LIMIT + self.diffusion_rate / DIFFUSION_LIMIT
        rate = max(max(rate, self.thin_cell_rate) + self.force_rate / ADVECTION_LIMIT, self.scalar_rate)
        return 1 / rate if rate else math.inf


def _viscosity_like_stress(s: Stencils) -> Expr:
    """|τ| / |∇u|, held below (the box's length) √|τ| for a stress that does not vanish with the gradient."""
    point, stress = point_on(s), {place: field(name) for place, name in STRESS.items()}
    size, rate = call("sqrt", contract(stress, stress)), call("sqrt", total(g * g for g in point.gradient.values()))
    length = total(s.end(axis, 1) - s.end(axis, 0) for axis in s.grid.active_axes)
    return size / (call("max", rate, call("sqrt", size) / length) + 1e-30)


def measuring(
    backend: Backend, terms: Terms, more_means: list[Expr], more_maxima: list[Expr], has_stress: bool
) -> Reduction:
    """From the velocity and the closure's fields to the values of `Measures`, with any more in the same pass."""
    s, nu_t = backend.stencils, terms.eddy_viscosity
    modelled, like_stress = equations.dissipation(s, nu_t), ZERO
    if has_stress:
        modelled, like_stress = modelled + equations.stress_dissipation(s), _viscosity_like_stress(s)
    means = [equations.kinetic_energy(s), equations.dissipation(s, VISCOSITY), modelled, nu_t]
    thin = terms.implicit_axis
    explicit = equations.shortest_wave(s, (axis for axis in s.grid.active_axes if axis != thin))
    advection, diffusion = equations.advective_cfl_rate(s), (abs(VISCOSITY + nu_t) + like_stress) * explicit
    maxima = [advection, diffusion]
    if thin is not None:
        diffusion += (equations.shear_viscosity(s, nu_t, thin) + like_stress) * equations.shortest_wave(s, [thin])
        # Cell by cell, since the thin cells are the slow ones. The stable region holds the ellipse between its limits.
        maxima.append(call("sqrt", (advection / ADVECTION_LIMIT) ** 2 + (diffusion / DIFFUSION_LIMIT) ** 2))
    means = [equations.volume_weighted(s, mean) for mean in (*more_means, *means)]
    return backend.reduction("measures", means, maxima + more_maxima)


def parted(results: list[float], more_means: int, more_maxima: int) -> tuple[Measures, list[float]]:
    """That reduction's `Measures`, and the further means and maxima."""
    end = len(results) - more_maxima
    return Measures(*results[more_means:end]), results[:more_means] + results[end:]
