"""The stress that the wall model puts on bodies, moved from its own elements to the points of their surface."""

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from solver.physics.bodies.crossings import in_box
from solver.runs.simulation import Simulation
from solver.runs.statistics.body_surface import BodySurface
from surrogate_net.arrays import Array


class ModelledStress:
    """Each element counts at the points nearest it, by its area. `covers` tells which points have a modelled stress."""

    def __init__(self, simulation: Simulation, surface: BodySurface) -> None:
        grid, model, law = simulation.grid, simulation.walls.on_bodies, simulation.walls.law
        assert model is not None
        assert law is not None
        self._law, span, count = law, surface.span, len(surface.points)
        period = np.array([0 if axis in grid.bounded else grid.size[axis] for axis in surface.axes])

        def from_corner(points: Array) -> Array:
            places = (in_box(grid, points) - grid.origin)[:, surface.axes]
            return np.where(places == period, 0, places)  # the tree takes no point on an upper periodic face

        tree = KDTree(from_corner(surface.points), boxsize=period if period.any() else None)
        ranks = np.arange(min(2 * len(surface.axes), count)) + 1
        distances, points = tree.query(from_corner(model.elements.on_wall), ranks)
        sizes = surface.cell_sizes[:, surface.axes].max(axis=1)[points]
        weights = model.areas[:, None] * np.exp(-2 * (distances / sizes) ** 2)
        weights *= surface.owners[points] == model.bodies[:, None]
        planes = np.zeros(len(points), int)
        if span is not None:
            planes = (
                np.searchsorted(grid.faces(span), model.elements.firsts[:, span] + 1e-6 * grid.widths(span).min()) - 1
            )
        self._shape = count, 1 if span is None else grid.cells[span]
        rows = (points * self._shape[1] + planes[:, None]).ravel()
        totals = np.bincount(rows, weights.ravel(), count * self._shape[1])
        totals = grid.tiling.group(surface.axes).sum(totals)
        self.covers = totals.reshape(self._shape) > 0
        entries = weights.ravel() / np.where(totals > 0, totals, 1)[rows]
        self._matrix = sparse.csr_array(
            (entries, (rows, np.repeat(range(len(points)), len(ranks)))), (len(totals), len(points))
        )

    def __call__(self) -> Array:
        """This block's share, indexed [component, point, plane along the span]."""
        return (self._matrix @ self._law.stress(self._law.rows[-1])).T.reshape(3, *self._shape)
