"""Whether the bodies leave the flow a way through. If not, the projection would force it through the solid."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from solver.bodies.graphs import components
from solver.kernels.grid import AXES, AXIS_NAMES, Grid
from solver.setup.case import Case
from solver.setup.values import formula_in
from surrogate_net.arrays import Array
from surrogate_net.errors import InputError
from surrogate_net.symbolic.evaluate import evaluate

if TYPE_CHECKING:
    from solver.bodies.immersed import Bodies

_INSTANTS = 64  # at which an inflow is tried, since it may start from rest
_BALANCE = 1e-4  # of the flow through a closed region's inflows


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


def _openings(case: Case, grid: Grid, bodies: Bodies, labels: Array, axis: int, side: int) -> tuple[Array, Array]:
    """The labels at the open part of a face, and the volume that enters each per unit time: (labels, instants)."""
    is_open = ~bodies.covers(axis, side, axis) & grid.has_face(axis, side)
    found, groups = np.unique(labels.take([-side], axis)[is_open], return_inverse=True)
    formula, lines = formula_in(case.boundaries.face(axis, side).velocity[axis], "xyzt"), grid.positions(axis)
    lines[axis] = grid.whole.edges(axis)[[-side]]
    flows = np.zeros((len(found), _INSTANTS))
    for n, time in enumerate(np.linspace(0, 1, _INSTANTS) ** np.e * (case.time.end or 1000)):
        with np.errstate(all="ignore"):
            (speed,) = evaluate([formula], [*np.ix_(*lines), time].__getitem__)
            flows[:, n] = np.bincount(groups, ((1 - 2 * side) * speed * grid.face_areas(axis))[is_open], len(found))
    return found, np.where(np.isfinite(flows), flows, 0)


def _check_inflows(case: Case, grid: Grid, bodies: Bodies, regions: _Regions) -> None:
    keys, faces = case.boundaries, case.boundaries.of_kind("inflow", "outflow")
    openings = [[regions.gathered(part) for part in _openings(case, grid, bodies, regions.labels, *f)] for f in faces]
    for face, (labels, _) in zip(faces, openings, strict=True):
        if not len(labels):
            raise InputError(
                f"bodies: they cover the whole of boundaries.{keys.name(*face)}; make it a wall, or move them"
            )
    labels, flows = map(np.concatenate, zip(*openings, strict=True))
    numbers = np.repeat(np.arange(len(faces)), [len(labels) for labels, _ in openings])
    found, drains = regions.of(labels), np.array([keys.face(*face).kind == "outflow" for face in faces])[numbers]
    for region in np.setdiff1d(found, found[drains]):
        own = flows[found == region]
        if np.any(np.abs(own.sum(axis=0)) > _BALANCE * np.abs(own).sum(axis=0).max()):
            face = faces[numbers[found == region][np.abs(own).max(axis=1).argmax()]]
            raise InputError(
                f"bodies: they block the flow through boundaries.{keys.name(*face)}, which has no way out; "
                "leave a gap at least a cell wide"
            )


def _near_a_face(grid: Grid, bodies: Bodies) -> bool:
    """If none is, the outermost cells join all the faces."""
    return any(
        low <= grid.edges(axis)[1] or high >= grid.edges(axis)[-2]
        for shape in bodies.shapes
        for axis, (low, high) in enumerate(shape.reach.T)
    ) or (2 in grid.bounded and any(shape.dimensions == 2 for shape in bodies.shapes))


def require_passage(case: Case, grid: Grid, bodies: Bodies) -> None:
    """Each inflow must reach an outflow or be balanced where it is, and a bulk velocity needs a way along its axis."""
    driven = [axis for axis, speed in enumerate(case.forcing.bulk_velocity or ()) if speed and axis not in grid.bounded]
    has_inflow = bool(case.boundaries.of_kind("inflow"))
    if not (driven or has_inflow) or not _near_a_face(grid.whole, bodies):
        return
    regions = _Regions(grid, [bodies.solid(component) for component in AXES])
    for axis in driven:
        if not regions.span(axis):
            raise InputError(
                f"bodies: they block the flow along {AXIS_NAMES[axis]}, which forcing.bulk_velocity asks for; "
                "leave a gap at least a cell wide"
            )
    if has_inflow:
        _check_inflows(case, grid, bodies, regions)
