"""What every generated GPU kernel shares. A thread takes the cell at plane k, row j and column i."""

from collections.abc import Iterable, Sequence
from typing import Any

from solver.backends.cuda.gpu import Extents, Gpu, Launch
from solver.backends.source import LAYOUT, KernelSource, cell_name
from solver.grid.stencil import Argument, Cell, Stencils
from surrogate_net.codegen.cache import load_module
from surrogate_net.codegen.cuda import HEADER, CudaPrinter
from surrogate_net.codegen.python import block
from surrogate_net.symbolic.expr import Expr, variable, variables


class CudaSource(KernelSource):
    def __init__(self, gpu: Gpu, stencils: Stencils, precision: str | None = None) -> None:
        super().__init__(stencils, precision or stencils.grid.precision)
        self._gpu, self.printer = gpu, CudaPrinter(self.precision)

    def _line_at(self, start: str) -> Expr:
        return variable(f"lines[{start}]")

    def _leaf(self, key: Cell | Argument | str) -> str:
        if isinstance(key, Cell):
            return cell_name(key)
        return key if isinstance(key, str) else key.name

    def _precision_of(self, key: Cell | Argument | str) -> str | None:
        if isinstance(key, Cell):
            return self._stencils.grid.precision
        return None if isinstance(key, Argument) else self.precision

    def statements(self, roots: Sequence[Expr]) -> tuple[list[str], list[str]]:
        """The lines that must come first, starting with all the loads, and the text of each root."""
        folded = self._fold(roots)
        cells = [key for key in variables(folded) if isinstance(key, Cell)]
        lines, values = self.printer.values(folded, self._leaf, self._precision_of)
        return [f"{cell_name(key)} = {key.field}[{self._index(key)}]" for key in cells] + lines, values

    def kernel(
        self,
        name: str,
        fixed: dict[str, Any],
        arguments: Iterable[str],
        body: list[str],
        extents: Extents | None = None,
        constants: Iterable[str] = (),
    ) -> Launch:
        """`extents` replaces the numbers of columns, rows and planes that have a thread."""
        grid, gpu, (numbers, lines) = self._stencils.grid, self._gpu, self._tables()
        extents = extents or grid.shape[::-1]
        given = dict(zip(("wide", "high", "deep", *LAYOUT), (*extents, *grid.layout), strict=True))
        given |= {"numbers": gpu.array(numbers), "lines": gpu.array(lines), "line_length": lines.shape[1]} | fixed
        head = ["i, j, k = cuda.grid(3)", *block("if i >= wide or j >= high or k >= deep", ["return"])]
        function = block(f"def {name}({', '.join([*given, *arguments])})", head + self._reading_numbers() + body)
        parts = [f'"""The {name} kernel for a GPU, in {self.precision}."""', HEADER, *constants]
        module = load_module(f"cuda_{name}", "\n\n".join([*parts, "\n" + "\n".join(function)]) + "\n")
        return Launch(gpu, getattr(module, name), extents, *given.values())
