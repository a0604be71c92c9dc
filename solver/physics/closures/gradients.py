"""The velocity gradient at a cell's centre, in each form that a closure may choose, and the Q criterion.

On the staggered grid ∂u_i/∂x_i lies at the centre, and the other components on the edges. Their mean over four edges
smooths only those others, which lowers the vorticity more than the strain. With F_i the filter ¼ ½ ¼ along axis i,
and G the central differences of the velocity at the centres:

    staggered    G_ij off the diagonal, and the cell's own differences on it
    central      G_ij throughout; G_ii is F_i of the cell's own difference
    consistent   G_ij filtered along the two axes other than j

The last is the gradient of one filtered field without divergence. So it has no trace, and in a periodic, uniform box
the means of S_ij S_ij and Ω_ij Ω_ij are equal. The last two reach past the halo of the velocity, so they read the
cells' own differences from the stored fields in `DIAGONAL`.
"""

from typing import Literal

from solver.grid.grid import AXES
from solver.grid.stencil import Stencils, field
from solver.physics.equations import PAIRS, U
from solver.physics.fields import DIAGONAL
from surrogate_net.symbolic.expr import Expr, call, total

GradientForm = Literal["staggered", "central", "consistent"]


def _central_slope(s: Stencils, value: Expr, axis: int) -> Expr:
    return (s.shift(value, axis, 1) - s.shift(value, axis, -1)) * (1 / (s.gap(axis) + s.shift(s.gap(axis), axis, 1)))


def _staggered(s: Stencils, i: int, j: int) -> Expr:
    """The difference is taken in the fields' precision, so a fast mean flow costs no digits."""
    if i == j:
        return call("convert", s.shift(U[i], i, 1) - U[i]) * (1 / s.width(i))
    across = s.shift(U[i], j, 1) - s.shift(U[i], j, -1)
    return call("convert", across + s.shift(across, i, 1)) * (0.5 / (s.gap(j) + s.shift(s.gap(j), j, 1)))


def gradient(s: Stencils, i: int, j: int, form: GradientForm = "staggered") -> Expr:
    """∂u_i/∂x_j."""
    if form == "staggered" or s.grid.is_flat(j) or (form == "central" and i != j):
        return _staggered(s, i, j)
    own = call("convert", field(DIAGONAL[i]))
    if i == j:
        return s.filtered(own, AXES if form == "consistent" else [i])
    value = _staggered(s, i, j)
    if not s.grid.is_flat(i):  # F_i u = u + (h²/4) ∂²u/∂x_i²
        value += s.width(i) ** 2 / 4 * _central_slope(s, _central_slope(s, own, i), j)
    return s.filtered(value, [3 - i - j])


def q_criterion(s: Stencils) -> Expr:
    """Q = −g_ij g_ji / 2. Each product is formed where its factors lie, so that Q sums to 0 over a closed box."""

    def on_edge(i: int, j: int) -> Expr:
        return call("convert", U[i] - s.shift(U[i], j, -1)) * (1 / s.gap(j))

    crossed = total(s.to_centre(s.to_centre(on_edge(i, j) * on_edge(j, i), i), j) for i, j in PAIRS)
    return -0.5 * total(_staggered(s, i, i) ** 2 for i in AXES) - crossed
