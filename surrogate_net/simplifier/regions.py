"""The shapes that a trusted region can take, and how each is sampled and cut down.

Cells follow any cloud of samples, but with many inputs each would span most of the box. An ellipsoid follows the
samples' correlations at any number of inputs, but its test costs the square of that number. An ellipsoid along the
inputs' own axes costs less, and the box alone least.
"""

from collections.abc import Callable
from dataclasses import replace
from itertools import combinations

import numpy as np

from surrogate_net.arrays import Array
from surrogate_net.core.guard import Guard
from surrogate_net.core.table import MAX_INPUTS as MAX_TABLE_INPUTS

_MAX_INPUTS_FOR_CELLS = 6
_MAX_CORNERS, _MAX_CELLS_PER_AXIS = 600_000, 32
_WORTH_A_TERM, _THINNEST = 0.75, 0.002  # of an input's range
_HEAVY_TAILED, _CORE_SHARE, _TRIMMED = 0.4, 0.65, 3e-5
_MOST_AXES = 32  # of a NumPy array
_MARGIN = 0.02  # of the samples' range, added to each side of the box
_FACE_ROWS = 200


def margins_of(samples: Array, differ: Callable[[Array, Array], bool]) -> Array:
    """For the lower and upper faces, the shares of the range to add. A face beyond which the network soars gets less.

    `differ` tells whether the outputs at two sets of rows are far apart.
    """
    limits, margins = np.array([samples.min(axis=0), samples.max(axis=0)]), np.full((2, samples.shape[1]), _MARGIN)
    for side, axis in np.ndindex(margins.shape):
        on_face, beyond = samples[:_FACE_ROWS].copy(), samples[:_FACE_ROWS].copy()
        on_face[:, axis] = limits[side, axis]
        for margin in (_MARGIN, _MARGIN / 4, _MARGIN / 16, _MARGIN / 64, 0):
            margins[side, axis] = margin
            beyond[:, axis] = limits[side, axis] + margin * (limits[side, axis] - limits[1 - side, axis])
            if not differ(beyond, on_face):
                break
    return margins


def _box(samples: Array, least: Array | float = 0.0, margins: Array | float = _MARGIN) -> tuple[Array, Array, Array]:
    """The limits of the samples' box, and which inputs need more than the least margin."""
    low, high = samples.min(axis=0), samples.max(axis=0)
    varies = high - low > 2 * least + 1e-28
    below, above = np.broadcast_to(np.maximum(margins * (high - low), least), (2, len(low)))
    low = np.nextafter((low - below).astype(np.float32), np.float32(-np.inf)).astype(np.float64)
    high = np.nextafter((high + above).astype(np.float32), np.float32(np.inf)).astype(np.float64)
    return low, high, varies


def _shear(samples: Array) -> Array | None:
    """Take from each input what a few of the earlier ones predict of it, where that narrows its range by much."""
    shear, x = np.eye(samples.shape[1]), samples[:20_000] - samples[:20_000].mean(axis=0)
    for row in range(1, len(shear)):
        best = np.ptp(x[:, row])
        for used in (list(used) for count in range(1, row + 1) for used in combinations(range(row), count)):
            factors = np.linalg.lstsq(x[:, used], x[:, row], rcond=1e-6)[0]
            width = max(np.ptp(x[:, row] - x[:, used] @ factors), _THINNEST * np.ptp(x[:, row])) / _WORTH_A_TERM ** len(
                used
            )
            if width < best:
                best, shear[row, :row] = width, 0
                shear[row, used] = -factors
    return shear if np.count_nonzero(shear) > len(shear) else None


def _cores(points: Array, varies: Array) -> Array | None:
    """Give the middle 90% of a heavy-tailed coordinate a fair share of the cells."""
    low, p, q, high = np.quantile(points, [_TRIMMED, 0.05, 0.95, 1 - _TRIMMED], axis=0)
    share = np.divide(q - p, high - low, out=np.ones_like(p), where=varies & (q > p))
    gain = np.where(share < _HEAVY_TAILED, _CORE_SHARE / (1 - _CORE_SHARE) * (1 - share) / share - 1, 0)
    return np.column_stack([p, q, gain]) if gain.any() else None


class Cells:
    """`widest` trusts the whole box, in as many cells as can be probed."""

    def __init__(self, samples: Array, margins: Array) -> None:
        least = _THINNEST * np.ptp(samples, axis=0)
        low, high, varies = _box(samples, margins=margins)
        self.widest = Guard(low, high, np.ones((1,) * len(low), bool))
        if MAX_TABLE_INPUTS < len(low) <= _MAX_INPUTS_FOR_CELLS:  # a table shares the box, and needs it plain
            self.widest = replace(self.widest, shear=_shear(samples))
            points = self.widest.coordinates(samples)
            self.widest = replace(self.widest, cores=_cores(points, _box(points, least)[2]))
            points, ends = self.widest.coordinates(samples), [_TRIMMED, 1 - _TRIMMED]
            if self.widest.cores is not None:  # the last few samples of a long tail are not worth their cells
                limits = np.where(self.widest.cores[:, 2] > 0, np.quantile(points, ends, axis=0), [[-np.inf], [np.inf]])
                points = np.clip(points, limits[0], limits[1])
            if self.widest.shear is not None or self.widest.cores is not None:
                low, high, varies = _box(points, least)
        per_axis = np.clip(int(_MAX_CORNERS ** (1 / max(varies.sum(), 1))) - 1, 1, _MAX_CELLS_PER_AXIS)
        self.widest = replace(self.widest, low=low, high=high, trusted=np.ones(np.where(varies, per_axis, 1), bool))

    def moved(self, x: Array, steps: Array | float) -> Array:
        """The points moved by `steps` cells along each coordinate, and clipped to the box."""
        return self._inputs_at(self.widest.coordinates(x) + steps * self.widest.cell_size)

    def pulled_in(self, x: Array) -> Array:
        """The points, with any that lie outside the region moved to its edge."""
        return self.moved(x, 0)

    def _inputs_at(self, points: Array) -> Array:
        inset = 1e-6 * (self.widest.high - self.widest.low)  # or rounding could leave a point on a face outside
        return self.widest.inputs_at(np.clip(points, self.widest.low + inset, self.widest.high - inset))

    def _within(self, cells: Array, reach: float, rng: np.random.Generator) -> Array:
        """Many of the coordinates lie on a face, where a fit errs most."""
        corner = np.column_stack(np.unravel_index(cells, self.widest.trusted.shape))
        position = corner + np.clip(rng.uniform(-0.3, 1.3, corner.shape), 1e-4 - reach, 1 - 1e-4 + reach)
        return self._inputs_at(self.widest.low + position * self.widest.cell_size)

    def anywhere(self, count: int, rng: np.random.Generator) -> Array:
        """Random probes, at least two in every cell."""
        size = self.widest.trusted.size
        return self._within(np.resize(np.arange(size), max(count, 2 * size)), 0, rng)

    def around(self, samples: Array, count: int, reach: float, rng: np.random.Generator) -> Array:
        """Random probes within `reach` cells of the samples' cells, with more than their share in sparse cells."""
        cells, counts = np.unique(self.widest.cell_of(self.moved(samples, 0)), return_counts=True)
        return self._within(rng.choice(cells, count, p=np.sqrt(counts) / np.sqrt(counts).sum()), reach, rng)

    def holding(self, samples: Array, share: float) -> Guard:
        """The fewest cells that hold this share of the samples."""
        counts = np.bincount(self.widest.cell_of(self.moved(samples, 0)), minlength=self.widest.trusted.size)
        order = np.argsort(-counts, kind="stable")
        trusted = np.zeros(len(counts), bool)
        trusted[order[: np.searchsorted(np.cumsum(counts[order]), share * len(samples)) + 1]] = True
        return replace(self.widest, trusted=trusted.reshape(self.widest.trusted.shape))

    def corners(self) -> Array:
        axes = map(np.linspace, self.widest.low, self.widest.high, np.add(self.widest.trusted.shape, 1), strict=True)
        return self.widest.inputs_at(np.stack(np.meshgrid(*axes, indexing="ij"), -1).reshape(-1, len(self.widest.low)))

    def with_corners(self, guard: Guard, fine: Array) -> Guard:
        """Keep only the cells whose corners are all fine."""
        trusted = fine.reshape(np.add(self.widest.trusted.shape, 1))
        for axis in range(trusted.ndim):
            trusted = np.delete(trusted, 0, axis) & np.delete(trusted, -1, axis)
        return replace(guard, trusted=guard.trusted & trusted)

    def without(self, guard: Guard, points: Array) -> Guard:
        untrusted = guard.table
        untrusted[self.widest.cell_of(points)] = 1
        return replace(guard, trusted=(untrusted[:-1] == 0).reshape(guard.trusted.shape))


class Ellipsoid:
    """`widest` trusts the ellipsoid of the samples' covariance, or of their variances alone, that just holds them."""

    def __init__(self, samples: Array, margins: Array, correlated: bool = True) -> None:
        low, high, varies = _box(samples, margins=margins)
        self._centre, inputs = samples.mean(axis=0), len(low)
        spread = np.where(varies, samples.std(axis=0), high - low + 1e-30)
        standard = (samples - self._centre) / spread
        covariance = standard.T @ standard / len(samples) if correlated else np.diag(standard.var(axis=0))
        # A flat cloud gets some thickness, so that rounding cannot take a sample out of it.
        axes = np.linalg.cholesky(covariance + 1e-3 * np.eye(inputs))
        self._whitening = np.tril(np.linalg.inv(axes)) / spread
        self._axes = (spread[:, None] * axes).T
        self._radii = self._radius(samples)
        one_cell = np.ones((1,) * (inputs if inputs <= _MOST_AXES else 1), bool)
        self.widest = self._of_radius(Guard(low, high, one_cell), 1.05 * self._radii.max() + 1e-3)

    def _radius(self, x: Array) -> Array:
        return np.linalg.norm((x - self._centre) @ self._whitening.T, axis=1)

    def _of_radius(self, guard: Guard, radius: float) -> Guard:
        matrix = np.column_stack([self._whitening, -self._whitening @ self._centre])
        return replace(guard, ellipsoid=matrix / max(radius, 1e-3))

    def _at(self, radii: Array, rng: np.random.Generator) -> Array:
        directions = rng.normal(size=(len(radii), len(self._axes)))
        return self.moved(self._centre, directions * (radii / np.linalg.norm(directions, axis=1))[:, None])

    def moved(self, x: Array, steps: Array) -> Array:
        """The points moved by `steps` standard deviations along each principal axis, and clipped to the box."""
        return np.clip(x + steps @ self._axes, self.widest.low, self.widest.high)

    def pulled_in(self, x: Array) -> Array:
        """The points, with any that lie outside the region moved to its edge."""
        x = self.moved(x, np.zeros_like(x))
        if self.widest.ellipsoid is None:
            return x
        shrinking = np.minimum(1.049 * self._radii.max() / (self._radius(x) + 1e-300), 1)
        return self._centre + (x - self._centre) * shrinking[:, None]

    def anywhere(self, count: int, rng: np.random.Generator) -> Array:
        """Random probes, half at the samples' own radii and half evenly over all radii."""
        even = rng.uniform(0, 1.05 * self._radii.max(), count // 2)
        return self._at(np.concatenate([rng.choice(self._radii, count // 2), even]), rng)

    def around(self, samples: Array, count: int, reach: float, rng: np.random.Generator) -> Array:
        """Random probes in all directions, out to the samples' radii widened by `reach`."""
        radii = np.minimum(self._radius(samples), np.quantile(self._radii, 0.99))
        return self._at(rng.choice(radii, count) * rng.uniform(1, 1 + 4 * reach, count), rng)

    def holding(self, samples: Array, share: float) -> Guard:
        """The ellipsoid that holds this share of the samples."""
        return self._of_radius(self.widest, 1.04 * np.quantile(self._radius(samples), share))

    def corners(self) -> Array:
        return self._centre[None]

    def with_corners(self, guard: Guard, fine: Array) -> Guard:
        return replace(guard, trusted=guard.trusted & fine.all())

    def without(self, guard: Guard, points: Array) -> Guard:
        points = points[guard.trusts(points)]
        if not len(points):
            return guard
        radius = 0.97 * self._radius(points).min()
        return self._of_radius(replace(guard, trusted=guard.trusted & (radius > 1e-3)), radius)


class Box(Ellipsoid):
    """`widest` trusts the samples' whole box, which cannot be cut down."""

    def __init__(self, samples: Array, margins: Array) -> None:
        super().__init__(samples, margins, correlated=False)
        self.widest = replace(self.widest, ellipsoid=None)

    def anywhere(self, count: int, rng: np.random.Generator) -> Array:
        """Random probes: half towards the samples' mean, and half all over the box, its faces and its corners."""
        low, high, shape = self.widest.low, self.widest.high, (count // 2, len(self._axes))
        places = np.clip(0.5 + rng.uniform(-0.5, 0.5, shape) / rng.uniform(0.1, 1, (shape[0], 1)) ** 0.5, 0, 1)
        return np.vstack([np.clip(low + places * (high - low), low, high), super().anywhere(count // 2, rng)])

    def without(self, guard: Guard, points: Array) -> Guard:
        return replace(guard, trusted=guard.trusted & (not guard.trusts(points).any()))


Region = Cells | Ellipsoid


def regions_of(samples: Array, margins: Array) -> list[Region]:
    """From the cheapest to test to the one that follows the samples best."""
    if samples.shape[1] <= _MOST_AXES and np.count_nonzero(_box(samples)[2]) <= _MAX_INPUTS_FOR_CELLS:
        return [Cells(samples, margins)]
    return [Box(samples, margins), Ellipsoid(samples, margins, correlated=False), Ellipsoid(samples, margins)]
