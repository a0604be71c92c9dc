"""The closure's kernel on a GPU: a thread takes one cell from its gradient through the network to the results."""

from solver.backends.cuda.gpu import Gpu
from solver.backends.cuda.halo import Filling
from solver.backends.cuda.source import CudaSource
from solver.backends.cuda.totals import Totals
from solver.backends.source import CELL_INDEX
from solver.grid.backend import Backend, NetworkKernel
from solver.grid.fields import Field
from solver.grid.point_function import PointFunction
from surrogate_net.codegen.compiled import Compiled
from surrogate_net.codegen.cuda import InlinedNetwork
from surrogate_net.symbolic.expr import call, substitute, variable


class CudaNetworkKernel(NetworkKernel):
    def __init__(
        self, backend: Backend, gpu: Gpu, function: PointFunction, model: Compiled | None, precision: str
    ) -> None:
        super().__init__(backend, function)
        grid, source = backend.grid, CudaSource(gpu, backend.stencils, precision)
        early = [*function.inputs, *function.carried] if function.uses_network else []
        lines, values = source.statements([call("convert", value) for value in early])
        lines += [f"x{c} = {value}" for c, value in enumerate(values)]
        known = {part: variable(f"x{c}") for c, part in enumerate(early[len(function.inputs) :], len(function.inputs))}
        known |= {output: variable(f"y{c}") for c, output in enumerate(function.outputs)}
        # Each cell counts its own fall-backs, which takes no atomic operation.
        self._fallen = Totals(gpu, 1, 0, grid.count, "int32") if model and model.approximation else None
        fixed, constants = {"fallen": self._fallen.parts} if self._fallen else {}, []
        if model:
            counting = ["fallen[(k * rows + j) * columns + i] += 1"]
            network = InlinedNetwork(source.printer, model.network, model.approximation, counting)
            fixed |= {name: gpu.array(table) for name, table in network.tables.items()}
            lines, constants = lines + network.lines, network.constants
        elif function.uses_network:
            lines += [f"y{c} = {precision}(0)" for c in range(len(function.outputs))]
        ending, values = source.statements(substitute(list(function.results.values()), known))
        lines += ending + [f"{name}[n] = {value}" for name, value in zip(function.results, values, strict=True)]
        self._launch = source.kernel("closure", fixed, self.field_names, [CELL_INDEX, *lines], None, constants)
        self._fill = Filling(gpu, grid, len(self.filled))

    def __call__(self, **given: Field) -> None:
        self._launch(*self._arguments(given))
        self._fill.fields(self._named(self.filled, given))

    def take_fallbacks(self) -> int:
        if not self._fallen:
            return 0
        fallen = int(self._fallen()[0].item())
        self._fallen.parts.clear()
        return fallen
