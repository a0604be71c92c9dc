"""Each expression is evaluated over the whole grid at once, in float64. Nothing is compiled, fused or put off."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np

from solver.backends.machine import free_memory
from solver.backends.numpy.solves import Poisson, implicit_diffusion
from solver.grid.backend import (
    Accumulation,
    Assignments,
    Backend,
    Device,
    Given,
    Kernel,
    NetworkKernel,
    PointDrag,
    Points,
    Reduction,
)
from solver.grid.fields import Faces, Field, FieldSpec
from solver.grid.grid import Grid
from solver.grid.halo import Halo
from solver.grid.point_function import PointFunction
from solver.grid.row_function import guarded_outputs
from solver.grid.stencil import Stencils
from surrogate_net.arrays import Array
from surrogate_net.codegen.compiled import Compiled
from surrogate_net.symbolic.expr import Expr


class NumpyHalo(Halo):
    def fill(self, memory: Array) -> None:
        self.apply_rules(memory, self.values)


class NumpyKernel(Kernel):
    def __init__(self, backend: NumpyBackend, assignments: Assignments) -> None:
        super().__init__(backend, assignments)
        self._backend, self._assignments = backend, assignments

    def __call__(self, **given: Field | float) -> None:
        _, results, only_if, _, _ = self._assignments
        values = self._backend.evaluate(list(results.values()), given)
        for name, target, cells in zip(results, self._named(results, given), values, strict=True):
            if name not in only_if or given[only_if[name]]:
                target.put(cells)
        for target in self._named(self.filled, given):
            target.fill_halo()


class NumpyNetworkKernel(NetworkKernel):
    def __init__(self, backend: NumpyBackend, function: PointFunction, model: Compiled | None) -> None:
        super().__init__(backend, function)
        self._backend, self._function, self._model, self._fallen = backend, function, model, 0

    def _outputs(self, inputs: Array) -> Array:
        if self._model is None:
            return np.zeros((len(inputs), len(self._function.outputs)))
        outputs, fallen = guarded_outputs(self._model, inputs)
        self._fallen += fallen
        return outputs

    def __call__(self, **given: Field) -> None:
        function, grid = self._function, self._backend.grid
        columns = np.reshape(self._backend.evaluate(function.inputs + function.parts, given), (-1, grid.count)).T
        inputs, parts = np.hsplit(columns, [len(function.inputs)])
        with np.errstate(all="ignore"):
            results = function.ending.predict(np.hstack([parts, self._outputs(inputs)]))
        for target, values in zip(self._named(function.results, given), results.T, strict=True):
            target.put(values.reshape(grid.cells))
        for target in self._named(self.filled, given):
            target.fill_halo()

    def take_fallbacks(self) -> int:
        fallen, self._fallen = self._fallen, 0
        return fallen


class NumpyReduction(Reduction):
    def __init__(self, backend: NumpyBackend, means: Sequence[Expr], maxima: Sequence[Expr]) -> None:
        super().__init__(backend, [*means, *maxima])
        self._backend, self._means, self._maxima = backend, means, maxima

    def start(self, **numbers: float) -> None:
        means, maxima = (self._backend.evaluate(values, numbers) for values in (self._means, self._maxima))
        with np.errstate(all="ignore"):
            self._results = [*(float(values.mean()) for values in means), *(float(values.max()) for values in maxima)]

    def results(self) -> list[float]:
        return self._results


class NumpyAccumulation(Accumulation):
    def __init__(self, backend: NumpyBackend, values: Sequence[Expr], over_rows: bool) -> None:
        super().__init__(backend, values, over_rows)
        self._backend, self._values, self._over_rows = backend, values, over_rows

    def add(self, weight: float, **given: Field | float) -> None:
        for n, values in enumerate(self._backend.evaluate(self._values, given)):
            cells = weight * values.transpose(self._grid.order)
            self.sums[:, :, n, : cells.shape[2]] += cells.sum(axis=1, keepdims=True) if self._over_rows else cells


class NumpyPointDrag(PointDrag):
    def __init__(self, velocity: Sequence[Field], points: Sequence[Sequence[Points]]) -> None:
        self._velocity, self._points, self._removed = velocity, points, np.zeros((len(points), 3))

    def apply(self, span: float, weight: float) -> None:
        for i, u in enumerate(self._velocity):
            for removed, body in zip(self._removed, self._points, strict=True):
                indices, drag, volumes, applied = body[i]
                before, outside = u[indices], np.isfinite(drag)
                after = outside * before / (1 + span * np.where(outside, drag, 0))
                u.memory[indices[:applied]] = after[:applied]
                removed[i] += weight * volumes @ (before - after)
            u.fill_halo()

    def removed(self) -> Array:
        return self._removed

    def clear(self) -> None:
        self._removed.fill(0)


class NumpyBackend(Backend):
    def evaluate(self, expressions: Sequence[Expr], given: Given) -> list[Array]:
        return self.stencils.evaluate(expressions, {**self.fields, **given})

    def halo(self) -> Halo:
        return NumpyHalo(self.grid, self.array, self.wait)

    def kernel(self, assignments: Assignments) -> Kernel:
        return NumpyKernel(self, assignments)

    def network_kernel(
        self, function: PointFunction, model: Compiled | None, precision: str, libm: bool
    ) -> NetworkKernel:
        return NumpyNetworkKernel(self, function, model)

    def reduction(self, name: str, means: Sequence[Expr], maxima: Sequence[Expr]) -> Reduction:
        return NumpyReduction(self, means, maxima)

    def accumulation(self, values: Sequence[Expr], over_rows: bool) -> Accumulation:
        return NumpyAccumulation(self, values, over_rows)

    def poisson(self, potential: Field) -> Callable[[], bool]:
        return Poisson(potential)

    def implicit_diffusion(
        self, fields: Sequence[Field], diffusivity: float
    ) -> Callable[[Sequence[Field], float], None]:
        return partial(implicit_diffusion, diffusivity)

    def point_drag(self, velocity: Sequence[Field], points: Sequence[Sequence[Points]]) -> PointDrag:
        return NumpyPointDrag(velocity, points)


class Numpy(Device):
    name = "numpy"
    working_fields = 100  # the intermediate values of an expression, each a whole array

    def backend(self, stencils: Stencils, specs: Mapping[str, FieldSpec], faces: Faces, threads: int | None) -> Backend:
        return NumpyBackend(stencils, specs, faces)

    def free_bytes(self) -> int:
        return free_memory()

    def dense_axes(self, grid: Grid) -> set[int]:
        return set(grid.active_axes)
