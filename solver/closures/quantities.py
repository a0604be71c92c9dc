"""The local quantities that a closure's formulas may name, at the cell's centre. docs/closures.md lists them."""

from __future__ import annotations

from itertools import product

from solver.flow.equations import U
from solver.kernels.grid import AXES, AXIS_NAMES, VELOCITY
from solver.kernels.stencil import VISCOSITY, Stencils
from surrogate_net.symbolic.expr import ZERO, Expr, call, total

_UPPER = [(i, j) for i, j in product(AXES, AXES) if i <= j]
Tensor = dict[tuple[int, int], Expr]


def _gradient(s: Stencils, i: int, j: int) -> Expr:
    """∂u_i/∂x_j. The difference is taken in the fields' precision, so a fast mean flow costs no digits."""
    if i == j:
        return call("convert", s.shift(U[i], i, 1) - U[i]) * (1 / s.width(i))
    across = s.shift(U[i], j, 1) - s.shift(U[i], j, -1)
    return call("convert", across + s.shift(across, i, 1)) * (0.5 / (s.gap(j) + s.shift(s.gap(j), j, 1)))


def _contract(a: Tensor, b: Tensor) -> Expr:
    """a_ij b_ij, for symmetric tensors."""
    return total(a[i, i] * b[i, i] for i in AXES) + 2 * total(a[i, j] * b[i, j] for i, j in _UPPER if i < j)


def quantities(s: Stencils) -> dict[str, Expr]:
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
        "det": ZERO if len(sizes) < 3 else total(g[0, i] * minor((i + 1) % 3, (i + 2) % 3) for i in AXES),
        "delta": delta,
        **{f"d{AXIS_NAMES[axis]}": s.width(axis) for axis in AXES},
        **{AXIS_NAMES[axis]: s.position(axis) for axis in AXES},
        **{VELOCITY[i]: call("convert", s.to_centre(U[i], i)) for i in AXES},
        "nu": VISCOSITY,
    }
