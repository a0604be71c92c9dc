"""What a coarse grid sees of a fine flow, and the energy that a closure on it ought to remove.

The mean of u_i over a coarse control volume changes by the fine fluxes through that volume's faces. The
subgrid stress is the mean fine flux less the coarse scheme's own, so it includes the scheme's error.
"""

from __future__ import annotations

from itertools import combinations_with_replacement

import numpy as np

from solver.flow import equations
from solver.flow.simulation import Simulation
from solver.kernels.grid import AXES
from surrogate_net.arrays import Array

_FLUXES = list(combinations_with_replacement(AXES, 2))


def _restrict(values: Array, axis: int, ratio: int, on_face: bool, spread: bool) -> Array:
    """The mean over each coarse cell's width around its face or centre or, without `spread`, the value there."""
    size = values.shape[axis]
    if size == 1:
        return values
    distances = np.abs(np.arange(-ratio, ratio + 1) - (0 if on_face else (ratio - 1) / 2))
    weights = np.clip((ratio + 1) / 2 - distances if spread else 1 - distances, 0, 1)
    taps = [(float(w), shift) for shift, w in enumerate(weights / weights.sum(), -ratio) if w]
    first = np.arange(0, size, ratio)
    return sum(w * values[(slice(None),) * axis + ((first + shift) % size,)] for w, shift in taps)  # type: ignore[return-value]


def coarse_velocity(velocity: Array, component: int, ratio: int) -> Array:
    for axis in reversed(AXES):
        velocity = _restrict(velocity, axis, ratio, on_face=axis == component, spread=True)
    return velocity


def coarse_flux(flux: Array, i: int, j: int, ratio: int) -> Array:
    """The mean of u_i u_j over the face of u_i's control volume that is normal to j."""
    for axis in reversed(AXES):
        flux = _restrict(flux, axis, ratio, on_face=i != j and axis in (i, j), spread=axis != j)
    return flux


def _at_centres(values: Array, i: int, j: int) -> Array:
    for axis in {i, j} if i != j else ():
        values = 0.5 * (values + np.roll(values, -1, axis))
    return values


def filter_into(fine: Simulation, coarse: dict[int, Simulation]) -> dict[int, tuple[Array, Array]]:
    """Give each coarse simulation, keyed by its ratio of cell sizes, the filtered velocity.

    Returns two fields for each: the true subgrid dissipation, and the dissipation per unit of ν_t.
    """
    for ratio, target in coarse.items():
        target.set_velocity(coarse_velocity(fine.grid.view(fine.velocity[i]), i, ratio) for i in AXES)
    found = {ratio: (np.zeros(target.grid.cells), np.zeros(target.grid.cells)) for ratio, target in coarse.items()}
    for i, j in _FLUXES:
        (flux,) = fine.stencils.evaluate([equations.advective_flux(fine.stencils, i, j)], fine.state)
        for ratio, target in coarse.items():
            terms = [term(target.stencils, i, j) for term in (equations.advective_flux, equations.deformation)]
            resolved, deformation = target.stencils.evaluate(terms, target.state)
            stress = (coarse_flux(flux, i, j, ratio) + coarse_flux(flux, j, i, ratio)) / 2 - resolved
            dissipation, per_viscosity = found[ratio]
            share = 0.5 if i == j else 1.0
            dissipation -= _at_centres(share * stress * deformation, i, j)
            per_viscosity += _at_centres(share * deformation**2, i, j)
    return found
