"""A solid that is bounded by triangles. A point lies in it if their winding number there is not 0.

The winding number counts the parts around a point, less the cavities, so parts may touch, overlap or be repeated.
"""

import math
from functools import cached_property
from itertools import product
from pathlib import Path

import manifold3d
import numpy as np
import trimesh

from solver.physics.bodies.base import SURFACE_POINTS, Shape
from solver.physics.bodies.orientation import closed_parts, cone_volumes
from solver.physics.bodies.stitching import stitched
from solver.physics.bodies.stl import read_triangles
from surrogate_net.arrays import Array
from surrogate_net.errors import InputError
from surrogate_net.files import reading

_ROUNDING = 5e-6  # of a solid's size: a point this near its surface is on it
_DIAGONALS = np.array(list(product((-1, 1), repeat=3)))
_BATCH, _CAVITY_POINTS = 500_000, 10_000


class Mesh(Shape):
    """Its reference area is its frontal area: that of its shadow along x."""

    dimensions = 3

    def __init__(self, vertices: Array, faces: Array) -> None:
        self._vertices, self._faces = vertices, faces
        self._solid = manifold3d.Manifold(manifold3d.Mesh64(np.ascontiguousarray(vertices), faces.astype(np.uint64)))
        self.bounds = np.reshape(self._solid.bounding_box(), (2, 3))
        self._margin = _ROUNDING * np.ptp(self.bounds, axis=0)
        self._shadow = self._solid.rotate((0, 90, 0)).project()  # over z and y
        self.area = self._shadow.area()
        self.length = math.sqrt(self.area)

    def reference_within(self, limits: Array) -> tuple[float, float]:
        low, high = np.clip(limits, *self.reach)[:, :0:-1]
        area = (self._shadow ^ manifold3d.CrossSection.square(high - low).translate(low)).area()
        return math.sqrt(area), area

    def _encloses(self, points: Array) -> Array:
        """On the surface, the answer may be either."""
        batches = np.array_split(np.ascontiguousarray(points, float), 1 + len(points) // _BATCH)
        return np.concatenate([self._solid.winding_number(batch) for batch in batches]) != 0

    def contains(self, points: Array) -> Array:
        """A point on the surface is inside, whichever way that surface faces."""
        inside = np.zeros(len(points), bool)
        for diagonal in _DIAGONALS:
            inside[~inside] = self._encloses(points[~inside] + self._margin * diagonal)
        return inside

    def buries(self, points: Array) -> Array:
        """Whether each point is inside, and off the surface."""
        inside = np.ones(len(points), bool)
        for diagonal in _DIAGONALS:
            inside[inside] = self._encloses(points[inside] + self._margin * diagonal)
        return inside

    def surface(self) -> Array:
        return self._exposed

    @cached_property
    def _exposed(self) -> Array:
        points = _samples(self._vertices, self._faces, SURFACE_POINTS)[0]
        return points[~self.buries(points)]


def _samples(vertices: Array, faces: Array, count: int) -> tuple[Array, Array]:
    """Points spread over the faces, and the corners of the faces that got one; and the face of each point."""
    mesh = trimesh.Trimesh(vertices, faces, process=False)
    points, owners = trimesh.sample.sample_surface(mesh, count, seed=0)
    corners, first = np.unique(faces[owners], return_index=True)
    return np.vstack([points, vertices[corners]]), np.append(owners, owners[first // 3])


def _facing_out(vertices: Array, faces: Array, parts: Array) -> Array:
    """A part that faces the other way from the largest is a cavity if the others bury it. If not, it is turned."""
    volumes = np.bincount(parts, cone_volumes(vertices, faces))
    largest = volumes[np.abs(volumes).argmax()]
    if abs(largest) <= _ROUNDING**2 * np.ptp(vertices, axis=0).max() ** 3:
        raise InputError("the surface encloses no volume")
    if largest < 0:
        faces = faces[:, ::-1]
    if (inverted := volumes[parts] * largest < 0).any():
        points, owners = _samples(vertices, faces[inverted], _CAVITY_POINTS + inverted.sum())
        exposed = ~Mesh(vertices, faces[~inverted]).buries(points)
        faces = np.where(np.isin(parts, parts[inverted][owners[exposed]])[:, None], faces[:, ::-1], faces)
    return faces


def read_solid(path: Path) -> tuple[Array, Array]:
    """The vertices and faces of an STL file, closed and with their normals towards the fluid."""
    with reading(path):
        vertices, faces = stitched(read_triangles(path))
        return vertices, _facing_out(vertices, *closed_parts(vertices, faces))


def box(size: Array) -> tuple[Array, Array]:
    mesh = trimesh.creation.box(size)
    return np.asarray(mesh.vertices), np.asarray(mesh.faces)
