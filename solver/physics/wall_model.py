"""The wall law at work, on the elements of modelled faces and bodies alike.

The law gives u_τ from the velocity at the matching height. The wall's stress is then k times the velocity along it at
the first point off it, with the friction factor k that gives the stress the part u_τ² along the matched velocity.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from solver.grid.backend import Backend
from solver.grid.grid import AXES, AXIS_NAMES, VELOCITY
from solver.grid.interpolation import Interpolation, trilinear
from solver.grid.row_function import over, padded_length
from solver.physics.wall_law import WallLaw
from surrogate_net.arrays import Array
from surrogate_net.errors import InputError
from surrogate_net.symbolic.expr import ZERO, Expr, call, total, variable

# Eddies are not resolved within about three cells of a wall, in any direction, so the mean speed is wrong there.
UNRESOLVED_CELLS = 3
# Of the depth. A logarithmic profile has its mean speed at 1/e, so friction depends least on the closure there.
HIGHEST_MATCHING = 1 / np.e
# Of the matched speed. A first point that is slower gets less stress, since its direction then means nothing.
SLOWEST_FIRST = 0.2
_ROUGHEST = 0.2  # of the matching height

_FIRST, _MATCHED, _NORMAL = ([f"{role}_{u}" for u in VELOCITY] for role in ("first", "matched", "normal"))
_COLUMNS = (*_FIRST, *_MATCHED, *_NORMAL, *AXIS_NAMES, "first_height", "height", "roughness", "slowest", "nu")


class Elements(NamedTuple):
    """Places at which the law is evaluated, with a row for each."""

    firsts: Array  # x, y and z of the first point off the wall
    normals: Array  # into the fluid
    first_heights: Array
    heights: Array  # at which the velocity is matched
    roughness: Array
    slowest: Array  # as a share of the matched speed

    @property
    def on_wall(self) -> Array:
        return self.firsts - self.first_heights[:, None] * self.normals

    @property
    def matched(self) -> Array:
        return self.on_wall + self.heights[:, None] * self.normals


def require_roughness(name: str, roughness: float | None, height: float) -> None:
    """The law must be matched well above the roughness length."""
    if roughness and roughness > _ROUGHEST * height:
        raise InputError(
            f"{name}.roughness = {roughness:g} is over {_ROUGHEST:g} of the height at which the wall model reads the "
            f"velocity, {height:.4g}; it is the length z0 of the log law, about 1/30 of a sand grain's size"
        )


def _along_wall(velocity: Sequence[str]) -> tuple[list[Expr], Expr]:
    """Its part along the wall, and its component away from it."""
    pairs = list(zip(map(variable, velocity), map(variable, _NORMAL), strict=True))
    away = total(u * n for u, n in pairs)
    return [u - away * n for u, n in pairs], away


def _dot(a: list[Expr], b: list[Expr]) -> Expr:
    return total(x * y for x, y in zip(a, b, strict=True))


class WallModel:
    """`parts` are the elements of each wall in this rank's block. All ranks must make the same calls."""

    def __init__(
        self, law: WallLaw, mode: str, parts: Sequence[Elements], backend: Backend, apertures: Array | None
    ) -> None:
        self._backend, grid = backend, backend.grid
        self.elements = every = Elements(*map(np.concatenate, zip(*parts, strict=True)))
        ends = np.cumsum([0, *(len(part.heights) for part in parts)])
        self.rows, self.count = [slice(*pair) for pair in pairwise(ends.tolist())], int(ends[-1])

        columns = [(i, trilinear(grid, i, points)) for points in (every.firsts, every.matched) for i in AXES]
        self._table = np.ones((len(_COLUMNS), padded_length(max(self.count, 1))))
        self._velocities = Interpolation(backend.fields.each(VELOCITY), columns, self._table.shape[1])
        # Cut cells store the velocity times the aperture, so this gives the mean over what is open.
        self._scales = None if apertures is None else 1 / np.maximum(self._velocities(list(apertures)), 1e-2)
        self._table[6:-1, : self.count] = *every.normals.T, *every.on_wall.T, *every[2:]
        self._table[-1] = backend.stencils.settings["viscosity"]

        (first, _), (along, away) = _along_wall(_FIRST), _along_wall(_MATCHED)
        speed = call("sqrt", _dot(along, along)) + 1e-15
        quantities = {name: variable(name) for name in _COLUMNS}
        quantities |= {"speed": speed, "normal_velocity": away, "first_speed": call("sqrt", _dot(first, first))}
        if not grid.ranks.any(every.roughness.any()):
            quantities["roughness"] = ZERO  # which drops that branch of the law
        function = law.formulas.expressions(quantities)
        stress = function.results["friction_velocity"] ** 2
        factor = stress / call("max", _dot(first, along) / speed, variable("slowest") * speed)
        self.stress_function = replace(function, results={"stress": stress})
        self._factor_function = replace(function, results={"factor": factor} | function.results)
        self.factors = self.friction_velocities = np.zeros(self.count)
        self.use(law, mode)

    def use(self, law: WallLaw, mode: str) -> None:
        """The same law, perhaps with another surrogate. A network that has none runs exact."""
        self.law, self.uses_surrogate = law, mode == "surrogate" and law.surrogate is not None
        model = law.network.compile("libm" if mode == "libm" else "exact") if law.network else None
        model = law.surrogate.compile() if law.surrogate and self.uses_surrogate else model
        self._factors = self._backend.row_function(self._factor_function, _COLUMNS, model)

    def update(self, wall_velocities: Iterable[tuple[slice, Array]] = ()) -> None:
        """Work out k and u_τ. Each wall that moves gives its rows and its velocity, (3, rows)."""
        self._table[:6] = self._velocities()
        if self._scales is not None:
            self._table[:6] *= self._scales
        for rows, velocity in wall_velocities:
            self._table[:6, rows] -= np.tile(velocity, (2, 1))
        self.factors, self.friction_velocities = self._factors(self._table)[:, : self.count]

    def evaluate(self, expressions: Sequence[Expr], rows: slice | Array) -> Array:
        """Parts of `stress_function` at the last update, by NumPy: [row, expression]."""
        return over(_COLUMNS, expressions).predict(self._table[:, rows].T)

    def stress(self, rows: slice) -> Array:
        """Over the density: a row of three components for each element."""
        return self.factors[rows, None] * self.evaluate(_along_wall(_FIRST)[0], rows)
