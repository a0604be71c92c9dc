"""The error of a surrogate in a flow, and the check on it during a run."""

import logging
import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from solver.backends.machine import one_blas_thread
from solver.case.case import ClosureKeys
from solver.errors import RunError
from solver.grid.stencil import field
from solver.physics.closures.point import point_on
from solver.physics.closures.tensors import contract
from solver.physics.equations import STRESS
from surrogate_net.arrays import Array
from surrogate_net.symbolic.expr import ZERO
from surrogate_net.symbolic.formula import Formula

if TYPE_CHECKING:
    from solver.runs.simulation import Simulation

AUDITED_NODES = 4096
LARGEST_ERROR = 1e30  # an audit that meets NaN gives infinity, which JSON cannot hold


def viscosity_error(found: Array, exact: Array, viscosity: float) -> float:
    """RMS(Δν_t) / max(RMS(ν_t), 0.01ν). The floor spares a flow in which ν_t does not matter.

    It is never NaN, which would pass for being within any tolerance. A cell where neither value is finite is left out,
    and one where only one is makes the error infinite.
    """
    finite = np.isfinite(exact)
    if np.any(np.isfinite(found) != finite):
        return math.inf
    if not finite.any():
        return 0.0
    found, exact = (values[finite].astype(np.float64) for values in (found, exact))
    error, size = (float(np.sqrt(np.mean(values**2))) for values in (found - exact, exact))
    return error / max(1e-300, size, 0.01 * viscosity) if error < math.inf else math.inf


class Sample(NamedTuple):
    """What the closure sees at some cells: the network's inputs, and the other parts of its results."""

    inputs: Array
    parts: Array
    ending: Formula  # from those parts and the network's outputs to the results
    viscosity: float
    strain: float  # the RMS of |S|, if the closure gives a stress

    def results(self, outputs: Array) -> Array:
        """A row for ν_t, one for each component of any stress, and one for any κ_t."""
        return self.ending.predict(np.hstack([self.parts, outputs])).T

    def error(self, found: Array, exact: Array) -> float:
        """The largest of the errors in ν_t, any κ_t and any stress, whose floor is 0.01 ν |S|."""
        rows = slice(1, 1 + len(STRESS)) if len(exact) > len(STRESS) else slice(1, 1)
        stress = viscosity_error(found[rows], exact[rows], self.viscosity * self.strain) if rows.stop > 1 else 0.0
        return max(
            stress, *(viscosity_error(found[n], exact[n], self.viscosity) for n in (0, *range(rows.stop, len(exact))))
        )


def random_nodes(simulation: Simulation, count: int, stream: int) -> tuple[Array, ...]:
    """Chosen by the seed and the step alone, so that they do not depend on how the grid is shared out."""
    grid, rng = simulation.grid.whole, np.random.default_rng([simulation.case.seed, simulation.steps, stream])
    chosen = np.sort(rng.integers(grid.count, size=count)) if count < grid.count else np.arange(grid.count)
    return np.unravel_index(chosen, grid.cells, order="F")


def sample(simulation: Simulation, nodes: tuple[Array, ...]) -> Sample:
    """Computed with NumPy in float64, independently of the compiled kernel."""
    expressions, s = simulation.closure.expressions, simulation.stencils
    squared = ZERO
    if simulation.closure.stress:
        strain = point_on(s).strain
        squared = 2 * contract(strain, strain)
    *values, squares = s.evaluate([*expressions.inputs, *expressions.parts, squared], simulation.state, nodes)
    inputs, parts = np.hsplit(np.array(values).T, [len(expressions.inputs)])
    return Sample(inputs, parts, expressions.ending, simulation.case.fluid.viscosity, float(np.sqrt(squares.mean())))


def audit(simulation: Simulation) -> float:
    """The error of the stored results against the NumPy forward pass, on some cells, before any smoothing."""
    kernel, nodes = simulation.closure, random_nodes(simulation, AUDITED_NODES, stream=3)
    seen, fields = sample(simulation, nodes), list(map(field, kernel.unsmoothed or kernel.results))
    stored = np.array(simulation.stencils.evaluate(fields, simulation.state, nodes))
    with one_blas_thread():
        exact = seen.results(kernel.exact_outputs(seen.inputs))
    return seen.error(seen.results(stored.T) if kernel.unsmoothed else stored, exact)


def report_failure(subject: str, error: float, keys: ClosureKeys) -> None:
    """End the run, or warn that it goes on with the exact network, to which the caller then changes."""
    finding = f"{subject} was {error:.2%} from the exact network's, past the tolerance of {keys.tolerance:.2%}"
    if keys.on_audit_failure == "fail":
        raise RunError(f"{finding}; run with --mode exact, or fit a surrogate to this flow")
    logging.getLogger("eddyfold").warning("%s; the run goes on with the exact network", finding)
