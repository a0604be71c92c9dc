"""The closure's kernel on a GPU: a thread takes one node from its gradient through the network to the results."""

from __future__ import annotations

from solver.backends.cpu.source import CELL_INDEX
from solver.backends.cuda.halo import Filling
from solver.backends.cuda.launching import gpu_of
from solver.backends.cuda.source import CudaSource
from solver.backends.cuda.totals import Totals
from solver.grid.grid import VELOCITY
from solver.physics.closures.model import Loop
from surrogate_net.arrays import Array
from surrogate_net.codegen.compiled import Compiled
from surrogate_net.codegen.cuda import Inlined
from surrogate_net.symbolic.expr import Expr, call, substitute, variable


class CudaLoop(Loop):
    def _generate(self, carried: list[Expr], model: Compiled | None, precision: str, libm: bool) -> None:
        expressions, grid = self._expressions, self._around.stencils.grid
        gpu, source = gpu_of(grid), CudaSource(self._around.stencils, precision)
        early = [*expressions.inputs, *carried] * expressions.uses_network
        lines, values = source.packs([call("convert", value) for value in early])
        lines += [f"x{c} = {value}" for c, value in enumerate(values)]
        known = {
            part: variable(f"x{c}") for c, part in enumerate(early[len(expressions.inputs) :], len(expressions.inputs))
        }
        known |= {output: variable(f"y{c}") for c, output in enumerate(expressions.outputs)}
        # Each node counts its own fall-backs, which takes no atomic operation.
        self._fallen = Totals(gpu, 1, 0, grid.count, "int32") if model and model.shortcut else None
        fixed, constants = {"fallen": self._fallen.parts} if self._fallen else {}, []
        if model:
            counting = ["fallen[(k * rows + j) * columns + i] += 1"]
            network = Inlined(source.printer, model.network, model.shortcut, counting)
            fixed |= {name: gpu.array(table) for name, table in network.tables.items()}
            lines, constants = lines + network.lines, network.constants
        elif expressions.uses_network:
            lines += [f"y{c} = {precision}(0)" for c in range(len(expressions.outputs))]
        ending, values = source.packs(substitute(list(expressions.results.values()), known))
        lines += ending + [f"{name}[n] = {value}" for name, value in zip(expressions.results, values, strict=True)]
        arguments = [*VELOCITY, "nu_t"]
        self._kernel = source.kernel("closure", fixed | self._fields, arguments, [CELL_INDEX, *lines], None, constants)
        self._rules, self._fill = (
            list(map(self._around.halo, expressions.results)),
            Filling(grid, len(expressions.results)),
        )

    def __call__(self, velocity: list[Array], eddy_viscosity: Array, fallen: Array) -> None:
        self._kernel(*velocity, eddy_viscosity)
        self._fill([self._fields.get(name, eddy_viscosity) for name in self._expressions.results], self._rules)

    def collect(self, fallen: Array) -> None:
        if self._fallen:
            fallen[0] += int(self._fallen()[0].item())
            self._fallen.parts.clear()
