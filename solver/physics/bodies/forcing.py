"""The velocity points that bodies act on, and each body's share of the force at them.

The flow meets the union of the bodies. A point inside several shares its force equally among them, and the drag of a
wall belongs to the body whose surface is nearest that way.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from solver.grid.backend import Points
from solver.grid.grid import AXES, Grid
from solver.physics.bodies.base import Shape
from solver.physics.bodies.crossings import crossing, lattice, repeating
from surrogate_net.arrays import Array

_INSIDE = 6  # which follows the six directions in which a wall may lie


class Contacts(NamedTuple):
    """Of one velocity component with bodies: an entry for each point inside one, and for each wall beside a point."""

    indices: Array
    directions: Array  # of the wall: twice the axis, and 1 more if it is the upper side
    fractions: Array  # of the way to the next point, at which the wall lies
    gaps: Array  # to that point
    widths: Array  # of the point's control volume, that way
    volumes: Array

    @property
    def inside(self) -> Array:
        return self.directions == _INSIDE

    @property
    def no_slip(self) -> Array:
        """The drag, over the viscosity, that moves the stencil's 0 from the next point to the wall. Infinite inside."""
        with np.errstate(divide="ignore"):
            return (1 / self.fractions - 1) / (self.gaps * self.widths)

    def only(self, kept: Array) -> Contacts:
        return Contacts(*(column[kept] for column in self))


class Wetted(NamedTuple):
    """The walls beside one component's points that are nearest in their directions, with the body of each."""

    walls: Contacts
    bodies: Array
    shares: Array  # below 1 where the surfaces of several bodies coincide


def _with_neighbours(grid: Grid, component: int, axis: int) -> Array:
    """The coordinates of the points, and one more at each end: across a periodic face, or else on the face."""
    line = grid.positions(component)[axis]
    if axis in grid.bounded:
        return np.concatenate([line[:1], line, grid.edges(axis)[-1:] if axis == component else line[-1:]])
    return np.concatenate([line[-1:] - grid.size[axis], line, line[:1] + grid.size[axis]])


def contacts(shape: Shape, block: Grid, component: int) -> Contacts:
    grid, cut = block.whole, shape.axes
    contains = repeating(shape.contains, grid)
    window, lines = [], []
    for axis, own in enumerate(block.window):
        line, nodes = _with_neighbours(grid, component, axis), np.arange(own.start - 1, own.stop + 1)
        first, last = np.searchsorted(line[1:-1], shape.reach[:, axis]) if axis in cut else (0, grid.cells[axis])
        if axis in grid.bounded or 0 < first <= last < grid.cells[axis]:  # or else its wall is felt across the face
            nodes = nodes[(nodes >= first - 2) & (nodes < last + 2)]
        window.append(nodes)
        lines.append(line[nodes + 1] if axis in cut else line[1:2])
    places = lattice(lines)
    solid = contains(places.reshape(-1, 3)).reshape(places.shape[:-1])
    sizes = [(grid.gaps(a)[:-1] if a == component else grid.widths(a)).take(window[a], mode="wrap") for a in AXES]

    def entries(direction: int, gaps: Array, fractions: Array) -> Contacts:
        """For the points where `gaps` is not 0."""
        gaps, fractions = (np.broadcast_to(values, list(map(len, window))) for values in (gaps, fractions))
        cells = np.nonzero(gaps)
        own, nodes = block.own_nodes([window[a][cells[a]] for a in AXES])
        cells = tuple(line[own] for line in cells)
        widths = [sizes[a][cells[a]] for a in AXES]
        measures = fractions[cells], gaps[cells], widths[direction // 2 % 3], np.prod(widths, axis=0)
        found = Contacts(block.indices(nodes), np.full(len(own), direction, np.int8), *measures)
        # The boundary sets the velocity on a face of the box.
        return found.only(nodes[component] > 0) if block.has_face(component, 0) else found

    found = [entries(_INSIDE, solid.astype(float), np.zeros(1))]
    for axis in cut:
        for side, (near, far) in enumerate([(slice(1, None), slice(-1)), (slice(-1), slice(1, None))]):
            here, there = ((slice(None),) * axis + (part,) for part in (near, far))
            links, gaps, fractions = ~solid[here] & solid[there], np.zeros(solid.shape), np.zeros(solid.shape)
            start = places[here][links]
            step = places[there][links] - start
            gaps[here][links], fractions[here][links] = np.abs(step[:, axis]), crossing(contains, start, step)
            found.append(entries(2 * axis + side, gaps, fractions))
    return _joined(found)


def _joined(parts: Sequence[Contacts]) -> Contacts:
    return Contacts(*map(np.concatenate, zip(*parts, strict=True)))


def _shares(keys: Array, claims: Array) -> Array:
    """Among the entries with one key, those with the largest claim get equal shares of 1."""
    groups = np.unique(keys, return_inverse=True)[1]
    largest = np.full(len(keys), -np.inf)
    np.maximum.at(largest, groups, claims)
    wins = claims == largest[groups]
    return wins / np.bincount(groups, wins)[groups]


def united(
    bodies: Sequence[Contacts], grid: Grid, viscosity: float, modelled: Sequence[int]
) -> tuple[list[Points], Wetted]:
    """Each body's points, from its contacts with one component; and the walls whose drag is left to the wall model."""
    owners = np.repeat(np.arange(len(bodies)), [len(body.indices) for body in bodies])
    every = _joined(bodies)
    kept = every.inside | ~np.isin(every.indices, every.indices[every.inside])
    every, owners = every.only(kept), owners[kept]
    keys, inside, no_slip = every.indices * (_INSIDE + 1) + every.directions, every.inside, every.no_slip
    shares = _shares(keys, no_slip)  # the nearest wall has the largest drag
    wetted = grid.ranks.sum(np.bincount(owners[~inside], shares[~inside], len(bodies))) > 0
    shares[inside] = _shares(keys[inside], wetted[owners[inside]])  # a buried body leaves the force to those around it

    indices, points = np.unique(every.indices, return_inverse=True)
    is_wall = ~inside & (shares > 0)
    is_modelled = is_wall & np.isin(owners, modelled)
    left = Wetted(every.only(is_modelled), owners[is_modelled], shares[is_modelled])
    drag, total = (
        np.bincount(points[some], shares[some] * no_slip[some], len(indices)).astype(float)
        for some in (is_wall & ~is_modelled, is_wall)
    )
    drag *= viscosity
    drag[points[inside]] = np.inf
    shares[is_wall] *= no_slip[is_wall] / total[points[is_wall]]
    last = np.zeros(len(indices), int)
    np.maximum.at(last, points, owners)
    found = []
    for number, own in enumerate(np.split(np.arange(len(owners)), np.searchsorted(owners, range(1, len(bodies))))):
        used, places = np.unique(points[own], return_inverse=True)
        volumes = np.bincount(places, shares[own] * every.volumes[own]).astype(float)
        order, applied = np.argsort(last[used] != number, kind="stable"), int(np.sum(last[used] == number))
        found.append(Points(indices[used][order], drag[used][order], volumes[order], applied))
    return found, left
