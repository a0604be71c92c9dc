"""Faces turned so that they enclose a solid, whichever way a file has their normals.

A sheet is a set of faces joined along edges that only two faces share, so that one face's normal settles them all.
A part is a set of sheets joined along any edges. It is closed if each edge is run along equally often each way.
"""

import numpy as np
from scipy import optimize, sparse

from solver.physics.bodies.graphs import components
from solver.physics.bodies.stitching import SEAM_WIDTH, edges_of
from surrogate_net.arrays import Array
from surrogate_net.errors import InputError


def cone_volumes(vertices: Array, faces: Array) -> Array:
    """Signed, between each face and one point. Over a closed part they add up to its volume."""
    return np.linalg.det((vertices - vertices.mean(axis=0))[faces]) / 6


def _distinct(faces: Array) -> tuple[Array, Array]:
    """Each face once, with its vertices in rising order; and how many more times it is given so than reversed."""
    senses = np.where(np.sum(faces < np.roll(faces, -1, axis=1), axis=1) == 2, 1, -1)
    faces = np.sort(faces, axis=1)
    keys = edges_of(faces)[1][::3] * (faces.max() + 1) + faces[:, 2]
    _, first, numbers = np.unique(keys, return_index=True, return_inverse=True)
    return faces[first], np.bincount(numbers, senses)


def _sheets(boundary: sparse.csr_array) -> tuple[Array, Array]:
    """Each face's sheet, and its sense there, from a graph with a node for each side of each face."""
    count, shared = boundary.shape[1], boundary[np.diff(boundary.indptr) == 2]
    pairs = shared.indices.reshape(-1, 2).astype(np.int64)
    pairs[:, 1] += count * (shared.data[::2] == shared.data[1::2])
    front, back = components(np.vstack([pairs, (pairs + count) % (2 * count)]), 2 * count).reshape(2, -1)
    return np.unique(np.minimum(front, back), return_inverse=True)[1], np.sign(back - front)


def _enclosing_most(boundary: sparse.csr_array, volumes: Array) -> Array:
    """The senses of sheets that close them around the largest volume. A partition between two solids gets 0."""
    closed = optimize.LinearConstraint(boundary[np.diff(boundary.indptr) > 0], 0, 0)
    costs = -volumes / (np.abs(volumes).mean() or 1.0)
    return np.rint(optimize.milp(costs, integrality=1, bounds=(-1, 1), constraints=closed).x)


def _require_negligible(triangles: Array, width: float) -> None:
    """Of the faces that close nothing. Exporters leave stray slivers, which do no harm."""
    sides = triangles - np.roll(triangles, 1, axis=1)
    heights = np.linalg.norm(np.cross(sides[:, 0], sides[:, 1]), axis=1) / np.linalg.norm(sides, axis=2).max(axis=1)
    if np.any(heights > width):
        place = ", ".join(f"{value:.4g}" for value in triangles[heights.argmax()].mean(axis=0))
        raise InputError(f"the surface is not closed near ({place}), so it has no inside; repair its holes")


def closed_parts(vertices: Array, faces: Array) -> tuple[Array, Array]:
    """The faces, turned so that each part is closed, and the part of each. A whole part may still be inside out."""
    if not len(faces):
        raise InputError("its triangles have no area")
    faces, given = _distinct(faces)
    edges, numbers = edges_of(faces)
    owners = np.arange(len(edges)) // 3
    boundary = sparse.csr_array((np.sign(edges[:, 1] - edges[:, 0]).astype(float), (numbers, owners)))
    parts = components(np.column_stack([owners, boundary.indices[boundary.indptr[numbers]]]), len(faces))
    sheets, senses = _sheets(boundary)
    of_sheets = sparse.csr_array((senses.astype(float), (np.arange(len(faces)), sheets)))

    # A sheet faces the way that most of its faces do, if that closes its part.
    signs = np.sign(given @ of_sheets)
    unmatched = (boundary @ (of_sheets @ signs))[numbers] != 0
    unsettled = np.isin(parts, parts[owners[unmatched]]) | ~np.isin(parts, parts[signs[sheets] != 0])
    if len(chosen := np.unique(sheets[unsettled])):
        volumes = cone_volumes(vertices, faces) @ of_sheets
        signs[chosen] = _enclosing_most(boundary @ of_sheets[:, chosen], volumes[chosen])
    senses = of_sheets @ signs

    at_hole = np.any(np.bincount(numbers)[numbers].reshape(-1, 3) == 1, axis=1)
    for lost in (at_hole, np.isin(sheets, sheets[at_hole]), ~np.isin(parts, parts[senses != 0])):
        _require_negligible(vertices[faces[lost]], SEAM_WIDTH * np.ptp(vertices, axis=0).max())
    if not senses.any():
        raise InputError("the surface encloses no volume")
    return np.where(senses[:, None] < 0, faces[:, ::-1], faces)[senses != 0], parts[senses != 0]
