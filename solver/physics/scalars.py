"""The scalars that a flow carries, and their step. docs/scalars.md derives the scheme.

Wray's scheme cannot keep a scalar within its bounds, since it weights an old rate negatively. So a step is three
forward Euler steps E, each of about half of it, and then a mean with the start:

    c ← c + g (E₃ E₂ E₁ c − c).

They take the velocity as it is at the start, after the first stage, and at the end. Their lengths make the whole
second-order with those times. Across an implicit axis, each also takes a backward Euler step of molecular diffusion.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from solver.case.case import Case
from solver.grid.at_cells import AtCells
from solver.grid.backend import Assignments, Backend
from solver.grid.fields import Field
from solver.grid.grid import AXES
from solver.grid.stencil import Setting, argument, field
from solver.physics.bodies.union import BodyUnion
from solver.physics.fields import ScalarFields
from solver.physics.scalar_surfaces import BodySurfaces, finite_values
from solver.physics.sources import TIME, Sources
from solver.physics.transport import EddyDiffusivity, Transport
from surrogate_net.arrays import Array
from surrogate_net.files import reading
from surrogate_net.symbolic.expr import ONE, ZERO, Expr, as_expr, substitute, total, variable, variables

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


class _Linked(NamedTuple):
    """The fluid cells that have a body on one side."""

    at_cells: AtCells  # the scalar, and what the flow carries from the solid cell
    bodies: Array
    areas: Array
    supply: Array
    uptake: Array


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
        self,
        case: Case,
        name: str,
        backend: Backend,
        sources: Sources,
        eddy: EddyDiffusivity,
        implicit_axis: int | None,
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
        for face in self.modelled:
            self.wall_diffusivity.boundary.fix(*face, on_face=False)
        diffusivity = variable(Setting("diffusivity", self.keys.diffusivity))
        fluid, kinds = field("fluid") if case.bodies else ONE, case.boundaries.bounded_faces
        axis = implicit_axis if self.keys.diffusivity else None
        modelled = {across: field(self.names.wall_diffusivity) for across, _ in self.modelled}
        self.transport = Transport(
            backend.stencils, field(self.names.value), diffusivity, eddy, modelled, fluid, self._held, kinds, axis
        )
        self._euler = backend.kernel(self._euler_step(sources))
        self._fluxes_on, self._links, self._body_count = cache(self._on_face), list[_Linked](), 0
        self._solve = None
        if axis is not None:
            self._solve = backend.implicit_diffusion([self.field], self.keys.diffusivity)
            mean = _towards(self.names.start, field(self.names.new), _WEIGHT)
            self._mean = backend.kernel(Assignments("scalar_mean", {self.names.new: mean}))

    @property
    def wall_diffusivity(self) -> Field:
        return self._backend.fields[self.names.wall_diffusivity]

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

    @property
    def on_faces(self) -> list[Expr]:
        """The formulas of its conditions, each on its own face."""
        edges = self._grid.whole.edges
        return [
            substitute([one.formula], {variable(axis): as_expr(edges(axis)[-side])})[0]
            for (axis, side), one in self.conditions.items()
            if TIME in variables([one.formula])
        ]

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

    def implicit_error(self) -> list[Expr]:
        """If diffusion is implicit: the scalar, its change in the last step `dt`, and backward Euler's error in it."""
        s, c, axis = self.transport.s, self.transport.c, self.transport.implicit_axis
        if axis is None:
            return []
        change = c - field(self.names.start)
        diffusion = self.transport.diffusivity * s.slope_at_centre(s.slope_at_face(change, axis), axis)
        return [c, change, 0.5 * argument("dt") * diffusion]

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

    def _on_face(self, face: Face) -> AtCells:
        (axis, side), transport = face, self.transport
        lines = [np.array([-side % n]) if a == axis else np.arange(n) for a, n in enumerate(self._grid.cells)]
        flux = transport.diffusive_flux(axis)
        if transport.kinds[face] in ("inflow", "outflow"):
            flux += transport.advective_flux(axis)
        roots = [(1 - 2 * side) * transport.s.shift(flux, axis, side), transport.fluid]
        return AtCells(transport.s, roots, self._backend.fields, np.ix_(*lines))

    def flux_through(self, face: Face, time: float) -> Array:
        """Into the fluid, with what the flow carries, on the part of a face that this block has: [x, y, z]."""
        found, fluid = self._fluxes_on(face)(steepness=LEAST_STEEPNESS)
        return found if self.conditions[face].is_value else found + fluid * self.given_on(face, time)

    def meet(self, surfaces: BodySurfaces) -> None:
        """Set up what the bodies give and take."""
        grid, s, fields = self._grid, self.transport.s, self._backend.fields
        with reading(f"scalars.{self.name}.bodies"):
            exchanges = [surfaces.exchange(links, self.keys) for links in surfaces.links]
        supply, uptake = surfaces.per_cell(exchanges, self.keys)
        fields[self.names.supply].put(supply)
        fields[self.names.uptake].put(uptake)
        self._body_count = surfaces.count
        for links, (supply, uptake) in zip(surfaces.links, exchanges, strict=True):
            carried = (1 - 2 * links.side) * s.shift(self.transport.advective_flux(links.axis), links.axis, links.side)
            first, second = (grid.widths(axis)[links.cells[axis]] for axis in AXES if axis != links.axis)
            at_cells = AtCells(s, [self.transport.c, carried], fields, links.cells)
            self._links.append(_Linked(at_cells, links.bodies, first * second, supply, uptake))

    def from_bodies(self, steepness: float) -> Array:
        """What each body gives to this block's fluid in unit time.

        The flow crosses the corners of the cells that hold a body's value, and what it takes from them counts too.
        """
        found = np.zeros(self._body_count)
        for at_cells, bodies, areas, supply, uptake in self._links:
            values, carried = at_cells(steepness=steepness)
            found += np.bincount(bodies, areas * (supply - uptake * values + (uptake > 0) * carried), len(found))
        return found


class Scalars(list[Scalar]):
    """In the order of their names."""

    def __init__(
        self,
        case: Case,
        backend: Backend,
        sources: Sources,
        bodies: BodyUnion,
        eddy: EddyDiffusivity,
        implicit_axis: int | None,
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
                scalar.meet(self.surfaces)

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
