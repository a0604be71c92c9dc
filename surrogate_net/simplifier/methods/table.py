"""A table, for a network of few inputs. Its cost hardly depends on how intricate the network is."""

import math

import numpy as np

from surrogate_net.core.table import MAX_CELLS, MAX_INPUTS, MAX_OUTPUTS, Table
from surrogate_net.simplifier.pool import CandidatePool
from surrogate_net.simplifier.problem import Problem

_REFINEMENT = 1.25
# A finer table costs no more work, so it may as well be well within the tolerance.
_AIM = 0.5


def propose(pool: CandidatePool) -> None:
    """Refine the axis along which the cells are worst, again and again."""
    problem = pool.problem
    if problem.network.inputs > MAX_INPUTS or problem.network.outputs > MAX_OUTPUTS:
        return
    varies = [axis for axis, count in enumerate(problem.prober.widest.trusted.shape) if count > 1]
    cells = [2 if axis in varies else 1 for axis in range(problem.network.inputs)]
    while pool.could_win((table := _tabulated(problem, cells)).cost):
        finer = cells.copy()
        worst = max(varies, key=lambda axis: _bend(problem, axis, cells[axis]), default=0)
        finer[worst] = math.ceil(_REFINEMENT * cells[worst])
        last = math.prod(finer) > MAX_CELLS
        if last or problem.fit_error(table.predict(problem.x)) < _AIM * problem.tolerance:
            candidate = pool.enter("table", f"table of {' × '.join(map(str, cells))} cells", table)
            if last or (candidate.passed and candidate.score.fallback < 1e-4):
                return
        cells = finer


def _bend(problem: Problem, axis: int, cells: int) -> float:
    """How far the network lies from a chord one cell long."""
    box = problem.prober.widest
    half = (box.high - box.low) / (2 * cells) * (np.arange(len(box.low)) == axis)
    return problem.fit_error((problem.network(problem.x - half) + problem.network(problem.x + half)) / 2)


def _tabulated(problem: Problem, cells: list[int]) -> Table:
    box = problem.prober.widest
    axes = map(np.linspace, box.low, box.high, np.add(cells, 1), strict=True)
    points = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1)
    exact = problem.network(points.reshape(-1, len(cells))).reshape(*points.shape[:-1], -1)
    # A chord through a curve errs all to one side. Moving the nodes by that mean error more than halves the RMS.
    nodes = exact.copy()
    for axis in np.flatnonzero(np.greater(cells, 1)):
        ends = [(int(a == axis),) * 2 for a in range(exact.ndim)]
        nodes -= np.pad(np.diff(exact, 2, axis), ends, mode="edge") / 12
    grid = tuple(range(len(cells)))
    nodes = np.clip(nodes, exact.min(axis=grid), exact.max(axis=grid))
    return Table.of(box.low, box.high, nodes.astype(np.float32).astype(np.float64))
