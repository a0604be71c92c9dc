"""The velocity points that bodies act on, and each body's share of the force at them.

The flow meets the union of the bodies. A point inside several shares its force equally among them, and the drag of a
wall belongs to the body whose surface is nearest that way.
"""

from typing import NamedTuple

import numpy as np

from solver.grid.backend import Points
from solver.grid.grid import AXES, Grid
from solver.physics.bodies.base import Shape
from solver.physics.bodies.crossings import crossing, lattice
from surrogate_net.arrays import Array

_INSIDE = 6  # which follows the six directions in which a wall may lie


class Contacts(NamedTuple):
    """Of one velocity component with one body: an entry for each point inside it, and for each wall beside a point."""

    indices: Array
    directions: Array
    drag: Array  # per unit of time; infinite inside
    volumes: Array

    @property
    def inside(self) -> Array:
        return self.directions == _INSIDE

    def only(self, kept: Array) -> Contacts:
        return Contacts(*(column[kept] for column in self))


def _with_neighbours(grid: Grid, component: int, axis: int) -> Array:
    """The coordinates of the points, and one more at each end: across a periodic face, or else on the face."""
    line = grid.positions(component)[axis]
    if axis in grid.bounded:
        return np.concatenate([line[:1], line, grid.edges(axis)[-1:] if axis == component else line[-1:]])
    return np.concatenate([line[-1:] - grid.size[axis], line, line[:1] + grid.size[axis]])


def contacts(shape: Shape, block: Grid, component: int, viscosity: float) -> Contacts:
    grid, cut = block.whole, shape.axes
    period = np.array([0 if axis in grid.bounded else grid.size[axis] for axis in AXES])

    def contains(points: Array) -> Array:
        rows = points.reshape(-1, 3)
        rows = rows + period * (rows < grid.origin) - period * (rows >= np.add(grid.origin, grid.size))
        return shape.contains(rows).reshape(points.shape[:-1])

    window, lines = [], []
    for axis, own in enumerate(block.window):
        line, nodes = _with_neighbours(grid, component, axis), np.arange(own.start - 1, own.stop + 1)
        first, last = np.searchsorted(line[1:-1], shape.reach[:, axis]) if axis in cut else (0, grid.cells[axis])
        if axis in grid.bounded or 0 < first <= last < grid.cells[axis]:  # or else its wall is felt across the face
            nodes = nodes[(nodes >= first - 2) & (nodes < last + 2)]
        window.append(nodes)
        lines.append(line[nodes + 1] if axis in cut else line[1:2])
    solid = contains(places := lattice(lines))
    sizes = [(grid.gaps(a)[:-1] if a == component else grid.widths(a)).take(window[a], mode="wrap") for a in AXES]

    def entries(direction: int, drag: Array) -> Contacts:
        drag = np.broadcast_to(drag, [len(nodes) for nodes in window])
        cells = np.nonzero(drag)
        own, nodes = block.own_nodes([window[a][cells[a]] for a in AXES])
        volumes = np.prod([sizes[a][cells[a]] for a in AXES], axis=0)
        found = Contacts(block.indices(nodes), np.full(len(own), direction, np.int8), drag[cells][own], volumes[own])
        # The boundary sets the velocity on a face of the box.
        return found.only(nodes[component] > 0) if block.has_face(component, 0) else found

    found = [entries(_INSIDE, np.where(solid, np.inf, 0.0))]
    for axis in cut:
        for side, (near, far) in enumerate([(slice(1, None), slice(-1)), (slice(-1), slice(1, None))]):
            here, there = ((slice(None),) * axis + (part,) for part in (near, far))
            links, drag = ~solid[here] & solid[there], np.zeros(solid.shape)
            start, step = places[here][links], (places[there] - places[here])[links]
            share = crossing(contains, start, step)
            size = np.broadcast_to(grid.along(axis, sizes[axis]), solid.shape)[here][links]
            drag[here][links] = viscosity * (1 / share - 1) / (np.abs(step[:, axis]) * size)
            found.append(entries(2 * axis + side, drag))
    return _joined(found)


def _joined(parts: list[Contacts]) -> Contacts:
    return Contacts(*map(np.concatenate, zip(*parts, strict=True)))


def _shares(keys: Array, claims: Array) -> Array:
    """Among the entries with one key, those with the largest claim get equal shares of 1."""
    groups = np.unique(keys, return_inverse=True)[1]
    largest = np.full(len(keys), -np.inf)
    np.maximum.at(largest, groups, claims)
    wins = claims == largest[groups]
    return wins / np.bincount(groups, wins)[groups]


def united(bodies: list[Contacts], grid: Grid) -> list[Points]:
    """Each body's points, from each body's contacts with one component."""
    owners = np.repeat(np.arange(len(bodies)), [len(body.indices) for body in bodies])
    every = _joined(bodies)
    kept = every.inside | ~np.isin(every.indices, every.indices[every.inside])
    every, owners = every.only(kept), owners[kept]
    keys, inside = every.indices * (_INSIDE + 1) + every.directions, every.inside
    shares = _shares(keys, every.drag)  # the nearest wall has the largest drag
    wetted = grid.ranks.sum(np.bincount(owners[~inside], shares[~inside], len(bodies))) > 0
    shares[inside] = _shares(keys[inside], wetted[owners[inside]])  # a buried body leaves the force to those around it

    indices, points = np.unique(every.indices, return_inverse=True)
    drag = np.bincount(points[shares > 0], shares[shares > 0] * every.drag[shares > 0], len(indices))
    shares[~inside] *= every.drag[~inside] / drag[points[~inside]]
    last = np.zeros(len(indices), int)
    np.maximum.at(last, points, owners)
    found = []
    for number, own in enumerate(np.split(np.arange(len(owners)), np.searchsorted(owners, range(1, len(bodies))))):
        used, places = np.unique(points[own], return_inverse=True)
        volumes = np.bincount(places, shares[own] * every.volumes[own]).astype(float)
        order, applied = np.argsort(last[used] != number, kind="stable"), int(np.sum(last[used] == number))
        found.append(Points(indices[used][order], drag[used][order].astype(float), volumes[order], applied))
    return found
