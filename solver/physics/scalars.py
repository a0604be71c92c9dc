"""The scalars that a flow carries, and their step. docs/scalars.md derives the scheme.

Wray's scheme cannot keep a scalar within its bounds, since it weights an old rate negatively. So a step is three
forward Euler steps E, each of about half of it, and then a mean with the start:

    c ← c + g (E₃ E₂ E₁ c − c).

They take the velocity as it is at the start, after the first stage, and at the end. Their lengths make the whole
second-order with those times. Across an implicit axis, each also takes a backward Euler step of molecular diffusion.
"""

from typing import NamedTuple

import numpy as np

from solver.case.case import Case
from solver.grid.backend import Assignments, Backend
from solver.grid.fields import Field
from solver.grid.stencil import Setting, argument, field
from solver.physics.bodies.union import BodyUnion
from solver.physics.fields import ScalarFields
from solver.physics.scalar_surfaces import BodySurfaces, finite_values
from solver.physics.sources import TIME, Sources
from solver.physics.transport import Transport
from surrogate_net.arrays import Array
from surrogate_net.symbolic.expr import ONE, ZERO, Expr, total, variable, variables

Face = tuple[int, int]  # its axis and side


class EulerStep(NamedTuple):
    """In shares of the step."""

    length: float
    start: float  # the time of its velocity and sources
    end: float  # the time of the boundary values that its result gets
    weight: float = 1.0  # of its result, in the mean with the scalar at the step's start


_WEIGHTS = np.array([15, 15, 14]) / 44  # of the three rates
_MEAN = float(1 - _WEIGHTS @ _WEIGHTS)
_FIRST, _SECOND, _THIRD = (_WEIGHTS / _MEAN).tolist()
EULER_STEPS = (EulerStep(_FIRST, 0, 8 / 15), EulerStep(_SECOND, 8 / 15, 1), EulerStep(_THIRD, 1, 1, _MEAN))
LEAST_STEEPNESS = 0.5  # that an adaptive step leaves to the limiter
_LENGTH, _WEIGHT, _PROGRESS = map(argument, ("length", "weight", "progress"))


def _towards(start: str, end: Expr, share: Expr) -> Expr:
    return field(start) + share * (end - field(start))


def _exchanges(case: Case, name: str) -> bool:
    """Whether the scalar needs a supply and an uptake."""
    return any(one.is_value or one.formula is not ZERO for one in case.scalars[name].bodies)


def modelled_walls(case: Case, name: str) -> list[Face]:
    """Those on which the scalar has a value."""
    conditions = case.scalars[name].on_faces(case.boundaries)
    return [face for face, one in conditions.items() if one.is_value and case.boundaries.face(*face).model]


def scalar_fields(case: Case) -> list[str]:
    names = ["fluid"] if case.scalars and case.bodies else []
    for number, name in enumerate(case.scalars):
        own = ScalarFields.of(number)
        names += [own.value, own.start, own.new, *((own.supply, own.uptake) if _exchanges(case, name) else ())]
        if modelled_walls(case, name):
            names.append(own.wall_diffusivity)
    return names


class Scalar:
    """One of them: its conditions, its fields and the kernel of an Euler step."""

    def __init__(
        self, case: Case, name: str, backend: Backend, sources: Sources, eddy: Expr, implicit_axis: int | None
    ) -> None:
        self.name, self.keys, self._backend, self._grid = name, case.scalars[name], backend, backend.grid
        self._number = list(case.scalars).index(name)
        self.names, self.conditions = ScalarFields.of(self._number), self.keys.on_faces(case.boundaries)
        self.field, self.start, self._new = backend.fields.each(self.names[:3])
        self.modelled, self.exchanges = modelled_walls(case, name), _exchanges(case, name)
        self._held = {face: one for face, one in self.conditions.items() if one.is_value}
        self._unsteady = [face for face, one in self._held.items() if TIME in variables([one.formula])]
        self._faces = case.boundaries
        for face in self._held:
            self.field.boundary.fix(*face, on_face=False)
        diffusivity = variable(Setting("diffusivity", self.keys.diffusivity))
        fluid, kinds = field("fluid") if case.bodies else ONE, case.boundaries.bounded_faces
        axis = implicit_axis if self.keys.diffusivity else None
        self.transport = Transport(
            backend.stencils, field(self.names.value), diffusivity, eddy, fluid, self._held, kinds, axis
        )
        self._euler = backend.kernel(self._euler_step(sources))
        self._solve = None
        if axis is not None:
            self._solve = backend.implicit_diffusion([self.field], self.keys.diffusivity)
            mean = _towards(self.names.start, field(self.names.new), _WEIGHT)
            self._mean = backend.kernel(Assignments("scalar_mean", {self.names.new: mean}))

    def _source(self, sources: Sources) -> Expr:
        """With the fluxes that are given on the faces of the box."""
        s, found = self._backend.stencils, sources.placed(sources.of_scalars[self._number])
        for (axis, side), condition in self.conditions.items():
            if not condition.is_value:
                flux = sources.placed(condition.formula, {axis: s.end(axis, side)})
                found += flux * (s.is_layer(axis, side * (s.grid.whole.cells[axis] - 1)) / s.width(axis))
        return self.transport.fluid * found

    def _euler_step(self, sources: Sources) -> Assignments:
        s, transport = self._backend.stencils, self.transport
        fluxes = {axis: transport.explicit_flux(axis) for axis in s.grid.active_axes}
        rate = self._source(sources) - total(s.slope_at_centre(flux, axis) for axis, flux in fluxes.items())
        result = transport.c + _LENGTH * rate
        if self.exchanges:  # implicitly, since a surface may lie as near to a centre as it likes
            result = (result + _LENGTH * field(self.names.supply)) / (1 + _LENGTH * field(self.names.uptake))
        if transport.implicit_axis is None:
            result = _towards(self.names.start, result, _WEIGHT)
        return Assignments("scalar", {self.names.new: result}, shared=list(fluxes.values()))

    def given_on(self, face: Face, time: float) -> Array:
        """The value or the flux on the block's part of a face, broadcast over [x, y, z]."""
        arguments = [*np.ix_(*self._grid.whole.face_positions(*face, None)), np.array(time)]
        place = f"at t = {time:g}, scalars.{self.name}.boundaries.{self._faces.name(*face)}"
        return self._grid.own_part(np.array(finite_values(self.conditions[face].formula, arguments, place), ndmin=3))

    def _impose(self, faces: list[Face], time: float) -> None:
        for face in faces:
            self.field.boundary.set(*face, self.given_on(face, time))

    def put(self, values: Array, time: float) -> None:
        self._impose(list(self._held), time)
        self.field.put(values)
        self.field.fill_halo()

    def predict(self, step: EulerStep, time: float, dt: float, numbers: dict[str, float]) -> None:
        """Work out the Euler step from `time`. The scalar itself stays as it is, for the sources of the others."""
        self._impose(self._unsteady, time + step.end * dt)
        # With a weight of 1 any field serves as the start, and the scalar is in cache.
        start = {} if step.weight < 1 else {self.names.start: self.field}
        self._euler(length=step.length * dt, weight=step.weight, **start, **numbers)
        if self._solve:
            self._solve([self._new], step.length * dt)
            if step.weight < 1:
                self._mean(weight=step.weight)

    def compile(self, numbers: dict[str, float]) -> None:
        """Call each kernel once, which changes only a field that holds nothing between steps."""
        self._euler(length=0.0, weight=1.0, **numbers)
        if self._solve:
            self._solve([self._new], 0.0)
            self._mean(weight=1.0)

    def accept(self, step: EulerStep) -> None:
        if not step.start:
            self.start.swap(self.field)
        self.field.swap(self._new)

    def flux_through(self, face: Face, time: float) -> Array:
        """Into the fluid, with what the flow carries, on the part of a face that this block has: [x, y, z]."""
        (axis, side), grid, transport = face, self._grid, self.transport
        lines = [np.array([-side % n]) if a == axis else np.arange(n) for a, n in enumerate(grid.cells)]
        s, cells = transport.s, tuple(line.ravel() for line in np.meshgrid(*lines, indexing="ij"))
        flux = transport.eddy_flux(axis) + transport.molecular_flux(axis)
        if transport.kinds[face] in ("inflow", "outflow"):
            flux += transport.advective_flux(axis)
        known = {**self._backend.fields, "steepness": LEAST_STEEPNESS}
        roots = [(1 - 2 * side) * s.shift(flux, axis, side), transport.fluid]
        found, fluid = (v.reshape(list(map(len, lines))) for v in s.evaluate_in_block(roots, known, cells))
        return found if self.conditions[face].is_value else found + fluid * self.given_on(face, time)


class Scalars(list[Scalar]):
    """In the order of their names."""

    def __init__(
        self, case: Case, backend: Backend, sources: Sources, bodies: BodyUnion, eddy: Expr, implicit_axis: int | None
    ) -> None:
        # The solve would let a scalar diffuse through a body.
        axis = None if case.bodies else implicit_axis
        super().__init__(Scalar(case, name, backend, sources, eddy, axis) for name in case.scalars)
        self._backend, self._sources = backend, sources
        self.steepness, self.fluid_fraction = 1.0, 1.0
        self.surfaces = BodySurfaces(backend.grid, bodies) if self and case.bodies else None
        if self.surfaces:
            self.fluid_fraction = backend.grid.mean((~self.surfaces.solid).astype(np.float32)).item()
            backend.fields["fluid"].put(~self.surfaces.solid)
            backend.fields["fluid"].fill_halo()
            for scalar in (scalar for scalar in self if scalar.exchanges):
                supply, uptake = self.surfaces.per_cell(scalar.keys, f"scalars.{scalar.name}.bodies")
                backend.fields[scalar.names.supply].put(supply)
                backend.fields[scalar.names.uptake].put(uptake)

    def numbers(self, time: float) -> dict[str, float]:
        """That their expressions take."""
        return self._sources.at(time) | {"steepness": self.steepness}

    def take(self, step: EulerStep, time: float, dt: float) -> None:
        """One Euler step of the step that starts at `time`."""
        numbers = self.numbers(time + step.start * dt)
        for scalar in self:
            scalar.predict(step, time, dt, numbers)
        for scalar in self:
            scalar.accept(step)

    @property
    def in_force(self) -> list[Expr]:
        """As a force sees them: between the step's start and the last Euler step, as `progress` says."""
        return [_towards(one.names.start, one.transport.c, _PROGRESS) for one in self]

    def for_force(self, start: float | None) -> dict[str, Field | float]:
        """What `in_force` takes for the stage from that share of the step or, with None, between steps."""
        progress: dict[str, Field | float] = {"progress": (start or 0.0) / (_FIRST + _SECOND)}
        if start is None:
            return progress | {scalar.names.start: scalar.field for scalar in self}
        return progress if start else progress | {scalar.names.value: scalar.start for scalar in self}
