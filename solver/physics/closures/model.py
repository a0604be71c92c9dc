"""The closure's loop: gradient → inputs → network → ν_t and any stress, at every node.

The network is inlined, and works on a block of a few rows that stays in the first cache. Nothing the size of
the grid is stored but the results, and the network's outputs if they are to be smoothed.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from solver.backends.cpu.source import CELL_INDEX, KernelSource, fill_halo, halo_arguments
from solver.backends.mpi.exchange import Exchange
from solver.grid.grid import AXES, VELOCITY
from solver.grid.stencil import Cell, field
from solver.physics.closures.context import ClosureContext
from solver.physics.closures.definition import Closure
from solver.physics.closures.formulas import Expressions
from surrogate_net.arrays import Array, aligned_zeros
from surrogate_net.codegen.blocks import BLOCK, STRIDE, WORKSPACE, Program, centred
from surrogate_net.codegen.compiled import Compiled
from surrogate_net.codegen.python import block
from surrogate_net.errors import InputError
from surrogate_net.symbolic.expr import ZERO, Expr, call, substitute, variable, variables
from surrogate_net.symbolic.shifting import minus

# Not a way to run a case: all of the closure but its network, whose outputs stay 0. It is for timing.
FREE_NETWORK = "free"


def _model(closure: Closure, mode: str) -> Compiled | None:
    if closure.network is None or mode == FREE_NETWORK:
        return None
    if mode != "surrogate":
        return closure.network.compile(mode)
    if closure.surrogate is None:
        raise InputError(f"the closure {closure.name!r} has no surrogate: use mode 'exact', or `run`, which fits one")
    return closure.surrogate.compile()


class Loop:
    """One pass over the grid, which sets a field to each of the results."""

    def __init__(
        self, expressions: Expressions, model: Compiled | None, precision: str, libm: bool, around: ClosureContext
    ) -> None:
        if model:  # offsets such as the 300 of 300 ± 0.001 come off before the inputs are rounded to `precision`
            offsets, network, shortcut = centred(model.network, model.shortcut)
            expressions = replace(expressions, inputs=list(map(minus, expressions.inputs, offsets)))
            model = Compiled(network, shortcut, libm=libm)
        self._expressions, self._around, self._exchange = expressions, around, Exchange(around.stencils.grid)
        keys = variables([*expressions.inputs, *expressions.results.values()])
        read = sorted({key.field for key in keys if isinstance(key, Cell)} - set(VELOCITY))
        self._fields = {name: around.field(name) for name in (*read, *expressions.results) if name != "nu_t"}
        # The parts that need the velocity are worked out with the inputs, and wait beside them.
        carried = [part for part in expressions.parts if any(isinstance(key, Cell) for key in variables([part]))]
        self._generate(carried, model, precision, libm)

    def _generate(self, carried: list[Expr], model: Compiled | None, precision: str, libm: bool) -> None:
        expressions, around, program = (
            self._expressions,
            self._around,
            model.program(precision, columns=True) if model else None,
        )
        self._source = source = KernelSource(around.stencils, precision, libm)
        self._halos = [part for name in expressions.results for part in around.halo(name).arguments]
        body = self._in_blocks(carried, program) if expressions.uses_network else source.over_plane(self._storing({}))
        body = block("for k in range(first, last)", [*body, *map(fill_halo, expressions.results)])
        halos = [part for name in expressions.results for part in halo_arguments(name)]
        arguments = [*VELOCITY, *self._fields, "nu_t", *halos, "fallen"]
        imports = [f"from {program.load().__name__} import evaluate"] if program else []
        buffers = [
            (
                aligned_zeros(STRIDE * (len(expressions.inputs) + len(carried)), source.precision),
                aligned_zeros(STRIDE * len(expressions.outputs), source.precision),
                *(program.workspace() if program else ()),
            )
            for _ in range(around.pool.size)
        ]
        own = dict(zip(("x", "y", *WORKSPACE), map(list, zip(*buffers, strict=True)), strict=False))
        body = ["count = 0", *body, "fallen[member] += count"]
        self._routine = source.routine("closure", own, arguments, body, imports)

    def _storing(self, known: dict[Expr, Expr]) -> list[str]:
        lines, values = self._source.packs(
            substitute(list(self._expressions.results.values()), known), self._expressions.results
        )
        return lines + [
            f"store({name}, n, {value})" for name, value in zip(self._expressions.results, values, strict=True)
        ]

    def _in_blocks(self, carried: list[Expr], program: Program | None) -> list[str]:
        def over_block(lines: list[str]) -> list[str]:
            """m is a node's place in the block. Rows follow without gaps, each over the last one's overshoot."""
            body = [CELL_INDEX, "m = (j - top) * width + i - left", *lines]
            return block("for j in range(top, bottom)", block(f"for i in range(left, left + width, {lanes})", body))

        def stored(array: str, column: int) -> Expr:
            return variable(f"load({array}, {STRIDE * column} + m, {lanes})")

        lanes, inputs = self._source.lanes, self._expressions.inputs
        before, values = self._source.packs([*inputs, *carried])
        before += [f"x{c} = {value}" for c, value in enumerate(values)]
        before += [f"store(x, {STRIDE * c} + m, x{c})" for c in range(len(values))]
        known = {part: stored("x", c) for c, part in enumerate(carried, len(inputs))}
        known |= {output: stored("y", c) for c, output in enumerate(self._expressions.outputs)}
        steps = [
            f"bottom, width = min(top + height, rows), min({BLOCK}, columns - left)",
            *over_block(before),
            *[f"count += evaluate(x, y, (bottom - top) * width, {', '.join(WORKSPACE)})"] * bool(program),
            *over_block(self._storing(known)),
        ]
        blocks = block("for top in range(0, rows, height)", block(f"for left in range(0, columns, {BLOCK})", steps))
        return [f"height = max(1, {BLOCK} // columns)", *blocks]

    def __call__(self, velocity: list[Array], eddy_viscosity: Array, fallen: Array) -> None:
        self._around.pool.run(self._routine, *velocity, *self._fields.values(), eddy_viscosity, *self._halos, fallen)
        self._exchange.after(
            self._around.pool, [self._fields.get(name, eddy_viscosity) for name in self._expressions.results]
        )

    def collect(self, fallen: Array) -> None:
        """Add the fall-backs that calls have not yet added to `fallen`."""


class ClosureKernel:
    """Counts the nodes that it has evaluated, and those among them that fell back to the exact network."""

    def __init__(self, closure: Closure, mode: str, precision: str, around: ClosureContext) -> None:
        self.closure, self.mode, self._around, s = closure, mode, around, around.stencils
        self.precision = precision
        self.expressions = expressions = closure.formulas.expressions(around.point(closure.formulas.gradient))
        self.results, self.uses_network = list(expressions.results), expressions.uses_network
        self.uses_surrogate = mode == "surrogate" and self.uses_network
        self.stress = {name: around.field(name) for name in self.results[1:]}
        self._counts = np.zeros(1 + around.pool.size, np.int64)
        self._fallen = self._counts[1:]
        nothing = list(expressions.results.values()) == [ZERO] and closure.network is None
        self.is_absent = nothing and not around.boundaries.modelled
        # The fields that hold the network's outputs before they are smoothed.
        self.unsmoothed = [f"output_{c}" for c in range(len(expressions.outputs))] * (
            closure.formulas.smoothing and self.uses_network
        )

        def loop(expressions: Expressions) -> Loop:
            model = _model(closure, mode) if expressions.uses_network else None
            return s.grid.device.build(Loop, expressions, model, precision, mode == "libm", around)

        self._loops = []
        if self.unsmoothed:
            raw = dict(zip(self.unsmoothed, expressions.outputs, strict=True))
            smooth = {output: call("convert", s.filtered(field(name), AXES)) for name, output in raw.items()}
            results = dict(zip(self.results, substitute(list(expressions.results.values()), smooth), strict=True))
            self._loops = [
                loop(replace(expressions, results=raw)),
                loop(replace(expressions, inputs=[], results=results)),
            ]
        elif not self.is_absent:
            self._loops = [loop(expressions)]

    @property
    def counts(self) -> Array:
        """Of all this rank's nodes, and then of each thread's fall-backs."""
        for loop in self._loops:
            loop.collect(self._fallen)
        return self._counts

    @property
    def totals(self) -> list[int]:
        """Of nodes and of fall-backs, over all ranks."""
        counts = self.counts
        return list(map(int, self._around.stencils.grid.ranks.sum([counts[0], counts[1:].sum()])))

    @property
    def fallback_fraction(self) -> float:
        nodes, fallen = self.totals
        return fallen / max(nodes, 1)

    def prepare(self, velocity: list[Array]) -> None:
        """The part that is worked out once a step."""
        if self._around.dynamic and self.closure.is_dynamic:
            self._around.dynamic.update(velocity, self._around.boundaries.velocity)

    def update(self, velocity: list[Array], out: Array) -> None:
        """ν_t goes to `out`, and any stress to the fields in `stress`."""
        self._around.update_gradient(self.closure.formulas.gradient, velocity)
        for loop in self._loops:
            loop(velocity, out, self._fallen)
        self._counts[0] += self._around.stencils.grid.count
