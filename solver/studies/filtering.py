"""Filtering a fine flow to a coarse grid, and the subgrid dissipation that a closure there should give.

The mean of u_i over a coarse control volume changes by the fine fluxes through that volume's faces. The
subgrid stress is the mean fine flux less the coarse scheme's own, so it includes the scheme's error.
"""

from collections.abc import Sequence
from functools import lru_cache
from itertools import combinations_with_replacement

import numpy as np
from scipy.interpolate import make_interp_spline

from solver.grid.grid import AXES, Grid
from solver.physics import equations
from solver.runs.simulation import Simulation
from surrogate_net.arrays import Array

_FLUXES = list(combinations_with_replacement(AXES, 2))
_PERIODIC_IMAGES = 2  # on either side of a periodic axis, so that the spline's end conditions have no effect


def _volumes(grid: Grid, axis: int, on_face: bool) -> tuple[Array, Array]:
    """Where each control volume starts and ends."""
    if on_face:
        return grid.centres(axis) - grid.gaps(axis)[:-1], grid.centres(axis)
    return grid.faces(axis), grid.edges(axis)[1:]


def _spline(given: Array, values: Array, wanted: Array) -> Array:
    return make_interp_spline(given, values, min(3, len(given) - 1))(wanted)


@lru_cache(256)
def _weights(fine: Grid, coarse: Grid, axis: int, on_face: bool, averaged: bool) -> Array:
    """[coarse, fine]: for the mean over each coarse control volume or, without `averaged`, the value in its middle.

    Values and running integrals follow the same cubic spline. So the coarse fluxes give exactly the change of the
    coarse velocity, even where the grids share no faces.
    """
    images = np.zeros(1) if axis in fine.bounded else np.arange(-_PERIODIC_IMAGES, _PERIODIC_IMAGES + 1)
    shifts = fine.size[axis] * images[:, None]
    each = np.tile(np.eye(fine.cells[axis]), (len(shifts), 1))
    given, wanted = (grid.faces(axis) if on_face else grid.centres(axis) for grid in (fine, coarse))
    if not averaged:
        return _spline((given + shifts).ravel(), each, wanted)
    (low, high), (start, end) = _volumes(fine, axis, on_face), _volumes(coarse, axis, on_face)
    integrals = np.cumsum(each * (high - low), axis=0)
    edges, integrals = np.append(low[0] + shifts[0], high + shifts), np.vstack([0 * each[0], integrals])
    weights = (_spline(edges, integrals, end) - _spline(edges, integrals, start)) / (end - start)[:, None]
    if on_face and axis in fine.bounded:  # a wall keeps its own value
        weights[0] = each[0]
    return weights


def _restrict(values: Array, fine: Grid, coarse: Grid, on_faces: Sequence[int], interpolated_axis: int | None) -> Array:
    for axis in fine.order:
        weights = _weights(fine, coarse, axis, axis in on_faces, axis != interpolated_axis).astype(values.dtype)
        values = np.moveaxis(np.tensordot(weights, values, (1, axis)), 0, axis)
    return values


def coarse_velocity(velocity: Array, component: int, fine: Grid, coarse: Grid) -> Array:
    return _restrict(velocity, fine, coarse, [component], None)


def coarse_flux(flux: Array, i: int, j: int, fine: Grid, coarse: Grid) -> Array:
    """The mean of u_i u_j over the face of u_i's control volume that is normal to j."""
    return _restrict(flux, fine, coarse, [i, j] * (i != j), j)


def filter_velocity(fine: Simulation, coarse: Sequence[Simulation]) -> None:
    """Give each coarse simulation the divergence-free part of the filtered velocity."""
    velocity = fine.stencils.evaluate(equations.U, fine.state)
    for target in coarse:
        target.set_velocity(coarse_velocity(velocity[i], i, fine.grid, target.grid) for i in AXES)


def _at_centres(values: Array, i: int, j: int, grid: Grid) -> Array:
    """Average from where flux ij lies. Edges on a wall are left out, since ν_t is zero there."""
    for axis in {i, j} if i != j else ():
        values = values * grid.along(axis, np.arange(grid.cells[axis]) >= (axis in grid.bounded))
        values = 0.5 * (values + np.roll(values, -1, axis))
    return values


def subgrid_dissipation(fine: Simulation, coarse: Sequence[Simulation]) -> list[tuple[Array, Array]]:
    """Filter the velocity. Returns two fields for each coarse grid: the true dissipation, and that per unit of ν_t."""
    filter_velocity(fine, coarse)
    s, found = fine.stencils, [(np.zeros(target.grid.cells), np.zeros(target.grid.cells)) for target in coarse]
    for i, j in _FLUXES:
        modelled = equations.to_edge(s, fine.nu_t, i, j) * equations.deformation(s, i, j)
        modelled -= equations.given_stress(s, i, j) * bool(fine.closure.stress)
        (flux,) = s.evaluate([equations.advective_flux(s, i, j) - modelled], fine.state)
        for target, (dissipation, per_viscosity) in zip(coarse, found, strict=True):
            terms = [term(target.stencils, i, j) for term in (equations.advective_flux, equations.deformation)]
            resolved, deformation = target.stencils.evaluate(terms, target.state)
            means = [coarse_flux(flux, *pair, fine.grid, target.grid) for pair in {(i, j), (j, i)}]
            share = 0.5 if i == j else 1.0
            dissipation -= _at_centres(share * (np.mean(means, axis=0) - resolved) * deformation, i, j, target.grid)
            per_viscosity += _at_centres(share * deformation**2, i, j, target.grid)
    return found
