"""The error of a surrogate in a flow, and the check on it during a run."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from solver.closures.definition import Output
from solver.kernels.team import one_blas_thread
from surrogate_net.arrays import Array
from surrogate_net.symbolic.expr import Expr, substitute, variable
from surrogate_net.symbolic.formula import Formula, input_variables

if TYPE_CHECKING:
    from solver.flow.simulation import Simulation

AUDITED_NODES = 4096


def viscosity_error(found: Array, exact: Array, viscosity: float) -> float:
    """RMS(Δν_t) / max(RMS(ν_t), 0.01ν). The floor spares a flow in which ν_t does not matter."""
    error, size = (float(np.sqrt(np.mean(np.square(a, dtype=np.float64)))) for a in (found - exact, exact))
    return error and error / max(size, 0.01 * viscosity, 1e-300)


class Sample(NamedTuple):
    """What the closure sees at some nodes: the network's inputs, and the other parts of the ν_t formula."""

    inputs: Array
    parts: Array
    formula: Formula  # from those parts and the network's outputs to ν_t
    viscosity: float

    def eddy_viscosity(self, outputs: Array) -> Array:
        return self.formula.predict(np.hstack([self.parts, outputs]))[:, 0]

    def error(self, model: Callable[[Array], Array], exact: Array) -> float:
        return viscosity_error(self.eddy_viscosity(model(self.inputs)), exact, self.viscosity)


def random_nodes(simulation: Simulation, count: int, stream: int) -> tuple[Array, ...]:
    """Chosen by the seed and the step alone, so that they do not depend on how the grid is shared out."""
    grid, rng = simulation.grid, np.random.default_rng([simulation.case.seed, simulation.steps, stream])
    chosen = np.sort(rng.integers(grid.count, size=count)) if count < grid.count else np.arange(grid.count)
    return np.unravel_index(chosen, grid.cells, order="F")


def sample(simulation: Simulation, nodes: tuple[Array, ...]) -> Sample:
    """Computed with NumPy in float64, independently of the compiled kernel."""
    kernel = simulation.closure
    outputs: list[Expr] = [variable(Output(c)) for c in range(len(kernel.closure.formulas.outputs))]
    columns = input_variables(len(kernel.parts) + len(outputs))
    formula = substitute([kernel.formula], dict(zip(kernel.parts + outputs, columns, strict=True)))
    values = np.array(simulation.stencils.evaluate(kernel.inputs + kernel.parts, simulation.state, nodes)).T
    inputs, parts = np.hsplit(values, [len(kernel.inputs)])
    return Sample(inputs, parts, Formula(len(columns), tuple(formula)), simulation.case.fluid.viscosity)


def audit(simulation: Simulation) -> float:
    """The error of the stored ν_t against the NumPy forward pass, on a sample of nodes."""
    network, nodes = simulation.closure.closure.network, random_nodes(simulation, AUDITED_NODES, stream=3)
    assert network is not None
    seen = sample(simulation, nodes)
    stored = simulation.grid.view(simulation.eddy_viscosity)[nodes]
    with one_blas_thread():
        return viscosity_error(stored, seen.eddy_viscosity(network.predict(seen.inputs)), seen.viscosity)
