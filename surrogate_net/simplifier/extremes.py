"""Probes at the points where each neuron is at its highest and its lowest.

With many inputs, random probes miss a narrow peak. But some neuron makes that peak, and there it leaves the range that
they explore. So each neuron's extremes are sought by its bounds, which see across a plateau, and then by its gradient.
"""

from collections.abc import Callable

import numpy as np

from surrogate_net.arrays import Array
from surrogate_net.core.differentiation import Differentiation, adjoints
from surrogate_net.core.graph import Graph
from surrogate_net.core.steps import Dense
from surrogate_net.proof.graphs import enclosure
from surrogate_net.proof.taylor import TaylorModel
from surrogate_net.simplifier.budget import PRODUCT_SECONDS, Budget
from surrogate_net.simplifier.regions import Region

_HALVINGS = 7  # of each input's range
_STEPS = np.geomspace(1, 0.002, 60)  # in cells or standard deviations
_SECONDS = 3.0  # for each kind of search. A network that needs more has only its last neurons searched.
_STARTING_ROWS = 2000
_PEAKS, _AROUND_A_PEAK, _NEIGHBOURS = 8, 4000, 4


def extreme_points(network: Graph, region: Region, samples: Array, budget: Budget) -> Array:
    builder = Differentiation(network).builder
    graph = Graph(tuple(builder.steps), np.arange(builder.count), network.input_names, ())
    neurons = np.concatenate(
        [
            np.arange(start, start + step.width)
            for step, start in zip(graph.steps, graph.starts, strict=False)
            if isinstance(step, Dense) or len(step.sources) > 1
        ]
        or [np.arange(network.inputs)]
    )
    targets, signs = neurons[::-1].repeat(2), np.resize([1.0, -1.0], 2 * len(neurons))

    def affordable(passes: float) -> slice:
        seconds = passes * (4 * PRODUCT_SECONDS * graph.size + 4e-9 * graph.starts[-1])
        count = min(int(_SECONDS / seconds) + 1, len(targets))
        budget.spend(count * seconds)
        return slice(count)

    with np.errstate(all="ignore"):
        chosen, x = affordable(8 * _HALVINGS * network.inputs), samples[:_STARTING_ROWS]
        by_bounds = _by_bounds(graph, targets[chosen], signs[chosen], *region.widest.input_limits())
        climbed = affordable(3 * len(_STEPS))
        best = np.nan_to_num(graph.values(x.T)[targets[climbed]] * signs[climbed, None], nan=-np.inf).argmax(axis=1)
        starts = region.pulled_in(np.vstack([by_bounds, x[best]]))
        targets, signs = (np.append(each[chosen], each[climbed]) for each in (targets, signs))
        return _by_gradient(graph, targets, signs, starts, region, samples.mean(axis=0))


def _by_bounds(graph: Graph, targets: Array, signs: Array, low: Array, high: Array) -> Array:
    """Halve the box along each input in turn, and keep the half in which the neuron's bound reaches further."""
    middle, half = np.tile((low + high)[:, None] / 2, len(targets)), (high - low)[:, None] / 2
    wanted = np.tile(targets, 2), np.arange(2 * len(targets))
    for axis in np.tile(np.arange(len(low)), _HALVINGS):
        half[axis] /= 2
        step = half * (np.arange(len(low)) == axis)[:, None]
        x = np.hstack([middle - step, middle + step])
        values = enclosure(graph, TaylorModel.affine(x, np.zeros((len(x), 0, x.shape[1]))).widened(half)).outputs
        # The value at the middle decides between equal bounds.
        reach = np.tile(signs, 2) * (values.centre + 0.01 * graph.values(x))[wanted] + values.remainder[wanted]
        below, above = reach.reshape(2, -1)
        middle += np.where(above > below, step, -step)
    return middle.T


def _by_gradient(graph: Graph, targets: Array, signs: Array, x: Array, region: Region, centre: Array) -> Array:
    """The best point of an ascent in ever shorter steps, which also closes in on a kink."""
    inputs, each = x.shape[1], np.arange(len(x))
    middle = region.moved(np.tile(centre, (inputs, 1)), np.zeros((inputs, inputs)))
    axes = (region.moved(middle, 1e-3 * np.eye(inputs)) - middle) / 1e-3
    best, highest = x.copy(), np.full(len(x), -np.inf)
    for step in _STEPS:
        values = graph.values(x.T)
        is_higher = signs * values[targets, each] > highest
        best[is_higher], highest[is_higher] = x[is_higher], (signs * values[targets, each])[is_higher]
        slopes = np.nan_to_num(signs * (axes @ adjoints(graph, values, targets)[:inputs]), posinf=0, neginf=0).T
        x = region.pulled_in(region.moved(x, step * slopes / (np.linalg.norm(slopes, axis=1, keepdims=True) + 1e-300)))
    return best


def sharpest(
    x: Array, region: Region, exact: Callable[[Array], Array], errors: Callable[[Array, Array], Array], seed: int
) -> tuple[Array, Array]:
    """The few distinct points at which the network differs most from its surroundings, and by what error."""
    near = 0.05 * np.ptp(region.widest.input_limits(), axis=0)
    steps = near * np.random.default_rng(seed + 4).choice([-1, 1], (_NEIGHBOURS, x.shape[1]))
    beside = np.mean([exact(x + sign * step) for step in steps for sign in (1, -1)], axis=0)
    heights = errors(beside, exact(x)).max(axis=1)
    left = np.where(heights < 1e30, heights, 0)
    rows: list[int] = []
    while len(rows) < _PEAKS and left.max() > 0:
        rows.append(int(left.argmax()))
        left[(np.abs(x - x[rows[-1]]) <= near).all(axis=1)] = 0
    return x[rows], heights[rows]


def around(peaks: Array, region: Region, seed: int) -> Array:
    """Probes for the flanks of each peak."""
    rng, width = np.random.default_rng(seed + 5), np.ptp(region.widest.input_limits(), axis=0)
    sizes = np.geomspace(0.001, 0.03, _AROUND_A_PEAK)[:, None] * width
    return region.pulled_in(np.vstack([peaks, *(peak + sizes * rng.normal(size=sizes.shape) for peak in peaks)]))
