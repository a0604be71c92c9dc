"""All that a closure can know at one cell's centre. Every named quantity follows from it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple

from solver.grid.grid import AXES, AXIS_NAMES, VELOCITY
from solver.grid.stencil import VISCOSITY, Stencils, field
from solver.physics.closures.gradients import GradientForm, gradient, q_criterion
from solver.physics.equations import U
from surrogate_net.symbolic.expr import ZERO, Expr, as_expr, call, total, variable

FAR = 1e15  # the distance to a wall where there is none
GRADIENT = {(i, j): f"d{VELOCITY[i]}d{AXIS_NAMES[j]}" for i, j in product(AXES, AXES)}
SIZES = ("dx", "dy", "dz")
Tensor = dict[tuple[int, int], Expr]


class Walls(NamedTuple):
    flat: Mapping[tuple[int, int], list[Expr]]  # the velocity of the wall at each (axis, side)
    bodies: bool


NO_WALLS = Walls({}, False)


@dataclass(frozen=True)
class Point:
    gradient: Tensor  # [i, j] is ∂u_i/∂x_j
    sizes: list[Expr]
    delta: Expr
    viscosity: Expr
    position: list[Expr]
    velocity: list[Expr]
    wall_distance: Expr | None
    wall_velocity: list[Expr]
    dynamic_coefficient: Expr
    q_criterion: Expr
    is_flat: bool = False

    @property
    def strain(self) -> Tensor:
        g = self.gradient
        return {(i, j): g[i, i] if i == j else 0.5 * (g[min(i, j), max(i, j)] + g[max(i, j), min(i, j)]) for i, j in g}

    @property
    def vorticity(self) -> list[Expr]:
        return [self.gradient[(i + 2) % 3, (i + 1) % 3] - self.gradient[(i + 1) % 3, (i + 2) % 3] for i in AXES]

    def scaled(self, length: float, speed: float) -> Point:
        """In other units, in which the present units of length and speed have these sizes."""
        return replace(
            self,
            gradient={place: speed / length * value for place, value in self.gradient.items()},
            sizes=[length * size for size in self.sizes],
            delta=length * self.delta,
            viscosity=length * speed * self.viscosity,
            position=[length * x for x in self.position],
            velocity=[speed * u for u in self.velocity],
            wall_distance=self.wall_distance and length * self.wall_distance,
            wall_velocity=[speed * u for u in self.wall_velocity],
            q_criterion=(speed / length) ** 2 * self.q_criterion,
        )


def _nearest_wall(s: Stencils, walls: Walls) -> tuple[Expr | None, list[Expr]]:
    found = [(abs(s.position(axis) - s.end(axis, side)), moving) for (axis, side), moving in walls.flat.items()]
    found += [(call("convert", field("body_distance")), [ZERO] * 3)] * walls.bodies
    if not found:
        return None, [ZERO] * 3
    distance, wall = found[0]
    for other, moving in found[1:]:
        pairs = zip(moving, wall, strict=True)
        wall = [a if a is b else call("select", call("less", other, distance), a, b) for a, b in pairs]
        distance = call("min", distance, other)
    return distance, wall


def point_on(s: Stencils, walls: Walls = NO_WALLS, form: GradientForm = "staggered") -> Point:
    sizes = [s.width(axis) for axis in s.grid.active_axes]
    delta = sizes[0] ** (1 / len(sizes))
    for size in sizes[1:]:
        delta *= size ** (1 / len(sizes))
    return Point(
        {(i, j): gradient(s, i, j, form) for i, j in product(AXES, AXES)},
        [s.width(axis) for axis in AXES],
        delta,
        VISCOSITY,
        [s.position(axis) for axis in AXES],
        [call("convert", s.to_centre(U[i], i)) for i in AXES],
        *_nearest_wall(s, walls),
        call("convert", field("dynamic_coefficient")),
        q_criterion(s),
        is_flat=len(sizes) < 3,
    )


def _cube_root(x: Expr) -> Expr:
    """A compiler vectorises no call. Halley's method starts from x^(85/256), within 10% from 1e-30 to 1e30."""
    root = call("sqrt", call("sqrt", x))
    for _ in range(3):
        root = call("sqrt", call("sqrt", x * root))
    for _ in range(3):
        root *= (root**3 + 2 * x) / (2 * root**3 + x)
    return root


def point_of_columns(own_delta: bool) -> Point:
    """One whose variables are the names of a table's columns. Velocities are relative to the nearest wall."""
    dx, dy, dz = sizes = list(map(variable, SIZES))
    g = {place: variable(name) for place, name in GRADIENT.items()}
    return Point(
        gradient=g,
        sizes=sizes,
        delta=variable("delta") if own_delta else _cube_root(dx * dy * dz),
        viscosity=variable("nu"),
        position=list(map(variable, AXIS_NAMES)),
        velocity=list(map(variable, VELOCITY)),
        wall_distance=variable("wall_distance"),
        wall_velocity=[ZERO] * 3,
        dynamic_coefficient=variable("dynamic_coefficient"),
        q_criterion=-0.5 * total(g[i, j] * g[j, i] for i, j in g),
    )


def columns_of(point: Point) -> dict[str, Expr]:
    """What that table holds for `point`, but for the dynamic coefficient."""
    return {
        **{name: point.gradient[place] for place, name in GRADIENT.items()},
        **dict(zip((*SIZES, *AXIS_NAMES), point.sizes + point.position, strict=True)),
        **{name: point.velocity[i] - point.wall_velocity[i] for i, name in enumerate(VELOCITY)},
        "nu": point.viscosity,
        "delta": point.delta,
        "q_criterion": point.q_criterion,
        "wall_distance": point.wall_distance or as_expr(FAR),
    }
