"""Compiled loops over SIMD vectors, shared among threads, and fused where they follow each other."""

from collections.abc import Callable, Mapping, Sequence

from solver.backends.cpu.bodies import CpuPointDrag
from solver.backends.cpu.diffusion import ImplicitDiffusion
from solver.backends.cpu.halo import CpuHalo
from solver.backends.cpu.kernels import CpuAccumulation, CpuKernel, CpuReduction
from solver.backends.cpu.network_kernel import CpuNetworkKernel
from solver.backends.cpu.poisson import Poisson
from solver.backends.cpu.queue import Queue
from solver.backends.cpu.row_function import CompiledRowFunction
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
from surrogate_net.codegen.compiled import Compiled
from surrogate_net.symbolic.expr import Expr


class CpuBackend(Backend):
    row_function = CompiledRowFunction

    def __init__(self, stencils: Stencils, specs: Mapping[str, FieldSpec], faces: Faces, threads: int | None) -> None:
        super().__init__(stencils, specs, faces)
        self.queue = Queue(self.grid, threads)
        self.threads = self.queue.pool.size

    def wait(self) -> None:
        self.queue.pool.finish()

    def halo(self) -> Halo:
        return CpuHalo(self.grid, self.queue.pool.finish, self.queue.exchange)

    def kernel(self, assignments: Assignments) -> Kernel:
        return CpuKernel(self, self.queue, assignments)

    def network_kernel(
        self, function: PointFunction, model: Compiled | None, precision: str, libm: bool
    ) -> NetworkKernel:
        return CpuNetworkKernel(self, self.queue, function, model, precision, libm)

    def reduction(self, name: str, means: Sequence[Expr], maxima: Sequence[Expr]) -> Reduction:
        return CpuReduction(self, self.queue, name, means, maxima)

    def accumulation(self, values: Sequence[Expr], over_rows: bool) -> Accumulation:
        return CpuAccumulation(self, self.queue, values, over_rows)

    def poisson(self, potential: Field) -> Callable[[], bool]:
        return Poisson(self.queue, potential)

    def implicit_diffusion(
        self, fields: Sequence[Field], diffusivity: float
    ) -> Callable[[Sequence[Field], float], None]:
        return ImplicitDiffusion(self.queue, fields, diffusivity)

    def point_drag(self, velocity: Sequence[Field], points: Sequence[Sequence[Points]]) -> PointDrag:
        return CpuPointDrag(velocity, points)


class Cpu(Device):
    name, takes_ranks = "cpu", True

    def backend(self, stencils: Stencils, specs: Mapping[str, FieldSpec], faces: Faces, threads: int | None) -> Backend:
        return CpuBackend(stencils, specs, faces, threads)

    def free_bytes(self) -> int:
        return free_memory()

    def dense_axes(self, grid: Grid) -> set[int]:
        return {axis for axis in grid.stretched if axis != grid.order[0] or axis not in grid.bounded}
