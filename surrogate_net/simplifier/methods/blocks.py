"""Local polynomials over many small blocks of the inputs at once, each block in as few slabs as it needs.

Errors are in tolerances. Slabs lie across the direction in which the network's gradient varies most, and so along any
ridge or kink, which boxes could follow only in great numbers.
"""

from collections.abc import Sequence
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np

from surrogate_net.arrays import Array
from surrogate_net.codegen.runtime import kernel
from surrogate_net.core.pieces import slab_planes
from surrogate_net.core.table import Table
from surrogate_net.simplifier.bodies import seconds_per_row
from surrogate_net.simplifier.probing import PROBE_LIMIT
from surrogate_net.simplifier.problem import Problem
from surrogate_net.symbolic.expr import Powers

_LADDER = (1, 2, 3, 5, 8, 13, 20)  # the numbers of slabs that are tried
_STALLED = 0.85  # more slabs have stopped helping if this share of the error remains
_HOPELESS = 2.5  # times the limits, for the error that slabs are expected to leave
_SUSPECT, _CLIMB_STEPS = 0.5 * PROBE_LIMIT, 10
_STEP, _INSET = 0.02, 1e-4  # in blocks: for gradients, and to keep a point on a face in its own block
_WORST = 4  # points that are kept of each block
_CHUNK = 100_000  # numbers

Limits = tuple[float, float]  # of a block's RMS error, and of its largest


class Blocks(NamedTuple):
    """Each field has a row for each block."""

    slabs: Array  # 0 if it was not fitted
    normals: Array
    coefficients: Array  # objects, each an array of (slabs, terms, outputs)
    squares: Array  # the mean square error of each output
    largest: Array  # error
    worst: Array  # the points that err most
    bends: Array  # along each input, how much the gradient varies in ways that the slabs do not follow
    lasting: Array  # the share of the error that slabs would leave, if they were not worth trying
    is_climbed: Array  # whether `largest` comes from a search

    def rows(self, chosen: Array) -> Blocks:
        return Blocks(*(field[chosen] for field in self))

    def excess(self, limits: Limits) -> Array:
        """By what factor each block is past the limits."""
        return np.maximum(np.sqrt(self.squares.max(axis=1)) / limits[0], self.largest / limits[1])


def joined[Fields: tuple[Array, ...]](parts: Sequence[Fields]) -> Fields:
    return type(parts[0])(*map(np.concatenate, zip(*parts, strict=True)))


class _Design(NamedTuple):
    """Where every block is sampled, in its own coordinates."""

    points: Array
    weights: Array
    basis: Array  # each term at each point
    solver: Array  # from values at the points to the coefficients of one polynomial
    some: Array  # the points at which gradients are taken
    steps: Array
    beside: Array  # the points that those steps lead to
    basis_beside: Array


@cache
def _design(terms: tuple[Powers, ...], slabs: int) -> _Design:
    """A slab errs most at its corners, which lie on the block's edges, so those have points of their own."""
    inputs, rng = len(terms[0]), np.random.default_rng(0)
    spread = rng.permuted(np.tile(np.linspace(0, 1, (24 + 4 * len(terms)) * slabs + 40), (inputs, 1)), axis=1).T
    spread[::3] = np.clip(1.5 * spread[::3] - 0.25, 0, 1)
    corners = np.array(list(product((0.0, 1.0), repeat=inputs)))
    along = np.arange(1, slabs + 1)[:, None] / (slabs + 1)
    edges = [corner + along * axis for axis in np.eye(inputs) for corner in corners if not corner @ axis]
    points = np.vstack([spread, corners, *edges])
    weights = 0.4 ** np.isin(points, (0, 1)).sum(axis=1)
    points, some = np.clip(points, _INSET, 1 - _INSET), np.arange(0, len(points), 11 if inputs > 2 else 7)
    steps = np.where(points[some] < 0.5, _STEP, -_STEP)
    beside = (points[some, None] + steps[:, None] * np.eye(inputs)).reshape(-1, inputs)
    basis, basis_beside = (np.prod(u[:, None] ** np.array(terms), axis=2) for u in (points, beside))
    solver = np.linalg.pinv(basis * np.sqrt(weights)[:, None]) * np.sqrt(weights)
    return _Design(points, weights / weights.sum(), basis, solver, some, steps, beside, basis_beside)


class BlockFitter:
    def __init__(self, problem: Problem, terms: Sequence[Powers], has_slabs: bool) -> None:
        self._problem, self._terms = problem, tuple(terms)
        self._ladder = _LADDER if has_slabs else _LADDER[:1]
        x, y, start = problem.x[:1000], problem.y[:1000], problem.budget.spent
        is_close = problem.errors(problem.exact(x.astype(np.float32)), y).max() < 0.01 * problem.tolerance
        self._precision = np.float32 if is_close else np.float64
        points = len(_design(self._terms, 1).points) + len(_design(self._terms, 1).beside)
        self._blocks, self._seconds = 1, points * ((problem.budget.spent - start) / len(x) + 5e-8)

    @property
    def seconds_per_block(self) -> float:
        """The modelled time so far."""
        return self._seconds / self._blocks + 1e-9

    def fit(self, corners: Array, sizes: Array, limits: Limits, most_slabs: Array) -> Blocks:
        """More slabs are tried until a block is within the `limits`, or until they stop helping."""
        (count, inputs), outputs, start = corners.shape, self._problem.network.outputs, self._problem.budget.spent
        found = Blocks(
            *(np.zeros(count, int), np.zeros((count, inputs)), np.empty(count, object), np.zeros((count, outputs))),
            *(np.full(count, np.inf), np.zeros((count, _WORST, inputs)), np.zeros((count, inputs)), np.ones(count)),
            np.zeros(count, bool),
        )
        hopeful, order = most_slabs >= 1, max(map(sum, self._terms)) + 1
        for slabs in self._ladder:
            excess = found.excess(limits)
            fewest = np.minimum(
                np.maximum(found.slabs, 1) * excess ** (1 / order), np.minimum(5 * found.slabs, _LADDER[-1])
            )
            chosen = np.flatnonzero(hopeful & (excess > 1) & (fewest < slabs + 0.5) & (slabs <= most_slabs))
            if len(chosen) and (slabs == 1 or self._problem.budget.left > 0):
                finer = self._in_chunks(corners[chosen], sizes[chosen], slabs)
                left = finer.excess(limits)
                hopeful[chosen] = (left * finer.lasting < _HOPELESS) & (
                    (left < _STALLED * excess[chosen]) | (slabs < 5)
                )
                for field, new in zip(found, finer, strict=True):
                    field[chosen] = new
        found.lasting[hopeful | (found.slabs > 1)] = 1
        self._blocks += int(np.count_nonzero(found.slabs))
        self._seconds += self._problem.budget.spent - start
        return found

    def climb(self, blocks: Blocks, corners: Array, sizes: Array, table: Table) -> None:
        """Walk uphill from the worst points of the blocks that are near the limit, and note what is found in them."""
        problem, rng = self._problem, np.random.default_rng(self._problem.seed)
        chosen = np.flatnonzero(~blocks.is_climbed & (blocks.largest > _SUSPECT) & (blocks.largest < PROBE_LIMIT))
        low, size, x = corners[chosen, None], sizes[chosen, None], blocks.worst[chosen]
        errors = np.zeros(x.shape[:2])
        for step in (0, *np.geomspace(0.3, 0.015, _CLIMB_STEPS)) if len(chosen) else ():
            trial = np.clip(x + step * size * rng.normal(size=x.shape), low + _INSET * size, low + (1 - _INSET) * size)
            rows = trial.reshape(-1, x.shape[2])
            problem.budget.spend(len(rows) * seconds_per_row(table))
            found = problem.errors(table.predict(rows), problem.exact(rows.astype(self._precision)))
            found = found.max(axis=1).reshape(errors.shape) / problem.tolerance
            x[found > errors], errors = trial[found > errors], np.maximum(found, errors)
        blocks.worst[chosen] = np.take_along_axis(x, np.argsort(-errors)[:, :, None], axis=1)
        blocks.largest[chosen], blocks.is_climbed[chosen] = np.maximum(errors.max(axis=1), blocks.largest[chosen]), True

    def _in_chunks(self, corners: Array, sizes: Array, slabs: int) -> Blocks:
        design, outputs = _design(self._terms, slabs), self._problem.network.outputs
        points, terms = design.basis.shape
        step = max(_CHUNK // (points * (corners.shape[1] + outputs)), 1)
        per_point = 3e-8 + 1e-8 * outputs + 3e-10 * terms * (terms + 2 * outputs) * (slabs > 1)
        self._problem.budget.spend(len(corners) * points * per_point)
        parts = (slice(start, start + step) for start in range(0, len(corners), step))
        return joined([self._fit(corners[part], sizes[part], design, slabs) for part in parts])

    def _exact(self, corners: Array, sizes: Array, points: Array) -> Array:
        """At these points of each block. It is finite, although a block may reach past the network's domain."""
        x = np.empty((len(corners), *points.shape), self._precision)
        _place(corners, sizes, points, x)
        y = self._problem.exact(x.reshape(-1, x.shape[2])).reshape(*x.shape[:2], -1).astype(np.float64)
        return y if max(y.max(), -y.min()) < 1e30 else np.clip(np.nan_to_num(y, nan=1e30), -1e30, 1e30)

    def _fit(self, corners: Array, sizes: Array, design: _Design, slabs: int) -> Blocks:
        (count, inputs), y = corners.shape, self._exact(corners, sizes, design.points)
        units = self._problem.units(y)
        whole = design.solver @ y
        residuals, coefficients = y - design.basis @ whole, whole[:, None]

        beside = self._exact(corners, sizes, design.beside) - design.basis_beside @ whole
        rises = beside.reshape(count, len(design.some), inputs, -1) - residuals[:, design.some, None]
        slopes = (rises / units[:, design.some, None] / design.steps[:, :, None]).swapaxes(1, 2)
        slopes = slopes.reshape(count, inputs, -1) / self._problem.tolerance
        variation = slopes @ slopes.swapaxes(1, 2) / len(design.some)
        bends, normals, lasting = np.einsum("nii->ni", variation), np.zeros((count, inputs)), np.ones(count)

        if len(self._ladder) > 1:
            values, vectors = np.linalg.eigh(variation)
            normals = vectors[:, :, -1].astype(np.float32).astype(np.float64)
            across = values[:, -1:] * vectors[:, :, -1] ** 2
            others = np.maximum(bends - across, 0)
            if slabs == 1:
                lasting = np.sqrt((others + across / _LADDER[-2] ** 4).sum(axis=1) / (bends.sum(axis=1) + 1e-30))
            else:
                coefficients = coefficients + _fitted_in_slabs(design, normals, slabs, residuals)
            bends = others + across / (slabs if slabs > 1 else _LADDER[-3]) ** 2
        squares, errors = np.zeros((count, y.shape[2])), np.zeros(y.shape[:2])
        _measure(residuals, units, self._problem.tolerance, design.weights, squares, errors)
        worst = design.points[np.argpartition(errors, -_WORST, axis=1)[:, -_WORST:]] * sizes[:, None] + corners[:, None]
        fit = np.full(count, slabs), normals, np.fromiter(coefficients, object, count)
        return Blocks(*fit, squares, errors.max(axis=1), worst, bends, lasting, np.zeros(count, bool))


@kernel
def _place(corners: Array, sizes: Array, points: Array, x: Array) -> None:
    for block in range(len(x)):
        for axis in range(points.shape[1]):
            for point in range(len(points)):
                x[block, point, axis] = corners[block, axis] + sizes[block, axis] * points[point, axis]


@kernel
def _measure(residuals: Array, units: Array, tolerance: float, weights: Array, squares: Array, largest: Array) -> None:
    for block in range(len(residuals)):
        for output in range(residuals.shape[2]):
            for point in range(len(weights)):
                error = abs(residuals[block, point, output]) / (tolerance * units[block, point, output])
                squares[block, output] += weights[point] * error**2
                largest[block, point] = max(largest[block, point], error)


def _fitted_in_slabs(design: _Design, normals: Array, slabs: int, y: Array) -> Array:
    """The coefficients of each slab of each block, by least squares. `y` is left as the residuals."""
    w, b = slab_planes(normals, np.full(len(y), slabs))
    slab, terms = (w @ design.points.T + b[:, None]).astype(np.intp), design.basis.shape[1]
    normal, right = (np.zeros((len(y), slabs, terms, width)) for width in (terms, y.shape[2]))
    _add_normal_equations(slab, design.basis, design.weights, y, normal, right)
    coefficients = np.linalg.solve(normal + 1e-7 / len(design.points) * np.eye(terms), right)
    _subtract_fits(slab, design.basis, coefficients, y)
    return coefficients


@kernel
def _add_normal_equations(slab: Array, basis: Array, weights: Array, y: Array, normal: Array, right: Array) -> None:
    for block in range(len(y)):
        for point in range(len(basis)):
            for i in range(basis.shape[1]):
                weighted, own = weights[point] * basis[point, i], slab[block, point]
                for j in range(basis.shape[1]):
                    normal[block, own, i, j] += weighted * basis[point, j]
                for output in range(y.shape[2]):
                    right[block, own, i, output] += weighted * y[block, point, output]


@kernel
def _subtract_fits(slab: Array, basis: Array, coefficients: Array, y: Array) -> None:
    for block in range(len(y)):
        for point in range(len(basis)):
            for output in range(y.shape[2]):
                fit = 0.0
                for i in range(basis.shape[1]):
                    fit += basis[point, i] * coefficients[block, slab[block, point], i, output]
                y[block, point, output] -= fit
