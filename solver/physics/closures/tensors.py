"""The symmetric tensors that a closure's stress is built from: Pope's basis, and the axes of the grid or the strain."""

from collections.abc import Sequence
from functools import reduce
from itertools import product
from typing import NamedTuple

from solver.grid.grid import AXES
from solver.physics.closures.point import Point, Tensor
from solver.physics.equations import UPPER
from surrogate_net.symbolic.expr import Expr, Operand, as_expr, call, total

# Each is the traceless part of X + Xᵀ for this product X of S and Ω, or of X alone if that is one matrix's power.
_BASIS = {
    f"t{n}": word for n, word in enumerate(["S", "SW", "SS", "WW", "WSS", "WWS", "WSWW", "SWSS", "WWSS", "WSSWW"], 1)
}
Vector = Sequence[Expr]


class Frame(NamedTuple):
    """The strain's eigenvalues, largest first; its unit eigenvectors; and the vorticity along them."""

    strains: Vector
    axes: list[Vector]
    vorticity: Vector


def contract(a: Tensor, b: Tensor) -> Expr:
    """a_ij b_ij, for symmetric tensors."""
    return total(a[i, i] * b[i, i] for i in AXES) + 2 * total(a[i, j] * b[i, j] for i, j in UPPER if i < j)


def _times(a: Tensor, b: Tensor) -> Tensor:
    return {(i, j): total(a[i, k] * b[k, j] for k in AXES) for i, j in product(AXES, AXES)}


def _traceless(a: Tensor) -> Tensor:
    mean = total(a[i, i] for i in AXES) / 3
    return {(i, j): value - mean * (i == j) for (i, j), value in a.items()}


def _dot(a: Vector, b: Vector) -> Expr:
    return total(x * y for x, y in zip(a, b, strict=True))


def _cross(a: Vector, b: Vector) -> Vector:
    return [a[i - 2] * b[i - 1] - a[i - 1] * b[i - 2] for i in AXES]


def _unit(a: Vector) -> Vector:
    return [x * (1 / call("sqrt", _dot(a, a))) for x in a]


def _either(low: Operand, high: Operand, a: Vector, b: Vector) -> Vector:
    """a where low < high, and b elsewhere."""
    return [call("select", call("less", low, high), x, y) for x, y in zip(a, b, strict=True)]


def _signed(x: Expr, a: Vector) -> Vector:
    """−a where x is negative, and a elsewhere."""
    return _either(x, 0, [-value for value in a], a)


def _between(a: Vector, tensor: Tensor, b: Vector) -> Expr:
    return _dot(a, [_dot([tensor[i, j] for j in AXES], b) for i in AXES])


def _lone_axis(a: Tensor) -> tuple[Expr, Vector]:
    """For a traceless a with a_ij a_ij = 6: det a, and the eigenvector of the eigenvalue that lies furthest out.

    That has the sign of det a and is at least √3 from the others, so nothing here cancels, however close those two are.
    """
    rows = [[a[i, j] for j in AXES] for i in AXES]
    det = _dot(rows[0], _cross(rows[1], rows[2]))
    root = 3**0.5 + (1 - 3**0.5 / 2) * abs(det)
    for _ in range(3):  # Newton's method on λ³ − 3λ = |det|, from within 0.01
        root = (2 * root**3 + abs(det)) / (3 * root**2 - 3)
    (root,) = _signed(det, [root])
    rows = [[a[i, j] - root * (i == j) for j in AXES] for i in AXES]
    # Each of these lies along the eigenvector, and the one with the largest diagonal entry is the longest.
    x, y, z = (_cross(rows[i - 2], rows[i - 1]) for i in AXES)
    return det, _unit(_either(call("max", x[0], y[1]), z[2], z, _either(x[0], y[1], y, x)))


def eigenframe(point: Point) -> Frame:
    """Without branches or iteration counts that vary. The frame is right-handed, with ω·e1 ≥ 0 and ω·e3 ≥ 0."""
    strain, vorticity = point.strain, point.vorticity
    a = _traceless(_traceless(strain))  # of a pure expansion, the first leaves rounding errors that have a trace
    a = {place: value * (1 / call("sqrt", contract(a, a) / 6 + 1e-36)) for place, value in a.items()}
    det, lone = _lone_axis(a)
    x, y, z = lone
    p = _unit(_either(abs(y), abs(x), [-z, 0 * x, x], [0 * x, z, -y]))
    q = _cross(lone, p)
    # The larger eigenvalue's direction within the plane of p and q.
    half, off = (_between(p, a, p) - _between(q, a, q)) / 2, _between(p, a, q)
    long = abs(half) + call("sqrt", half**2 + off**2) + 1e-15
    cos, sin = _unit(_either(half, 0, [off, long], [long, off]))
    larger, smaller = ([c * p[i] + s * q[i] for i in AXES] for c, s in ((cos, sin), (-sin, cos)))
    ends = _either(det, 0, larger, lone), _either(det, 0, lone, smaller)
    first, last = (_signed(_dot(axis, vorticity), axis) for axis in ends)
    axes = [first, _cross(last, first), last]
    return Frame([_between(e, strain, e) for e in axes], axes, [_dot(e, vorticity) for e in axes])


def basis(point: Point) -> dict[str, Tensor]:
    g, found = point.gradient, {}
    matrices = {"S": point.strain, "W": {(i, j): 0.5 * (g[i, j] - g[j, i]) for i, j in g}}
    for name, word in _BASIS.items():
        x = reduce(_times, (matrices[letter] for letter in word))
        found[name] = _traceless({(i, j): x[i, j] + x[j, i] * (len(set(word)) > 1) for i, j in UPPER})
    return found


def tensors(point: Point) -> dict[str, Tensor]:
    """By the names that a closure's `stress` table uses."""
    g, axes = point.gradient, eigenframe(point).axes
    found = basis(point)
    for (m, n), pair in UPPER.items():
        found[pair] = {place: as_expr(place == (m, n)) for place in UPPER}
        found[f"e{m + 1}{n + 1}"] = {
            (i, j): axes[m][i] * axes[n][j] + axes[n][i] * axes[m][j] * (m != n) for i, j in UPPER
        }
    found["gg"] = {(i, j): total(point.sizes[k] ** 2 * g[i, k] * g[j, k] for k in AXES) for i, j in UPPER}
    return dict(sorted(found.items()))
