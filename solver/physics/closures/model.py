"""A closure at work in a flow: gradient → inputs → network → ν_t and any stress, at every cell."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property

import numpy as np

from solver.grid.backend import NetworkKernel
from solver.grid.fields import Field
from solver.grid.grid import AXES
from solver.grid.point_function import PointFunction
from solver.grid.stencil import field
from solver.physics.closures.context import ClosureContext
from solver.physics.closures.definition import Closure
from solver.physics.equations import STRESS
from solver.physics.fields import held_outputs, network_outputs
from surrogate_net.arrays import Array
from surrogate_net.codegen.compiled import Compiled
from surrogate_net.core.approximation import centred
from surrogate_net.core.perceptron import ChainOrGraph
from surrogate_net.errors import InputError
from surrogate_net.symbolic.expr import ZERO, Expr, call, substitute
from surrogate_net.symbolic.shifting import minus

# Not a way to run a case: all of the closure but its network, whose outputs stay 0. It is for timing.
FREE_NETWORK = "free"


def _network(closure: Closure, mode: str) -> Compiled | None:
    if closure.network is None or mode == FREE_NETWORK:
        return None
    if mode != "surrogate":
        return closure.network.compile(mode)
    if closure.surrogate is None:
        raise InputError(f"the closure {closure.name!r} has no surrogate: use mode 'exact', or `run`, which fits one")
    return closure.surrogate.compile()


def _with_outputs(function: PointFunction, outputs: Iterable[Expr]) -> PointFunction:
    """With stored values in place of the network's outputs, so that neither it nor its inputs are worked out."""
    known = {output: call("convert", value) for output, value in zip(function.outputs, outputs, strict=True)}
    results = substitute(list(function.results.values()), known)
    return replace(function, inputs=[], results=dict(zip(function.results, results, strict=True)))


class ClosureModel:
    """Counts the cells at which it has evaluated the network, and those among them that fell back to the exact one."""

    def __init__(self, closure: Closure, mode: str, precision: str, context: ClosureContext) -> None:
        self.closure, self.mode, self.precision, self._context = closure, mode, precision, context
        backend, self._counts = context.backend, np.zeros(2, np.int64)
        self.expressions = function = closure.formulas.expressions(context.point(closure.formulas.gradient))
        self.results, self.uses_network = list(function.results), function.uses_network
        self.uses_surrogate = mode == "surrogate" and self.uses_network
        self.stress = {name: backend.fields[name] for name in self.results if name in STRESS.values()}
        self.has_stress = bool(self.stress)
        nothing = list(function.results.values()) == [ZERO] and closure.network is None
        self.is_absent = nothing and not context.has_wall_model
        is_smoothed = closure.formulas.smoothing and self.uses_network
        self.unsmoothed = network_outputs(len(function.outputs)) if is_smoothed else []
        self.held = held_outputs(len(function.outputs)) if context.holds_outputs and self.uses_network else []
        context.provide([*function.inputs, *function.results.values()])

        def kernel(function: PointFunction) -> NetworkKernel:
            network = _network(closure, mode) if function.uses_network else None
            if network:  # offsets such as the 300 of 300 ± 0.001 come off before the inputs are rounded to `precision`
                offsets, exact, approximation = centred(network.network, network.approximation)
                function = replace(function, inputs=list(map(minus, function.inputs, offsets, strict=True)))
                network = Compiled(exact, approximation, libm=mode == "libm")
            return backend.network_kernel(function, network, precision, libm=mode == "libm")

        holding = replace(function, results=function.results | dict(zip(self.held, function.outputs, strict=False)))
        self.kernels = []
        if self.unsmoothed:
            raw = replace(function, results=dict(zip(self.unsmoothed, function.outputs, strict=True)))
            smooth = [backend.stencils.filtered(field(name), AXES) for name in self.unsmoothed]
            self.kernels = [kernel(raw), kernel(_with_outputs(holding, smooth))]
        elif not self.is_absent:
            self.kernels = [kernel(holding)]
        self.kernel_within_step = kernel(_with_outputs(function, map(field, self.held))) if self.held else None

    @cached_property
    def _centred(self) -> tuple[list[float], ChainOrGraph]:
        assert self.closure.network is not None
        surrogate = self.closure.surrogate
        return centred(self.closure.network, surrogate.approximation if surrogate else None)[:2]

    def exact_outputs(self, inputs: Array) -> Array:
        """By the NumPy forward pass, in the closure's precision once the inputs' offsets are off."""
        offsets, network = self._centred
        return network.predict((inputs - offsets).astype(self.precision))

    def prepare(self) -> None:
        """The part that is worked out once a step."""
        if self.closure.is_dynamic:
            self._context.dynamic.update()

    def update(self, **instead: Field) -> None:
        """Set ν_t and any stress, or the fields that stand in for them."""
        self._context.update_gradient(self.closure.formulas.gradient)
        for kernel in self.kernels:
            kernel(**instead)
        self._counts[0] += self._context.backend.grid.count

    def update_within_step(self) -> None:
        """The same after a stage that does not end a step, from the network's last outputs if those are held."""
        if self.kernel_within_step is None:
            return self.update()
        self._context.update_gradient(self.closure.formulas.gradient)
        self.kernel_within_step()

    @property
    def counts(self) -> Array:
        """Of this rank's cells, and of their fall-backs."""
        self._counts[1] += sum(kernel.take_fallbacks() for kernel in self.kernels)
        return self._counts

    @property
    def totals(self) -> list[int]:
        """The same over all ranks."""
        return list(map(int, self._context.backend.grid.ranks.sum(self.counts)))

    @property
    def fallback_fraction(self) -> float:
        cells, fallen = self.totals
        return fallen / max(cells, 1)
