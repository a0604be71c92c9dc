"""How far a network's inputs lie from the range that it was trained on. Wrong units show here, and not in the audit."""

from typing import TYPE_CHECKING, Any

import numpy as np

from solver.physics.closures.learned import Learned
from solver.runs.audit import random_nodes
from surrogate_net.arrays import Array

if TYPE_CHECKING:
    from solver.runs.simulation import Simulation

_NODES = 1024
FAR = 2  # half-widths of the range, from its middle
MOST = 0.5


def extrapolation(simulation: Simulation, worst: dict[str, Any] | None) -> tuple[dict[str, Any], str | None]:
    """The figures in `worst` raised to those of the present flow, and a finding if most cells are far outside."""
    closure, ranges = simulation.closure.closure, simulation.closure.closure.ranges
    inputs = dict(zip(closure.formulas.inputs, simulation.closure.expressions.inputs, strict=True))
    nodes = random_nodes(simulation, _NODES, stream=6)
    values = simulation.stencils.evaluate([inputs[name] for name in ranges], simulation.state, nodes)
    figures, finding = against_ranges(closure, values, worst, "cells")
    return figures, finding and f"at step {simulation.steps}, {finding}"


def against_ranges(
    closure: Learned[Any], inputs: list[Array], worst: dict[str, Any] | None, places: str
) -> tuple[dict[str, Any], str | None]:
    """The same, from the values of each input that has a range."""
    values, ranges = np.array(inputs), closure.ranges
    low, high = np.array(list(ranges.values())).T[..., None]
    reach = np.abs(2 * values - low - high) / np.maximum(high - low, 1e-6 * np.abs(high) + 1e-30)
    reach = np.nan_to_num(reach)  # a formula that is not finite is reported where it blows the run up
    outside, far = (float(np.mean(reach.max(axis=0) > limit)) for limit in (1 + 1e-6, FAR))
    typical = dict(zip(ranges, np.median(reach, axis=1).tolist(), strict=True))
    worst = worst or {"outside": 0.0, "far_outside": 0.0, "median_reach": typical}
    figures = {
        "outside": max(outside, worst["outside"]),
        "far_outside": max(far, worst["far_outside"]),
        "median_reach": {name: max(value, worst["median_reach"].get(name, 0)) for name, value in typical.items()},
    }
    if far <= MOST:
        return figures, None
    n = int(np.argmax(np.mean(reach > FAR, axis=1)))
    return figures, (
        f"{far:.0%} of the {places} give the network of {closure.name!r} inputs far outside "
        f"its training range. Most often it is {list(ranges)[n]!r}, which is typically "
        f"{np.median(values[n][reach[n] > FAR]):.3g} there, against {low[n, 0]:.3g} to {high[n, 0]:.3g}"
    )
