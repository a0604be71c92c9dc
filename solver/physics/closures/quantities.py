"""The local quantities that a closure's formulas may name, at the cell's centre. docs/closures.md lists them."""

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from solver.grid.grid import AXES, AXIS_NAMES, VELOCITY
from solver.grid.stencil import Stencils
from solver.physics.closures.point import FAR, GRADIENT, NO_WALLS, Point, Tensor, Walls, point_on
from solver.physics.closures.tensors import basis, contract, eigenframe
from solver.physics.equations import PAIRS, UPPER
from surrogate_net.symbolic.expr import ZERO, Expr, as_expr, call, clip, horner, total

_TINY = 1e-30


def _singular_values(g: Tensor, det: Expr) -> list[Expr]:
    """Largest first. That one solves a cubic, and the others follow from the invariants, without cancellation."""
    square = {(i, j): total(g[k, i] * g[k, j] for k in AXES) for i, j in UPPER}
    mean = total(square[i, i] for i in AXES) / 3 + _TINY
    a = {(i, j): value / mean - (i == j) for (i, j), value in square.items()}
    radius = call("sqrt", contract(a, a) / 6 + 1e-20)
    cubic = a[0, 0] * (a[1, 1] * a[2, 2] - a[1, 2] ** 2) - a[1, 1] * a[0, 2] ** 2
    cubic += a[0, 1] * (2 * a[0, 2] * a[1, 2] - a[0, 1] * a[2, 2])
    # cos(θ/3) is a smooth function of cos(θ/2), so a polynomial can stand for it.
    half_angle = call("sqrt", clip(0.5 + cubic / (4 * radius**3), 0, 1))
    series = Chebyshev.interpolate(lambda t: np.cos(2 / 3 * np.arccos((t + 1) / 2)), 12).convert(kind=Polynomial)
    largest = mean * (1 + 2 * radius * horner(2 * half_angle - 1, map(float, series.coef)))
    minors = total((g[i, k] * g[j, m] - g[i, m] * g[j, k]) ** 2 for i, j in PAIRS for k, m in PAIRS)
    both = (det / call("sqrt", largest)) ** 2
    half_sum = call("max", minors - both, 0) / (2 * largest)
    middle = call("min", half_sum + call("sqrt", call("max", half_sum**2 - both, 0)), largest)
    return [call("sqrt", value) for value in (largest, middle, call("min", both / (middle + _TINY), middle))]


def _y_plus(point: Point) -> Expr:
    """From the speed past the nearest wall, by the law u⁺ = min(y⁺, 8.3 y⁺^(1/7)) of Werner & Wengle."""
    if point.wall_distance is None:
        return as_expr(FAR)
    speed = call(
        "sqrt", total((u - u_wall) ** 2 for u, u_wall in zip(point.velocity, point.wall_velocity, strict=True))
    )
    reynolds = speed * point.wall_distance / call("max", point.viscosity, 1e-20) + _TINY
    logarithmic = reynolds / 8.3 / call("sqrt", call("sqrt", call("sqrt", reynolds / 8.3)))
    return call("max", call("sqrt", reynolds), logarithmic)


def at_point(point: Point) -> dict[str, Expr]:
    g, strain, vorticity, frame = point.gradient, point.strain, point.vorticity, eigenframe(point)
    shear = {(i, j): g[i, j] + g[j, i] for i, j in PAIRS}  # 2 S_ij, which saves the products by ½
    mixed = total(shear[i, j] ** 2 * (g[i, i] + g[j, j]) for i, j in PAIRS) + shear[0, 1] * shear[0, 2] * shear[1, 2]
    stretching = [total(strain[i, j] * vorticity[j] for j in AXES) for i in AXES]
    enstrophy = total(w * w for w in vorticity)
    ss = total(g[i, i] ** 2 for i in AXES) + 0.5 * total(value**2 for value in shear.values())

    def minor(i: int, j: int) -> Expr:
        return g[1, i] * g[2, j] - g[1, j] * g[2, i]

    det = ZERO if point.is_flat else total(g[0, i] * minor((i + 1) % 3, (i + 2) % 3) for i in AXES)
    return {
        **{name: g[place] for place, name in GRADIENT.items()},
        **{f"s{pair}": strain[place] for place, pair in UPPER.items()},
        **{f"omega_{AXIS_NAMES[i]}": vorticity[i] for i in AXES},
        "strain": call("sqrt", 2 * ss),
        "vorticity": call("sqrt", enstrophy),
        "ss": ss,
        "ww": 0.5 * enstrophy,
        "q_criterion": point.q_criterion,
        "sss": total(g[i, i] ** 3 for i in AXES) + 0.75 * mixed,
        "wsw": total(w * stretch for w, stretch in zip(vorticity, stretching, strict=True)),
        "wssw": total(stretch * stretch for stretch in stretching),
        "det": det,
        **{f"sigma{n}": value for n, value in enumerate(_singular_values(g, det), 1)},
        "delta": point.delta,
        **{f"d{letter}": size for letter, size in zip(AXIS_NAMES, point.sizes, strict=True)},
        **dict(zip(AXIS_NAMES, point.position, strict=True)),
        **dict(zip(VELOCITY, point.velocity, strict=True)),
        "wall_distance": point.wall_distance or as_expr(FAR),
        "y_plus": _y_plus(point),
        "dynamic_coefficient": point.dynamic_coefficient,
        "nu": point.viscosity,
        **{f"strain{n + 1}": frame.strains[n] for n in AXES},
        **{f"omega{n + 1}": frame.vorticity[n] for n in AXES},
        **{f"e{n + 1}_{AXIS_NAMES[i]}": frame.axes[n][i] for n in AXES for i in AXES},
        **{f"{name}_{pair}": tensor[place] for name, tensor in basis(point).items() for place, pair in UPPER.items()},
    }


def quantities(s: Stencils, walls: Walls = NO_WALLS) -> dict[str, Expr]:
    return at_point(point_on(s, walls))
