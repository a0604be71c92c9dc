"""The longest step that follows a force, a source or a scalar's boundary values as they change in time."""

import math
from collections.abc import Sequence

import numpy as np

from solver.grid.grid import AXES, Grid
from solver.physics.sources import TIME
from surrogate_net.arrays import Array
from surrogate_net.symbolic.evaluate import evaluate
from surrogate_net.symbolic.expr import Expr, parts_before, variables

_PLACES = 128
_TIMES_IN_A_RUN, _TIMES_IN_A_STEP = 10_007, 9
_CURVATURE = 0.003  # how far a value may leave the straight line across a step, over its largest size
_LEAST_STEP = 1e-7  # of the run, with which a jump is passed


def _parts_in(formulas: Sequence[Expr], allowed: Sequence[int]) -> list[Expr]:
    return parts_before(formulas, lambda node: node.op == "variable" and node.value not in allowed)


def changing_parts(formulas: Sequence[Expr]) -> list[Expr]:
    """The largest parts that depend on t and perhaps on the place, but not on the flow.

    Those in t alone count by themselves too, since the place where they matter may be small.
    """
    parts = _parts_in(formulas, [*AXES, TIME]) + _parts_in(formulas, [TIME])
    return [part for part in dict.fromkeys(parts) if TIME in variables([part])]


class Unsteady:
    """The parts are watched at a fixed sample of the cells, which is the same on every rank."""

    def __init__(self, parts: Sequence[Expr], grid: Grid, duration: float) -> None:
        self._parts, self._duration, rng = parts, duration, np.random.default_rng(0)
        self._places = [rng.choice(grid.whole.centres(axis), _PLACES) for axis in AXES]
        sizes = list(map(np.abs, self._at(np.linspace(0, duration, _TIMES_IN_A_RUN))))
        self._sizes = [(values.max(), duration * values.mean(axis=0).max()) for values in sizes]  # peak and integral

    def _at(self, times: Array) -> list[Array]:
        """Each part, indexed [time, place]. What is not finite counts as 0 here, and stops the run when it is met."""
        with np.errstate(all="ignore"):
            values = evaluate(self._parts, [*self._places, times[:, None]].__getitem__)
        return [np.where(np.isfinite(part), part, 0.0) for part in values]

    def _resolves(self, time: float, dt: float) -> bool:
        shares = np.linspace(0, 1, max(math.ceil(_TIMES_IN_A_RUN * dt / self._duration), _TIMES_IN_A_STEP))
        for values, (peak, integral) in zip(self._at(time + dt * shares), self._sizes, strict=True):
            line = values[0] + np.outer(shares, values[-1] - values[0])
            # Or a long step that ends on the foot of a pulse would add that foot for all its length.
            size = max(min(peak, integral / dt), np.abs(values).max())
            if np.abs(values - line).max() > _CURVATURE * size:
                return False
        return True

    def longest_step(self, time: float, dt: float) -> float:
        """At most `dt`: a step in which they are nearly linear in time."""
        dt = min(dt, self._duration)
        while dt > _LEAST_STEP * self._duration and not self._resolves(time, dt):
            dt *= 0.7
        return dt
