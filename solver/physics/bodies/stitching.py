"""Loose triangles, as an STL file has them, joined into faces that share their vertices and edges."""

from itertools import pairwise

import numpy as np
from scipy.spatial import KDTree

from solver.physics.bodies.graphs import components
from surrogate_net.arrays import Array

_BITS = 21  # to a coordinate, so that a vertex is one integer
SEAM_WIDTH = 1e-4  # of the surface's size: a narrower gap is the rounding of separately saved patches


def edges_of(faces: Array) -> tuple[Array, Array]:
    """Three edges to a face, as pairs of vertices; and a number for each, which the faces on that edge share."""
    edges = faces[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2)
    keys = edges.min(axis=1) * (edges.max(initial=0) + 1) + edges.max(axis=1)
    return edges, np.unique(keys, return_inverse=True)[1]


def _free_edges(faces: Array) -> Array:
    edges, numbers = edges_of(faces)
    return edges[np.bincount(numbers)[numbers] == 1]


def _without_collapsed(faces: Array) -> Array:
    return faces[np.all(faces != np.roll(faces, 1, axis=1), axis=1)]


def _merge_seams(vertices: Array, faces: Array, width: float) -> Array:
    rim = np.unique(_free_edges(faces))
    groups = components(KDTree(vertices[rim]).query_pairs(width, output_type="ndarray"), len(rim))
    merged = np.arange(len(vertices))
    merged[rim] = rim[np.unique(groups, return_index=True)[1]][groups]
    return _without_collapsed(merged[faces])


def _fill_t_junctions(vertices: Array, faces: Array, width: float) -> Array:
    """Where the vertices of one patch lie along an edge of another, a fan of faces with no area joins the two."""
    edges, fans = _free_edges(faces), []
    rim, starts, spans = np.unique(edges), vertices[edges[:, 0]], np.diff(vertices[edges], axis=1)[:, 0]
    tree, lengths = KDTree(vertices[rim]), np.linalg.norm(spans, axis=1)
    for n in np.flatnonzero(tree.query_ball_point(starts + spans / 2, lengths / 2 + width, return_length=True) > 2):
        near = np.setdiff1d(rim[tree.query_ball_point(starts[n] + spans[n] / 2, lengths[n] / 2)], edges[n])
        offsets = vertices[near] - starts[n]
        along = offsets @ spans[n] / lengths[n] ** 2
        between = np.linalg.norm(offsets - np.outer(along, spans[n]), axis=1) < width
        chain = [*near[between][np.argsort(along[between])], edges[n, 1]]
        fans += [(edges[n, 0], *pair) for pair in pairwise(chain)]
    return np.vstack([faces, *fans])


def stitched(triangles: Array) -> tuple[Array, Array]:
    """The vertices, and the faces as rows of three vertex numbers."""
    corners = triangles.reshape(-1, 3)
    low, size = corners.min(axis=0), np.ptp(corners, axis=0).max() or 1.0
    keys = np.rint((corners - low) * ((2**_BITS - 1) / size)).astype(np.int64) @ 2 ** (_BITS * np.arange(3))
    _, first, numbers = np.unique(keys, return_index=True, return_inverse=True)
    vertices, faces = corners[first], _without_collapsed(numbers.reshape(-1, 3))
    faces = _merge_seams(vertices, faces, SEAM_WIDTH * size)
    return vertices, _fill_t_junctions(vertices, faces, SEAM_WIDTH * size)
