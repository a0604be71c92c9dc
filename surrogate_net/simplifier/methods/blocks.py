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
from surrogate_net.simplifier.probing import PROBE_LIMIT
from surrogate_net.simplifier.problem import Problem
from surrogate_net.symbolic.expr import Powers

_LADDER = (1, 2, 3, 5, 8, 13, 20)  # the numbers of slabs that are tried
_STALLED = 0.85  # more slabs have stopped helping if this share of the error remains
_STEP, _INSET = 1e-3, 1e-4  # in blocks: for gradients, and to keep a point on a face in its own block
_WORST = 8  # points that are kept of each block
_CHUNK = 100_000  # numbers


class Blocks(NamedTuple):
    """Each field has a row for each block."""

    slabs: Array
    normals: Array
    coefficients: Array  # objects, each an array of (slabs, terms, outputs)
    squares: Array  # the mean square error of each output
    largest: Array  # error
    worst: Array  # the points that err most
    bends: Array  # along each input, how much the gradient varies in ways that the slabs do not follow

    def rows(self, chosen: Array) -> Blocks:
        return Blocks(*(field[chosen] for field in self))

    def excess(self, limits: Array) -> Array:
        """By what factor each block is past its limits, of the RMS and of the largest error."""
        return np.maximum(np.sqrt(self.squares.max(axis=1)) / limits[:, 0], self.largest / limits[:, 1])


def joined(parts: Sequence[Blocks]) -> Blocks:
    return Blocks(*map(np.concatenate, zip(*parts, strict=True)))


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

    def fit(self, corners: Array, sizes: Array, limits: Array) -> Blocks:
        """More slabs are tried until a block is within its `limits`, or until they stop helping."""
        found, hopeful = self._in_chunks(corners, sizes, 1), np.ones(len(corners), bool)
        order = max(map(sum, self._terms)) + 1
        for slabs in self._ladder[1:]:
            excess = found.excess(limits)
            fewest = np.minimum(found.slabs * excess ** (1 / order), 4 * found.slabs)
            chosen = np.flatnonzero(hopeful & (excess > 1) & (np.minimum(fewest, _LADDER[-1]) < slabs + 0.5))
            if len(chosen) and self._problem.budget.left > 0:
                finer = self._in_chunks(corners[chosen], sizes[chosen], slabs)
                hopeful[chosen] = (finer.excess(limits[chosen]) < _STALLED * excess[chosen]) | (slabs < 5)
                for field, new in zip(found, finer, strict=True):
                    field[chosen] = new
        return found

    def _in_chunks(self, corners: Array, sizes: Array, slabs: int) -> Blocks:
        design, outputs = _design(self._terms, slabs), self._problem.network.outputs
        points, terms = design.basis.shape
        step = max(_CHUNK // (points * (corners.shape[1] + outputs)), 1)
        per_point = 6e-8 + 1e-8 * outputs + 3e-10 * terms * (terms + 2 * outputs) * (slabs > 1)
        self._problem.budget.spend(len(corners) * points * per_point)
        parts = (slice(start, start + step) for start in range(0, len(corners), step))
        return joined([self._fit(corners[part, None], sizes[part, None], design, slabs) for part in parts])

    def _exact(self, x: Array) -> Array:
        """Finite, although a block may reach past the network's domain."""
        y = self._problem.exact(x.reshape(-1, x.shape[-1])).reshape(*x.shape[:-1], -1)
        return y if np.abs(y).max() < 1e30 else np.clip(np.nan_to_num(y), -1e30, 1e30)

    def _fit(self, corners: Array, sizes: Array, design: _Design, slabs: int) -> Blocks:
        (count, _, inputs), x = corners.shape, corners + sizes * design.points
        y = self._exact(x)
        units = self._problem.tolerance * self._problem.units(y)
        whole = design.solver @ y
        residuals, coefficients = y - design.basis @ whole, whole[:, None]

        beside = self._exact(corners + sizes * design.beside) - design.basis_beside @ whole
        rises = beside.reshape(count, len(design.some), inputs, -1) - residuals[:, design.some, None]
        slopes = (rises / units[:, design.some, None] / design.steps[:, :, None]).swapaxes(1, 2)
        slopes = slopes.reshape(count, inputs, -1)
        variation = slopes @ slopes.swapaxes(1, 2) / len(design.some)
        bends, normals = np.einsum("nii->ni", variation), np.zeros((count, inputs))

        if slabs > 1:
            values, vectors = np.linalg.eigh(variation)
            normals = vectors[:, :, -1].astype(np.float32).astype(np.float64)
            bends = bends - (1 - slabs**-2) * values[:, -1:] * vectors[:, :, -1] ** 2
            coefficients = coefficients + _fitted_in_slabs(design, normals, slabs, residuals)
        errors = np.abs(residuals) / units
        # An error that the guard will turn away counts for no more than the least such.
        squares = design.weights @ np.minimum(errors, PROBE_LIMIT) ** 2
        errors = np.ascontiguousarray(np.moveaxis(errors, 2, 0)).max(axis=0)
        worst = x[np.arange(count)[:, None], np.argpartition(errors, -_WORST, axis=1)[:, -_WORST:]]
        each = np.fromiter(coefficients, object, count)
        return Blocks(np.full(count, slabs), normals, each, squares, errors.max(axis=1), worst, bends)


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
