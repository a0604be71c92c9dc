"""The closure's loop, with the network inlined. `eddyfold kernel` prints it.

The network works on a block of a few rows that stays in the first cache. Nothing the size of the grid is stored but
the results.
"""

import inspect
import math
import re

import numpy as np

from solver.backends.cpu.queue import Queue
from solver.backends.cpu.source import CpuSource, fill_halo, halo_parameters
from solver.backends.source import CELL_INDEX
from solver.grid.backend import Backend, NetworkKernel
from solver.grid.fields import Field
from solver.grid.point_function import PointFunction
from surrogate_net.arrays import aligned_zeros
from surrogate_net.codegen.blocks import WORKSPACE
from surrogate_net.codegen.compiled import Compiled
from surrogate_net.codegen.module import BLOCK, MAX_LANES, STRIDE
from surrogate_net.codegen.python import block
from surrogate_net.symbolic.expr import Expr, substitute, variable, walk


def _block_rows(rows: int, columns: int) -> int:
    """The network takes whole vectors, so a lower block may waste fewer lanes. Starting one costs half a vector."""

    def vectors(height: int) -> float:
        return sum(math.ceil(min(height, rows - top) * columns / MAX_LANES) + 0.5 for top in range(0, rows, height))

    return min(range(max(1, BLOCK // columns), 0, -1), key=vectors)


class CpuNetworkKernel(NetworkKernel):
    def __init__(
        self,
        backend: Backend,
        queue: Queue,
        function: PointFunction,
        model: Compiled | None,
        precision: str,
        libm: bool,
    ) -> None:
        super().__init__(backend, function)
        self._queue, self._function, self._fallen = queue, function, np.zeros(queue.pool.size, np.int64)
        self._source = source = CpuSource(backend.stencils, precision, libm)
        used = set(walk([*function.inputs, *function.results.values()]))
        # No user's text is compiled, so each named part goes by a number, and `source` puts the names back.
        named = {value: name for name, value in reversed(function.names.items()) if value in used}  # dudx, not sxx
        self._names = {value: f"named{number}" for number, value in enumerate(named)}
        self._readable = dict(zip(self._names.values(), named.values(), strict=True))
        self.program = program = model.program(precision, columns=True) if model else None

        body = self._in_blocks() if function.uses_network else source.over_plane(self._storing({}))
        body = block("for k in range(first, last)", [*body, *map(fill_halo, self.filled)])
        buffers = [
            (
                aligned_zeros(STRIDE * (len(function.inputs) + len(function.carried)), precision),
                aligned_zeros(STRIDE * len(function.outputs), precision),
                *(program.workspace() if program else ()),
            )
            for _ in range(queue.pool.size)
        ]
        fixed = dict(zip(("inputs", "outputs", *WORKSPACE), map(list, zip(*buffers, strict=True)), strict=False))
        self.routine = source.routine(
            "closure",
            fixed | {"fallen": self._fallen, "block_rows": _block_rows(*backend.grid.shape[1:])},
            [*self.field_names, *halo_parameters(self.filled)],
            ["count = 0", *body, "fallen[thread_id] += count"],
            [f"from {program.load().__name__} import evaluate"] if program else [],
        )

    def _storing(self, known: dict[Expr, Expr]) -> list[str]:
        results = self._function.results
        names = dict(zip(substitute(list(self._names), known), self._names.values(), strict=True))
        lines, values = self._source.statements(substitute(list(results.values()), known), results, names)
        return lines + [f"store({name}, n, {value})" for name, value in zip(results, values, strict=True)]

    def _in_blocks(self) -> list[str]:
        def over_block(lines: list[str]) -> list[str]:
            """m is a cell's place in the block. Rows follow without gaps, each over the last one's overshoot."""
            body = [CELL_INDEX, "m = (j - top) * width + i - left", *lines]
            return block("for j in range(top, bottom)", block(f"for i in range(left, left + width, {lanes})", body))

        def stored(array: str, column: int) -> Expr:
            return variable(f"load({array}, {STRIDE * column} + m, {lanes})")

        lanes, inputs = self._source.lanes, self._function.inputs
        early = inputs + self._function.carried
        names = {value: f"part{c}" for c, value in enumerate(self._function.carried)} | self._names
        before, values = self._source.statements(early, names=names)
        before += [f"store(inputs, {STRIDE * c} + m, {value})" for c, value in enumerate(values)]
        known = {part: stored("inputs", c) for c, part in enumerate(self._function.carried, len(inputs))}
        known |= {output: stored("outputs", c) for c, output in enumerate(self._function.outputs)}
        steps = [f"bottom, width = min(top + height, rows), min({BLOCK}, columns - left)", *over_block(before)]
        if self.program:
            steps.append(f"count += evaluate(inputs, outputs, (bottom - top) * width, {', '.join(WORKSPACE)})")
        steps += over_block(self._storing(known))
        blocks = block("for top in range(0, rows, height)", block(f"for left in range(0, columns, {BLOCK})", steps))
        return ["height = int(block_rows)", *blocks]

    def __call__(self, **given: Field) -> None:
        self._queue.run(self.routine, self._arguments(given), self._named(self.filled, given), self.reach)

    @property
    def source(self) -> str:
        """Of the loop, with the closure's names, and then of the network. The kernel must have been called."""
        taken = set(re.findall(r"\w+", self.routine.source))

        def readable(match: re.Match[str]) -> str:
            name = self._readable[match[0]]
            if not name.isidentifier():
                return match[0]
            return f"{name}_" if name in taken else name

        network = [inspect.getsource(self.program.load())] if self.program else []
        return "\n\n".join([re.sub(r"\bnamed\d+\b", readable, self.routine.source), *network])

    def take_fallbacks(self) -> int:
        self._queue.pool.finish()
        fallen = int(self._fallen.sum())
        self._fallen.fill(0)
        return fallen
