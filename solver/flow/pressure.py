"""The direct pressure solve: Fourier transforms within each plane, and a tridiagonal solve across them."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
import pyfftw
from numpy.lib.stride_tricks import as_strided

from solver.flow import tridiagonal
from solver.flow.equations import U, divergence
from solver.kernels import halo
from solver.kernels.grid import AXES, VELOCITY
from solver.kernels.stencil import Stencils, field
from solver.kernels.sweep import Sweep
from solver.kernels.team import Team
from surrogate_net.arrays import Array

_BATCH_CELLS = 20_000  # planes are transformed in batches of about this size, while they are in cache


class NotFiniteError(ArithmeticError):
    """The velocity holds NaN or infinity, which the pressure has not yet spread to other cells."""


class _Batch(NamedTuple):
    first: int
    last: int
    forward: Any
    backward: Any


class Pressure:
    def __init__(self, stencils: Stencils, team: Team, potential: Array) -> None:
        self._grid, self._team, self._potential = stencils.grid, team, potential
        names = [*VELOCITY, "phi"]
        self._divergence = Sweep("divergence", stencils, team, names, {"phi": divergence(stencils)})
        corrected = {VELOCITY[i]: U[i] - stencils.slope_at_face(field("phi"), i) for i in AXES}
        self._correct = Sweep("correction", stencils, team, names, corrected, halos=VELOCITY)
        # The batches do not depend on the number of threads, so neither does any bit of the result.
        planes, rows, columns = self._grid.shape
        size = max(1, _BATCH_CELLS // (rows * columns))
        self._batches = [self._plan(first, min(first + size, planes)) for first in range(0, planes, size)]
        self._tables = self._coefficients()
        self._scratch = np.zeros((team.size, tridiagonal.STRIP))

    def _plan(self, first: int, last: int) -> _Batch:
        """Transforms in place. FFTW_MEASURE would choose by timing, and change the last bits between runs."""
        _, rows, columns, plane, pitch, origin = self._grid.layout.tolist()
        start = self._potential[origin + first * plane :][: (last - first) * plane]
        strides = [n * start.itemsize for n in (plane, pitch)]
        values = as_strided(start, (last - first, rows, columns), (*strides, start.itemsize))
        pairs = start.view(np.result_type(start, 1j))
        modes = as_strided(pairs, (last - first, rows, columns // 2 + 1), (*strides, pairs.itemsize))
        forward = pyfftw.FFTW(values, modes, (1, 2), "FFTW_FORWARD", ["FFTW_ESTIMATE"], threads=1)
        backward = pyfftw.FFTW(modes, values, (1, 2), "FFTW_BACKWARD", ["FFTW_ESTIMATE"], threads=1)
        return _Batch(first, last, forward.execute, backward.execute)

    def _coefficients(self) -> Array:
        grid, (slow, middle, fast) = self._grid, self._grid.order
        planes, rows, columns, _, pitch, _ = grid.layout.tolist()

        def wavenumbers_squared(axis: int, modes: Array) -> Array:
            return (2 * np.sin(np.pi * modes / grid.cells[axis]) * grid.spacing(slow) / grid.spacing(axis)) ** 2

        # Real and imaginary parts alternate along a row, and its padding gets a harmless λ.
        eigenvalues = np.ones(-(-rows * pitch // tridiagonal.STRIP) * tridiagonal.STRIP)
        in_row = wavenumbers_squared(fast, np.arange(columns // 2 + 1).repeat(2))
        eigenvalues[: rows * pitch].reshape(rows, pitch)[:, : len(in_row)] = np.add.outer(
            wavenumbers_squared(middle, np.arange(rows)), in_row
        )
        table = tridiagonal.coefficients(eigenvalues, planes, grid.spacing(slow) ** 2 / (rows * columns))
        return np.ascontiguousarray(table.reshape(3, -1, tridiagonal.STRIP).transpose(1, 0, 2))

    def divergence(self, vector: list[Array]) -> Array:
        """∇·vector, in a field that the next solve overwrites."""
        self._divergence(*vector, self._potential)
        return self._potential

    def solve(self, vector: list[Array]) -> Array:
        """The field φ with ∇²φ = ∇·vector. The next solve overwrites it."""
        potential, layout = self._potential, self._grid.layout

        def transform(_: int, first: int, last: int) -> None:
            for batch in self._batches[first:last]:
                self._divergence.planes(batch.first, batch.last, *vector, potential)
                batch.forward()

        def across(member: int, first: int, last: int) -> None:
            tridiagonal.solve(potential, first, last, layout, self._tables, self._scratch[member])

        def transform_back(_: int, first: int, last: int) -> None:
            for batch in self._batches[first:last]:
                batch.backward()
                halo.fill(potential, batch.first, batch.last, layout)

        self._team.share(transform, len(self._batches))
        self._team.share(across, len(self._tables))
        self._team.share(transform_back, len(self._batches))
        return potential

    def project(self, velocity: list[Array]) -> None:
        """Remove the gradient that leaves `velocity` divergence-free."""
        potential = self.solve(velocity)
        if not math.isfinite(potential[self._grid.layout[5]]):  # each cell's φ depends on all the others
            raise NotFiniteError
        self._correct(*velocity, potential)
