"""The terms of the equations as point functions: second-order central differences in divergence form.

    ∂u_i/∂t = −∂(u_i u_j)/∂x_j + ∂[(ν + ν_t)(∂u_i/∂x_j + ∂u_j/∂x_i)]/∂x_j − ∂τ_ij/∂x_j − ∂p/∂x_i,    ∂u_j/∂x_j = 0

A flux ii sits at the cell's centre, and a flux ij on the edge where its lower i and j faces meet. The carried
velocity is a plain average, and the carrying one an average of volume fluxes (Verstappen & Veldman 2003), so on any
grid advection moves energy about and never changes its total.
"""

from collections.abc import Iterable
from itertools import combinations, combinations_with_replacement

from solver.grid.grid import AXES, AXIS_NAMES, VELOCITY
from solver.grid.stencil import VISCOSITY, Stencils, field
from surrogate_net.symbolic.expr import Expr, call, total

U = tuple(map(field, VELOCITY))
PAIRS = tuple(combinations(AXES, 2))
UPPER = {(i, j): AXIS_NAMES[i] + AXIS_NAMES[j] for i, j in combinations_with_replacement(AXES, 2)}
STRESS = {place: f"tau_{pair}" for place, pair in UPPER.items()}  # the fields of a closure that gives a stress


def to_edge(s: Stencils, value: Expr, i: int, j: int) -> Expr:
    """From the centres to where flux ij sits."""
    if i == j:
        return value
    pair = value + s.shift(value, min(i, j), -1)
    return 0.25 * (pair + s.shift(pair, max(i, j), -1))


def advective_flux(s: Stencils, i: int, j: int) -> Expr:
    """Of u_i, along j."""
    if i == j:
        return s.to_centre(U[i], i) ** 2
    if i in s.grid.stretched:
        below, own = (width / (4 * s.gap(i)) for width in (s.shift(s.width(i), i, -1), s.width(i)))
        return (U[i] + s.shift(U[i], j, -1)) * (below * s.shift(U[j], i, -1) + own * U[j])
    i, j = sorted((i, j))
    return 0.25 * ((U[i] + s.shift(U[i], j, -1)) * (U[j] + s.shift(U[j], i, -1)))


def deformation(s: Stencils, i: int, j: int) -> Expr:
    """∂u_i/∂x_j + ∂u_j/∂x_i, which is twice the strain rate, where flux ij sits."""
    if i == j:
        return (s.shift(U[i], i, 1) - U[i]) * (2 / s.width(i))
    i, j = sorted((i, j))
    return s.slope_at_face(U[i], j) + s.slope_at_face(U[j], i)


def given_stress(s: Stencils, i: int, j: int) -> Expr:
    """τ_ij, which is stored at the centres, where flux ij sits."""
    return to_edge(s, field(STRESS[min(i, j), max(i, j)]), i, j)


def fluxes(s: Stencils, viscosity: Expr, eddy_viscosity: Expr, i: int, has_stress: bool) -> list[Expr]:
    """Of u_i, outwards through the lower face of its control volume along each axis."""

    def flux(j: int) -> Expr:
        value = (viscosity + to_edge(s, eddy_viscosity, i, j)) * deformation(s, i, j) - advective_flux(s, i, j)
        if has_stress:
            value -= given_stress(s, i, j)
        return s.shift(value, j, -1) if i == j else value

    return [flux(j) for j in AXES]


def acceleration(s: Stencils, lower: list[Expr], i: int) -> Expr:
    """∂u_i/∂t without the pressure gradient, from its fluxes."""
    return total((s.shift(lower[j], j, 1) - lower[j]) * (1 / (s.gap(j) if j == i else s.width(j))) for j in AXES)


def divergence(s: Stencils) -> Expr:
    return total(s.slope_at_centre(U[i], i) for i in AXES)


def diffusion_along(s: Stencils, i: int, j: int) -> Expr:
    """ν ∂²u_i/∂x_j²."""
    first, second = (s.slope_at_centre, s.slope_at_face)[:: 1 if i == j else -1]
    return VISCOSITY * second(first(U[i], j), j)


def per_cell(s: Stencils, value: Expr, *axes: int) -> Expr:
    """A value on the faces across `axes`, as the cells share it. Along a plain axis the total is the same unshared."""
    for axis in axes:
        value = value if s.grid.is_plain(axis) else s.to_centre(value, axis)
    return value


def volume_weighted(s: Stencils, value: Expr) -> Expr:
    """So that its plain mean over the cells is the mean over the box."""
    for axis in s.grid.stretched:
        value *= s.width(axis) / s.spacing(axis)
    return value


def kinetic_energy(s: Stencils) -> Expr:
    return 0.5 * total(per_cell(s, U[i] * U[i], i) for i in AXES)


def dissipation(s: Stencils, viscosity: Expr) -> Expr:
    """Its mean is exactly the rate at which the scheme's viscous term removes kinetic energy."""
    normal = 0.5 * viscosity * total(deformation(s, i, i) ** 2 for i in AXES)
    return normal + total(per_cell(s, to_edge(s, viscosity, i, j) * deformation(s, i, j) ** 2, i, j) for i, j in PAIRS)


def stress_dissipation(s: Stencils) -> Expr:
    """The same for τ_ij."""
    normal = 0.5 * total(given_stress(s, i, i) * deformation(s, i, i) for i in AXES)
    return -normal - total(per_cell(s, given_stress(s, i, j) * deformation(s, i, j), i, j) for i, j in PAIRS)


def advective_cfl_rate(s: Stencils) -> Expr:
    """Σ |u_i| / Δx_i: the Courant number of a unit step."""
    return total(
        call("max_or_first", abs(U[i]), abs(s.shift(U[i], i, 1))) * (1 / s.width(i)) for i in s.grid.active_axes
    )


def shortest_wave(s: Stencils, axes: Iterable[int]) -> Expr:
    """The squared wavenumber, as differences see it, of the shortest wave along `axes`."""
    return total(4 / s.width(i) ** 2 for i in axes)


def shear_viscosity(s: Stencils, eddy_viscosity: Expr, j: int) -> Expr:
    """What damps the shortest wave across the thin cells of axis j: ν_t as it is on the edges.

    The normal strain there is minus the sum of the others, so it has no short waves of its own.
    """
    first, second = (abs(s.to_centre(to_edge(s, eddy_viscosity, i, j), j)) for i in AXES if i != j)
    return call("max_or_first", first, second)
