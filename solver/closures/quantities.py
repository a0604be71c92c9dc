"""The local quantities that a closure's formulas may name, at the cell's centre. docs/closures.md lists them."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import combinations, product
from typing import NamedTuple

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from solver.flow.equations import U
from solver.kernels.grid import AXES, AXIS_NAMES, VELOCITY
from solver.kernels.stencil import VISCOSITY, Stencils, field
from surrogate_net.symbolic.expr import ZERO, Expr, as_expr, call, clip, horner, total

_UPPER = [(i, j) for i, j in product(AXES, AXES) if i <= j]
_FAR, _TINY = 1e15, 1e-30
Tensor = dict[tuple[int, int], Expr]


class Walls(NamedTuple):
    flat: Mapping[tuple[int, int], list[Expr]]  # the velocity of the wall at each (axis, side)
    bodies: bool


NO_WALLS = Walls({}, False)


def _gradient(s: Stencils, i: int, j: int) -> Expr:
    """∂u_i/∂x_j. The difference is taken in the fields' precision, so a fast mean flow costs no digits."""
    if i == j:
        return call("convert", s.shift(U[i], i, 1) - U[i]) * (1 / s.width(i))
    across = s.shift(U[i], j, 1) - s.shift(U[i], j, -1)
    return call("convert", across + s.shift(across, i, 1)) * (0.5 / (s.gap(j) + s.shift(s.gap(j), j, 1)))


def _contract(a: Tensor, b: Tensor) -> Expr:
    """a_ij b_ij, for symmetric tensors."""
    return total(a[i, i] * b[i, i] for i in AXES) + 2 * total(a[i, j] * b[i, j] for i, j in _UPPER if i < j)


def _singular_values(g: Tensor, det: Expr) -> list[Expr]:
    """Largest first. That one solves a cubic, and the others follow from the invariants, without cancellation."""
    square = {(i, j): total(g[k, i] * g[k, j] for k in AXES) for i, j in _UPPER}
    mean = total(square[i, i] for i in AXES) / 3 + _TINY
    a = {(i, j): value / mean - (i == j) for (i, j), value in square.items()}
    radius = call("sqrt", _contract(a, a) / 6 + 1e-20)
    cubic = a[0, 0] * (a[1, 1] * a[2, 2] - a[1, 2] ** 2) - a[1, 1] * a[0, 2] ** 2
    cubic += a[0, 1] * (2 * a[0, 2] * a[1, 2] - a[0, 1] * a[2, 2])
    # cos(θ/3) is a smooth function of cos(θ/2), so a polynomial can stand for it.
    half_angle = call("sqrt", clip(0.5 + cubic / (4 * radius**3), 0, 1))
    series = Chebyshev.interpolate(lambda t: np.cos(2 / 3 * np.arccos((t + 1) / 2)), 12).convert(kind=Polynomial)
    largest = mean * (1 + 2 * radius * horner(2 * half_angle - 1, map(float, series.coef)))
    pairs = list(combinations(AXES, 2))
    minors = total((g[i, k] * g[j, m] - g[i, m] * g[j, k]) ** 2 for i, j in pairs for k, m in pairs)
    both = (det / call("sqrt", largest)) ** 2
    half_sum = call("max", minors - both, 0) / (2 * largest)
    middle = call("min", half_sum + call("sqrt", call("max", half_sum**2 - both, 0)), largest)
    return [call("sqrt", value) for value in (largest, middle, call("min", both / (middle + _TINY), middle))]


def _near_walls(s: Stencils, walls: Walls, velocity: list[Expr]) -> dict[str, Expr]:
    """y⁺ comes from the speed past the nearest wall, by the law u⁺ = min(y⁺, 8.3 y⁺^(1/7)) of Werner & Wengle."""
    found = [(abs(s.position(axis) - s.end(axis, side)), moving) for (axis, side), moving in walls.flat.items()]
    found += [(call("convert", field("body_distance")), [ZERO] * 3)] * walls.bodies
    if not found:
        return {"wall_distance": as_expr(_FAR), "y_plus": as_expr(_FAR)}
    distance, wall = found[0]
    for other, moving in found[1:]:
        pairs = zip(moving, wall, strict=True)
        wall = [a if a is b else call("select", call("less", other, distance), a, b) for a, b in pairs]
        distance = call("min", distance, other)
    speed = call("sqrt", total((u - u_wall) ** 2 for u, u_wall in zip(velocity, wall, strict=True)))
    reynolds = speed * distance / call("max", VISCOSITY, 1e-20) + _TINY
    logarithmic = reynolds / 8.3 / call("sqrt", call("sqrt", call("sqrt", reynolds / 8.3)))
    return {"wall_distance": distance, "y_plus": call("max", call("sqrt", reynolds), logarithmic)}


def quantities(s: Stencils, walls: Walls = NO_WALLS) -> dict[str, Expr]:
    g = {(i, j): _gradient(s, i, j) for i, j in product(AXES, AXES)}
    strain = {(i, j): g[i, i] if i == j else 0.5 * (g[min(i, j), max(i, j)] + g[max(i, j), min(i, j)]) for i, j in g}
    strain_squared = {(i, j): total(strain[i, k] * strain[k, j] for k in AXES) for i, j in _UPPER}
    vorticity = [g[(i + 2) % 3, (i + 1) % 3] - g[(i + 1) % 3, (i + 2) % 3] for i in AXES]
    stretching = [total(strain[i, j] * vorticity[j] for j in AXES) for i in AXES]
    enstrophy, ss = total(w * w for w in vorticity), _contract(strain, strain)
    sizes = [s.width(axis) for axis in AXES if not s.grid.is_flat(axis)]
    delta = sizes[0] ** (1 / len(sizes))
    for size in sizes[1:]:
        delta *= size ** (1 / len(sizes))

    def minor(i: int, j: int) -> Expr:
        return g[1, i] * g[2, j] - g[1, j] * g[2, i]

    det = ZERO if len(sizes) < 3 else total(g[0, i] * minor((i + 1) % 3, (i + 2) % 3) for i in AXES)
    velocity = [call("convert", s.to_centre(U[i], i)) for i in AXES]
    return {
        **{f"d{VELOCITY[i]}d{AXIS_NAMES[j]}": value for (i, j), value in g.items()},
        **{f"s{AXIS_NAMES[i]}{AXIS_NAMES[j]}": strain[i, j] for i, j in _UPPER},
        **{f"omega_{AXIS_NAMES[i]}": vorticity[i] for i in AXES},
        "strain": call("sqrt", 2 * ss),
        "vorticity": call("sqrt", enstrophy),
        "ss": ss,
        "ww": 0.5 * enstrophy,
        "sss": _contract(strain, strain_squared),
        "wsw": total(w * stretch for w, stretch in zip(vorticity, stretching, strict=True)),
        "wssw": total(stretch * stretch for stretch in stretching),
        "det": det,
        **{f"sigma{n}": value for n, value in enumerate(_singular_values(g, det), 1)},
        "delta": delta,
        **{f"d{AXIS_NAMES[axis]}": s.width(axis) for axis in AXES},
        **{AXIS_NAMES[axis]: s.position(axis) for axis in AXES},
        **dict(zip(VELOCITY, velocity, strict=True)),
        **_near_walls(s, walls, velocity),
        "dynamic_coefficient": call("convert", field("dynamic_coefficient")),
        "nu": VISCOSITY,
    }
