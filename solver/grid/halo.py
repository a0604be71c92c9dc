"""Halo cells. Beyond each face of the box, a layer is set to sign · (a layer within) + (the face's own values)."""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from solver.grid.grid import AXES, Grid
from surrogate_net.arrays import Array

# The entries of a rule. Its LAYERS start at TARGET and go outwards, while their SOURCE moves by SOURCE_STEP.
RULE_LENGTH = 6
TARGET, LAYERS, SOURCE, SOURCE_STEP, SIGN, VALUES = range(RULE_LENGTH)
NO_VALUES = -1


def next_layer(side: int) -> int:
    """The stored layer beside a face, for a field that is stored on that face."""
    return -1 if side else 1


class Halo(ABC):
    """The rules for one field: periodic, and with no slope across the faces of a bounded axis until `fix` is called.

    `rules` has one for each side of the planes, the rows and the columns. They are applied from the columns to the
    planes, each over the halo of those before it, which fills the edges and corners.
    """

    def __init__(self, grid: Grid, store: Callable[[Array], Any], wait: Callable[[], None]) -> None:
        self._grid, self._store, self._wait = grid, store, wait
        self.values = store(np.zeros(0, grid.precision))
        self._read: dict[tuple[int, int], Array] = {}  # each face's values, until they change
        self.rules = np.zeros((3, 2, RULE_LENGTH), np.intp)
        for axis in grid.active_axes:
            count, is_mirrored = grid.cells[axis], axis in grid.bounded
            for side, target in enumerate((-1, count)):
                outwards = 2 * side - 1
                layers = 0 if grid.is_cut(axis) and not grid.has_face(axis, side) else grid.halo_depth
                source = (target - outwards, -outwards) if is_mirrored else (target % count, outwards)
                self.rule(axis, side)[:] = target, layers, *source, 1, NO_VALUES

    @abstractmethod
    def fill(self, memory: Any) -> None:
        """Apply the rules to a field's memory."""

    def apply_rules(self, memory: Array, values: Array) -> None:
        """The same in NumPy, with these as the faces' values."""
        grid, depth = self._grid, self._grid.halo_depth
        across_flat = tuple(depth if grid.is_flat(axis) else slice(None) for axis in range(3))
        for axis in (axis for axis in reversed(grid.order) if not grid.is_flat(axis)):
            layers = np.moveaxis(grid.padded(memory), axis, 0)
            for side in (0, 1):
                target, count, source, step, sign, start = self.rule(axis, side)
                given: Array | float = 0.0
                if start != NO_VALUES:
                    face = self._padded(axis, values[self._stretch(axis, side)])
                    given = face[across_flat].reshape(layers.shape[1:])
                for n in range(count):
                    within = sign * layers[depth + source + n * step] if sign else 0
                    layers[depth + target + n * (2 * side - 1)] = within + given

    def rule(self, axis: int, side: int) -> Array:
        return self.rules[self._grid.order.index(axis), side]

    def sign(self, axis: int, side: int) -> int:
        return int(self.rule(axis, side)[SIGN])

    def signs(self, axis: int) -> Array:
        return self.rules[self._grid.order.index(axis), :, SIGN].copy()

    def fix(self, axis: int, side: int, on_face: bool) -> None:
        """Let the field take given values on this face, 0 at first. It is stored there, or half a cell away.

        One that is stored there keeps that value beyond the face. Every rank has values for each face.
        """
        rule = self.rule(axis, side)
        rule[SIGN], rule[VALUES] = -1, len(self.values)
        if on_face:
            rule[[SIGN, SOURCE_STEP]] = 0
            if side == 0 and self._grid.has_face(axis, side):
                rule[[TARGET, LAYERS]] += 1
        self.values = self._store(np.append(self.values, np.zeros(self._size(axis), self.values.dtype)))

    @property
    def fixed(self) -> list[tuple[int, int]]:
        faces = ((axis, side) for axis in self._grid.active_axes for side in (0, 1))
        return [face for face in faces if self.rule(*face)[VALUES] != NO_VALUES]

    def _size(self, axis: int) -> int:
        return math.prod(self._grid.cells[other] + 2 * self._grid.halo_depth for other in AXES if other != axis)

    def _stretch(self, axis: int, side: int) -> slice:
        """Where a face's values lie among the others."""
        start = int(self.rule(axis, side)[VALUES])
        return slice(start, start + self._size(axis))

    def _padded(self, axis: int, stored: Array) -> Array:
        """A face's values with their own halo, indexed [x, y, z]."""
        grid = self._grid
        shape = [1 if other == axis else grid.cells[other] + 2 * grid.halo_depth for other in grid.order]
        return stored.reshape(shape).transpose(np.argsort(grid.order))

    def _inner(self, axis: int, stored: Array) -> Array:
        inner = slice(self._grid.halo_depth, -self._grid.halo_depth)
        return self._padded(axis, stored)[tuple(slice(None) if other == axis else inner for other in AXES)]

    @cached_property
    def _places(self) -> list[Array]:
        """Where a face's values lie among those stored for it, indexed [axis][x, y, z]."""
        return [self._inner(axis, np.arange(self._size(axis))).copy("K") for axis in AXES]

    @cached_property
    def _sources(self) -> list[Array]:
        """For each stored value of a face, the place of the one that it repeats."""
        found = []
        for axis, places in enumerate(self._places):
            for other in (other for other in AXES if other != axis):
                widths = [(self._grid.halo_depth * (a == other),) * 2 for a in AXES]
                places = np.pad(places, widths, "symmetric" if other in self._grid.bounded else "wrap")
            found.append(places.transpose(self._grid.order).ravel())
        return found

    def _stored(self, axis: int, values: Array | float, precision: str) -> Array:
        """Values on a face as they are stored, with their own halo filled."""
        stored = np.empty(self._size(axis), precision)
        stored[self._places[axis]] = values
        return stored[self._sources[axis]]

    def get(self, axis: int, side: int) -> Array:
        """The values on a fixed face, read-only."""
        if (axis, side) not in self._read:
            values = self.values[self._stretch(axis, side)][self._places[axis]] / (1 - self.sign(axis, side))
            values.flags.writeable, self._read[axis, side] = False, values
        return self._read[axis, side]

    def set(self, axis: int, side: int, values: Array | float) -> None:
        """The values on a fixed face, indexed [x, y, z] with one entry along `axis`."""
        stored = self._stored(axis, (1 - self.sign(axis, side)) * values, self._grid.precision)
        self._wait()
        self._read.pop((axis, side), None)
        self.values[self._stretch(axis, side)] = stored

    def integral(self, axis: int, side: int, areas: Array) -> float:
        """Over the block's part of a face on which the field is stored. `areas` must be the same in each call."""
        return float(np.sum(areas * self.get(axis, side)))

    def relax(self, axis: int, side: int, field: Any, share: float) -> None:
        """Move the values on such a face by a share of the way to the field's next layer."""
        self.set(axis, side, (1 - share) * self.get(axis, side) + share * field.layer(axis, next_layer(side)))

    def lower(self, axis: int, side: int, amount: float) -> None:
        self.set(axis, side, self.get(axis, side) - amount)

    def with_zeros(self) -> Halo:
        """The same rules, for a rate of change."""
        halo = copy.copy(self)
        halo.values, halo._read = self._store(np.zeros(len(self.values), self._grid.precision)), {}
        return halo
