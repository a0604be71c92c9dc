"""The shapes of bodies. Each tells whether points lie inside it, and gives points on its surface."""

import math
from pathlib import Path

import numpy as np

from solver.case.bodies import BodyKeys
from solver.physics.bodies.base import SURFACE_POINTS, Shape
from solver.physics.bodies.sections import naca, read_section
from surrogate_net.arrays import Array


class Section(Shape):
    dimensions = 2

    def __init__(self, outline: Array, length: float) -> None:
        from matplotlib.path import Path as Polygon

        x, y = outline.T
        self.outline = outline[:: 1 if np.dot(x, np.roll(y, -1)) > np.dot(y, np.roll(x, -1)) else -1]  # anticlockwise
        self.length, self.bounds = length, np.array([outline.min(axis=0), outline.max(axis=0)])
        self.area = length
        # A shade larger, so that a point on a side is inside whichever way rounding falls.
        self._polygon = Polygon(outline + 1e-7 * (outline - outline.mean(axis=0)))

    def contains(self, points: Array) -> Array:
        return self._polygon.contains_points(points[:, :2])

    def surface(self, count: int = 4000) -> Array:
        """In order, at equal steps along the outline."""
        closed = np.vstack([self.outline, self.outline[:1]])
        arc = np.append(0, np.cumsum(np.linalg.norm(np.diff(closed, axis=0), axis=1)))
        return np.column_stack([np.interp((np.arange(count) + 0.5) * arc[-1] / count, arc, line) for line in closed.T])


class Sphere(Shape):
    dimensions = 3

    def __init__(self, centre: Array, diameter: float) -> None:
        self._centre, self.length, self.area = centre, diameter, math.pi * diameter**2 / 4
        self.bounds = centre + np.array([[-0.5], [0.5]]) * diameter

    def contains(self, points: Array) -> Array:
        return np.linalg.norm(points - self._centre, axis=1) <= (0.5 + 1e-7) * self.length

    def surface(self) -> Array:
        directions = np.random.default_rng(0).normal(size=(SURFACE_POINTS, 3))
        return self._centre + directions * (self.length / 2 / np.linalg.norm(directions, axis=1, keepdims=True))


def shape_of(keys: BodyKeys) -> Shape:
    """A positive angle, in degrees, turns the body clockwise about z: nose up in a stream along x."""
    place = np.array([*(keys.centre or keys.position or ()), 0, 0, 0][:3], float)
    cos, sin = math.cos(math.radians(keys.angle or 0)), math.sin(math.radians(keys.angle or 0))
    turn = np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])
    if keys.shape == "sphere" and keys.diameter:
        return Sphere(place, keys.diameter)
    if keys.shape == "stl" or len(keys.size or ()) == 3:
        from solver.physics.bodies.mesh import Mesh, box, read_solid  # whose libraries other shapes do without

        vertices, faces = read_solid(Path(keys.file)) if keys.file else box(np.array(keys.size))
        return Mesh(place + (keys.scale or 1) * vertices @ turn, faces)
    if keys.diameter:
        angles = np.linspace(0, 2 * np.pi, 720, endpoint=False)
        outline, length = np.column_stack([np.cos(angles), np.sin(angles)]) / 2, keys.diameter
    elif keys.size:
        outline, length = np.array([[1, 1], [-1, 1], [-1, -1], [1, -1]]) * keys.size / (2 * keys.size[1]), keys.size[1]
    else:
        outline, length = naca(keys.digits) if keys.digits else read_section(Path(str(keys.file))), keys.chord or 1.0
    return Section(place[:2] + length * outline @ turn[:2, :2], length)
