"""The closure's loop: gradient → inputs → network → ν_t, at every node.

The network is inlined, and works on a block of a few rows that stays in the first cache. Nothing the size of
the grid is stored but ν_t itself.
"""

from __future__ import annotations

import numpy as np

from solver.closures.definition import Closure, Output
from solver.closures.surroundings import Surroundings
from solver.kernels.grid import VELOCITY
from solver.kernels.source import CELL_INDEX, KernelSource, fill_halo, halo_arguments
from solver.kernels.stencil import Cell
from surrogate_net.arrays import Array, aligned_zeros
from surrogate_net.codegen.blocks import BLOCK, STRIDE, WORKSPACE, Program
from surrogate_net.codegen.python import block
from surrogate_net.errors import InputError
from surrogate_net.symbolic.expr import ZERO, Expr, substitute, variable, variables, walk

# Not a way to run a case: all of the closure but its network, whose outputs stay 0. It is for timing.
FREE_NETWORK = "free"


def _program(closure: Closure, mode: str, precision: str) -> Program | None:
    if closure.network is None or mode == FREE_NETWORK:
        return None
    if mode != "surrogate":
        return closure.network.compile(mode).program(precision, columns=True)
    if closure.surrogate is None:
        raise InputError(
            f"the closure {closure.name!r} has no surrogate: run it with --mode exact, or name one in its file"
        )
    return closure.surrogate.compile().program(precision, columns=True)


def _parts(viscosity: Expr) -> list[Expr]:
    """The largest parts of ν_t that do not need the network, constants aside."""
    late: set[Expr] = set()
    for node in walk([viscosity]):
        if isinstance(node.value, Output) or late.intersection(node.args):
            late.add(node)
    used = [viscosity, *(arg for node in walk([viscosity]) if node in late for arg in node.args)]
    return [part for part in dict.fromkeys(used) if part not in late and not part.is_constant]


class EddyViscosity:
    """Counts the nodes that it has evaluated, and those among them that fell back to the exact network."""

    def __init__(self, closure: Closure, mode: str, precision: str, around: Surroundings) -> None:
        stencils, team, self._around = around.stencils, around.team, around
        self.closure, self.mode, self._team, self._grid = closure, mode, team, stencils.grid
        self.inputs, self.formula = closure.formulas.expressions(stencils, around.walls)
        self.parts = _parts(self.formula)
        self.counts = np.zeros(1 + team.size, np.int64)  # of all nodes, and then of each thread's fall-backs
        used = {key.field for key in variables([*self.inputs, self.formula]) if isinstance(key, Cell)}
        self._more = {name: around.field(name) for name in sorted(used - set(VELOCITY))}
        self.is_absent = self.formula is ZERO and closure.network is None and not around.boundaries.modelled
        if self.is_absent:
            return
        source = KernelSource(stencils, precision, libm=mode == "libm")
        program = None if self.formula is ZERO else _program(closure, mode, precision)
        # The parts that need the velocity wait in the block, beside the inputs.
        carried = [part for part in self.parts if any(isinstance(key, Cell) for key in variables([part]))]
        uses_network = closure.network and self.formula is not ZERO
        body = self._in_blocks(source, carried, program) if uses_network else self._directly(source)
        body = ["fallen = 0", *block("for k in range(first, last)", [*body, fill_halo("nu_t")])]
        arguments = [*VELOCITY, *self._more, "nu_t", *halo_arguments("nu_t"), "x", "y", *(WORKSPACE if program else ())]
        imports = [f"from {program.load().__name__} import evaluate"] if program else []
        module, self._tables = source.load("closure", arguments, [*body, "return fallen"], imports)
        self._kernel = module.sweep
        self._buffers = [
            (
                aligned_zeros(STRIDE * (len(self.inputs) + len(carried)), precision),
                aligned_zeros(STRIDE * len(closure.formulas.outputs), precision),
                *(program.workspace() if program else ()),
            )
            for _ in range(team.size)
        ]

    def _directly(self, source: KernelSource) -> list[str]:
        lines, (value,) = source.packs([self.formula])
        row = block(f"for i in range(0, columns, {source.lanes})", [CELL_INDEX, *lines, f"store(nu_t, n, {value})"])
        return block("for j in range(rows)", row)

    def _in_blocks(self, source: KernelSource, carried: list[Expr], program: Program | None) -> list[str]:
        def over_block(lines: list[str]) -> list[str]:
            """m is a node's place in the block. Rows follow without gaps, each over the last one's overshoot."""
            body = [CELL_INDEX, "m = (j - top) * width + i - left", *lines]
            return block("for j in range(top, bottom)", block(f"for i in range(left, left + width, {lanes})", body))

        def stored(array: str, column: int) -> Expr:
            return variable(f"load({array}, {STRIDE * column} + m, {lanes})")

        lanes = source.lanes
        before, values = source.packs([*self.inputs, *carried])
        before += [f"x{c} = {value}" for c, value in enumerate(values)]
        before += [f"store(x, {STRIDE * c} + m, x{c})" for c in range(len(values))]
        known = {part: stored("x", c) for c, part in enumerate(carried, len(self.inputs))}
        known |= {variable(Output(c)): stored("y", c) for c in range(len(self.closure.formulas.outputs))}
        after, (value,) = source.packs(substitute([self.formula], known))
        steps = [
            f"bottom, width = min(top + height, rows), min({BLOCK}, columns - left)",
            *over_block(before),
            *[f"fallen += evaluate(x, y, (bottom - top) * width, {', '.join(WORKSPACE)})"] * bool(program),
            *over_block([*after, f"store(nu_t, n, {value})"]),
        ]
        blocks = block("for top in range(0, rows, height)", block(f"for left in range(0, columns, {BLOCK})", steps))
        return [f"height = max(1, {BLOCK} // columns)", *blocks]

    @property
    def uses_surrogate(self) -> bool:
        return self.mode == "surrogate" and self.closure.network is not None and self.formula is not ZERO

    @property
    def fallback_fraction(self) -> float:
        return float(self.counts[1:].sum() / max(self.counts[0], 1))

    def prepare(self, velocity: list[Array]) -> None:
        """The part that is worked out once a step."""
        if "dynamic_coefficient" in self._more and self._around.dynamic:
            self._around.dynamic.update(velocity, self._around.boundaries.velocity)

    def update(self, velocity: list[Array], out: Array) -> None:
        fields = *velocity, *self._more.values(), out, *self._around.boundaries.eddy_viscosity.arguments

        def job(member: int, first: int, last: int) -> None:
            fallen = self._kernel(first, last, *self._tables, *fields, *self._buffers[member])
            self.counts[1 + member] += fallen

        if not self.is_absent:
            self._team.share(job, self._grid.shape[0])
            self.counts[0] += self._grid.count
