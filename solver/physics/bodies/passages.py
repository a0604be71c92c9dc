"""The ways that bodies leave for the flow.

The projection knows nothing of bodies. Unless as much leaves each region of fluid as enters it, the difference is
forced through the solid, and the pressure there grows without bound.
"""

from collections.abc import Mapping

import numpy as np

from solver.case.case import Case
from solver.case.values import formula_in
from solver.grid.grid import AXES, AXIS_NAMES, Grid
from solver.grid.halo import Halo
from solver.physics.bodies.graphs import components
from solver.physics.bodies.union import BodyUnion
from surrogate_net.arrays import Array
from surrogate_net.errors import InputError
from surrogate_net.symbolic.evaluate import evaluate
from surrogate_net.symbolic.expr import ZERO

Face = tuple[int, int]  # its axis and side

_GAP = "leave a gap at least a cell wide"
_INSTANTS = 64  # at which an inflow is tried, since it may start from rest
_BALANCE = 1e-6  # of the flow through all the inflows


class _Regions:
    """The sets of cells that are joined through faces whose velocity no body holds.

    A label is a set of cells in one block that is surely joined. The links between labels are known to all ranks.
    """

    def __init__(self, grid: Grid, closed: list[Array]) -> None:
        import scipy.ndimage

        self._grid, held = grid, closed[0] | closed[1] | closed[2]
        labels, count = scipy.ndimage.label(~held, output=np.int64)
        labels[held] = count + 1 + np.arange(np.count_nonzero(held))
        labels *= grid.ranks.size
        labels += grid.ranks.rank
        self.labels, links, self._wrapping = labels, [], {}
        for axis in AXES:
            layers, open_faces = np.moveaxis(labels, axis, 0), ~np.moveaxis(closed[axis], axis, 0)
            joined = open_faces[1:] & (layers[1:] != layers[:-1])
            links.append(np.column_stack([layers[:-1][joined], layers[1:][joined]]))
            start = grid.window[axis].start
            lasts = dict(grid.ranks.each((self._place(axis, grid.window[axis].stop), layers[-1].copy())))
            below = lasts[self._place(axis, start or grid.whole.cells[axis])]
            across = np.unique(np.column_stack([below[open_faces[0]], layers[0][open_faces[0]]]), axis=0)
            links.append(across if start else across[:0])
            if axis not in grid.bounded:
                self._wrapping[axis] = self.gathered(across[:0] if start else across)
        self._links = self.gathered(np.vstack(links))

    def _place(self, axis: int, layer: int) -> tuple[int, ...]:
        return tuple(layer if other == axis else side.start for other, side in enumerate(self._grid.window))

    def gathered(self, values: Array) -> Array:
        return np.concatenate(self._grid.ranks.each(values))

    def of(self, labels: Array, without: int | None = None) -> Array:
        """The region of each label. The periodic faces of the axis `without` are taken to be shut."""
        links = np.vstack([self._links, *(pairs for axis, pairs in self._wrapping.items() if axis != without)])
        known, nodes = np.unique(np.append(links, labels), return_inverse=True)
        return components(nodes[: links.size].reshape(-1, 2), len(known))[nodes[links.size :]].reshape(labels.shape)

    def span(self, axis: int) -> bool:
        """Whether one reaches from end to end of a periodic axis."""
        return bool(len(np.intersect1d(*self.of(self._wrapping[axis], without=axis).T)))


class Openings:
    """The inflow and outflow faces, as the bodies leave them: each point is covered, or opens into one region."""

    def __init__(self, case: Case, grid: Grid, bodies: BodyUnion, regions: _Regions) -> None:
        self._case, self._grid, self._outflows = case, grid, case.boundaries.of_kind("outflow")
        labels, is_open, self._covers_an_outflow = {}, {}, False
        for face in case.boundaries.of_kind("inflow", "outflow"):
            (axis, side), covered = face, bodies.covers(*face, face[0])
            labels[face], is_open[face] = regions.labels.take([-side], axis), ~covered & grid.has_face(*face)
            if not grid.ranks.any(is_open[face].any()):
                name = case.boundaries.name(*face)
                raise InputError(f"bodies: they cover the whole of boundaries.{name}; make it a wall, or move them")
            self._covers_an_outflow |= face in self._outflows and grid.ranks.any(covered.any())
        known = np.unique(regions.gathered(np.unique(np.concatenate([labels[f][is_open[f]] for f in labels]))))
        found, numbers = np.unique(regions.of(known), return_inverse=True)
        self._count = len(found)
        # The covered points get the number after the last region's.
        self._regions = {face: np.full(labels[face].shape, self._count) for face in labels}
        for face, points in self._regions.items():
            points[is_open[face]] = numbers[np.searchsorted(known, labels[face][is_open[face]])]
        self._areas = {axis: grid.face_areas(axis) for axis, _ in labels}
        self._outflow_areas = self._integrals(dict.fromkeys(self._outflows, 1.0))

    def _integrals(self, values: Mapping[Face, Array | float]) -> Array:
        """Over the open points of each region."""
        sums = np.zeros(self._count + 1)
        for face, value in values.items():
            sums += np.bincount(self._regions[face].ravel(), np.ravel(value * self._areas[face[0]]), len(sums))
        return self._grid.ranks.sum(sums[:-1])

    def _given_inwards(self, axis: int, side: int, time: float) -> Array:
        lines = self._grid.face_positions(axis, side, axis)
        face = self._case.boundaries.face(axis, side)
        formula = formula_in(face.velocity[axis], "xyzt")
        if formula is ZERO and face.turbulence and face.turbulence.file:
            return np.ones(())  # the file gives a mean, which enters
        with np.errstate(all="ignore"):
            (speed,) = evaluate([formula], [*np.ix_(*lines), np.float64(time)].__getitem__)
        return np.where(np.isfinite(speed), (1 - 2 * side) * speed, 0)  # the boundaries refuse what is not finite

    def require_way_out(self) -> None:
        """In a region with no outflow, the inflows must balance."""
        inflows, sealed = self._case.boundaries.of_kind("inflow"), self._outflow_areas == 0
        if not sealed.any():
            return
        net, gross = np.zeros(self._count), np.zeros((len(inflows), self._count))
        for time in np.linspace(0, 1, _INSTANTS) ** np.e * (self._case.time.end or 1000):  # out of step with any period
            speeds = {face: self._given_inwards(*face, time) for face in inflows}
            net += np.abs(self._integrals(speeds))
            gross += [self._integrals({face: np.abs(speed)}) for face, speed in speeds.items()]
        if np.any(blocked := sealed & (net > _BALANCE * gross.sum())):
            name = self._case.boundaries.name(*inflows[gross[:, blocked.argmax()].argmax()])
            raise InputError(f"bodies: they block the flow through boundaries.{name}, which has no way out; {_GAP}")

    @property
    def need_balancing(self) -> bool:
        """Whether it is not enough that the outflow faces, taken as a whole, let out what enters the box."""
        return self._covers_an_outflow or (bool(self._outflows) and self._count > 1)

    def balance(self, halos: list[Halo]) -> None:
        """Let nothing out where a body covers an outflow, and out of each region what enters it."""
        outwards = {(axis, side): (2 * side - 1) * halos[axis].get(axis, side) for axis, side in self._regions}
        areas = self._outflow_areas
        excess = np.divide(self._integrals(outwards), areas, out=np.zeros(self._count), where=areas > 0)
        for axis, side in self._outflows:
            if self._grid.has_face(axis, side):
                regions = self._regions[axis, side]
                speeds = np.where(regions < self._count, outwards[axis, side] - excess.take(regions, mode="clip"), 0)
                halos[axis].set(axis, side, (2 * side - 1) * speeds)


def _near_a_face(grid: Grid, bodies: BodyUnion) -> bool:
    """If none is, the outermost cells join all the faces."""
    return any(
        low <= grid.edges(axis)[1] or high >= grid.edges(axis)[-2]
        for shape in bodies.shapes
        for axis, (low, high) in enumerate(shape.reach.T)
    ) or (2 in grid.bounded and any(shape.dimensions == 2 for shape in bodies.shapes))


def open_passages(case: Case, grid: Grid, bodies: BodyUnion) -> Openings | None:
    """Refuse a blocked flow. Give the openings if they must be balanced before each projection."""
    driven = [axis for axis, speed in enumerate(case.forcing.bulk_velocity or ()) if speed and axis not in grid.bounded]
    is_open = bool(case.boundaries.of_kind("inflow", "outflow"))
    if not (driven or is_open) or not _near_a_face(grid.whole, bodies):
        return None
    regions = _Regions(grid, [bodies.solid(component) for component in AXES])
    for axis in driven:
        if not regions.span(axis):
            raise InputError(f"bodies: they block the flow along {AXIS_NAMES[axis]} of forcing.bulk_velocity; {_GAP}")
    if not is_open:
        return None
    openings = Openings(case, grid, bodies, regions)
    openings.require_way_out()
    return openings if openings.need_balancing else None
