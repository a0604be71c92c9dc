"""A flow on a GPU. Work is queued in order, and only a download waits for it."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from solver.backends.cpu.row_function import CompiledRowFunction
from solver.backends.cuda.bodies import CudaPointDrag
from solver.backends.cuda.closure import CudaNetworkKernel
from solver.backends.cuda.diffusion import CudaDiffusion
from solver.backends.cuda.dynamic import KernelOfMeans
from solver.backends.cuda.gpu import Gpu
from solver.backends.cuda.halo import CudaHalo
from solver.backends.cuda.kernels import CudaAccumulation, CudaKernel, CudaReduction
from solver.backends.cuda.pressure import CudaPoisson
from solver.backends.machine import free_memory
from solver.grid.backend import (
    Accumulation,
    Assignments,
    Backend,
    Device,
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
from solver.grid.stencil import Stencils
from surrogate_net.arrays import Array
from surrogate_net.codegen.compiled import Compiled
from surrogate_net.symbolic.expr import Expr


class CudaBackend(Backend):
    row_function = CompiledRowFunction  # on the host

    def __init__(self, gpu: Gpu, stencils: Stencils, specs: Mapping[str, FieldSpec], faces: Faces) -> None:
        super().__init__(stencils, specs, faces)
        self._gpu, self._halo_tables = gpu, dict[bytes, Any]()

    def array(self, values: Array) -> Any:
        return self._gpu.array(values)

    def allocate(self, count: int) -> list[Any]:
        return [self._gpu.zeros(self.grid.field_length, self.grid.precision) for _ in range(count)]

    def synchronise(self) -> None:
        self._gpu.synchronise()

    def halo(self) -> Halo:
        return CudaHalo(self._gpu, self.grid, self._halo_tables)

    def kernel(self, assignments: Assignments) -> Kernel:
        return CudaKernel(self, self._gpu, assignments)

    def network_kernel(
        self, function: PointFunction, model: Compiled | None, precision: str, libm: bool
    ) -> NetworkKernel:
        return CudaNetworkKernel(self, self._gpu, function, model, precision)

    def reduction(self, name: str, means: Sequence[Expr], maxima: Sequence[Expr]) -> Reduction:
        return CudaReduction(self, self._gpu, name, means, maxima)

    def accumulation(self, values: Sequence[Expr], over_rows: bool) -> Accumulation:
        return CudaAccumulation(self, self._gpu, values, over_rows)

    def poisson(self, potential: Field) -> Callable[[], bool]:
        return CudaPoisson(self._gpu, potential)

    def implicit_diffusion(
        self, fields: Sequence[Field], diffusivity: float
    ) -> Callable[[Sequence[Field], float], None]:
        return CudaDiffusion(self._gpu, fields, diffusivity)

    def point_drag(self, velocity: Sequence[Field], points: Sequence[Sequence[Points]]) -> PointDrag:
        return CudaPointDrag(self._gpu, velocity, points)

    def kernel_of_means(self, axes: Sequence[int], target: str, value: Expr) -> Callable[[], None]:
        return KernelOfMeans(self, self._gpu, axes, target, value)


class CudaDevice(Gpu, Device):
    """The subclass that runs on real cards is in `cupy_device`."""

    name = "cuda"

    def backend(self, stencils: Stencils, specs: Mapping[str, FieldSpec], faces: Faces, threads: int | None) -> Backend:
        return CudaBackend(self, stencils, specs, faces)

    def free_bytes(self) -> int:
        return free_memory()

    def dense_axes(self, grid: Grid) -> set[int]:
        """cuFFT has only Fourier's transform, and takes the rows' axis only with the columns'."""
        slow, middle, fast = grid.order
        dense = {axis for axis in (middle, fast) if not (grid.is_plain(axis) and grid.is_plain(fast))}
        return dense | {slow} if slow in grid.stretched and slow not in grid.bounded else dense
