"""Dense layers in 16-bit or 8-bit integers, of which a processor multiplies two or four times as many at once.

Each layer is fitted again by least squares, from its rounded inputs to the sums of the unrounded network, so that it
makes up for the errors before it. Its weights are then rounded one input at a time, and those that are left are
moved to make up for that (as in Frantar et al. 2023, arXiv 2210.17323).
"""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache, partial

import numpy as np
import scipy.linalg

from surrogate_net.arrays import Array
from surrogate_net.core.approximation import within
from surrogate_net.core.graph import Graph
from surrogate_net.core.guard import Guard
from surrogate_net.core.steps import MAX_BITS, Dense, IntegerDense, Step, rounding_cost
from surrogate_net.network.surrogate import LAYER_PRICE, price
from surrogate_net.simplifier.bodies import answers, seconds_per_row
from surrogate_net.simplifier.methods.rational_activations import with_rational_activations
from surrogate_net.simplifier.pool import CandidatePool

Formats = dict[int, bool]  # the numbers of the steps in integers: True for 8 bits, and False for 16
_RANGE_ROWS, _MAX_GROUPS = 40_000, 10
_AIM = 0.85  # the share of the spare error that rounding may take
# What 8 bits must save. They gain nothing without VNNI, and their errors call for a dearer guard on any processor.
_WORTH_BYTES = 0.12
_TRIES, _FEW_FALL_BACK = 4, 0.01
# Errors of rounding in tolerances: on the fitting rows, which are few, and on the probes that failed.
_FIRST_PEAK, _HARMLESS_PEAK, _BEARABLE_PEAK = 3.5, 0.5, 5.0


def propose(pool: CandidatePool) -> None:
    enter_quantised(pool, "integer", repr(pool.problem.network), pool.problem.network.graph)


def enter_quantised(pool: CandidatePool, method: str, description: str, graph: Graph) -> None:
    """Enter the graph with as many layers in 8 bits as can bear it, and others in 16."""
    problem, cheaper = pool.problem, with_rational_activations(graph)
    savings = {n: _savings(step) for n, step in enumerate(graph.steps) if isinstance(step, Dense)}
    worthwhile = [n for n in savings if savings[n][False] > 0]
    if not worthwhile or not pool.could_win(LAYER_PRICE * (cheaper.cost - sum(savings[n][True] for n in worthwhile))):
        return
    least = problem.sample_error(graph.predict(problem.x)) ** 2
    if (spare := problem.tolerance**2 - least) <= 0:
        return
    if problem.sample_error(cheaper.predict(problem.x)) ** 2 < least + 0.1 * spare:
        graph = cheaper
    quantiser = Quantiser(graph, problem.samples[:_RANGE_ROWS], problem.x, problem.weights, problem.probers[0].widest)
    groups = [group.tolist() for group in np.array_split(worthwhile, min(len(worthwhile), _MAX_GROUPS))]

    @cache
    def built(formats: frozenset[tuple[int, bool]]) -> tuple[Graph, float]:
        problem.budget.spend(2 * len(problem.x) * seconds_per_row(graph))
        body, predicted, in_range = quantiser.build(dict(formats))
        return body, problem.sample_error(np.where(in_range[:, None], predicted, problem.y)) ** 2

    def square(formats: Formats) -> float:
        return built(frozenset(formats.items()))[1]

    def harm(change: Formats) -> float:
        return (square(change) - least) / sum(savings[n][is_byte] for n, is_byte in change.items())

    limit, formats = least + _AIM**2 * spare, dict.fromkeys(worthwhile, False)
    changes = [dict.fromkeys(group, True) for group in groups]
    if square(formats) > limit:
        formats, changes = {}, [dict.fromkeys(group, False) for group in groups]
    for change in sorted(changes, key=harm):
        if square(change) < 2 * limit and square(formats | change) <= limit:
            formats |= change

    def peak(formats: Formats, x: Array) -> float:
        """The largest error that rounding adds at these points, in tolerances."""
        rounded, in_range = answers(built(frozenset(formats.items()))[0], x)
        in_range &= within(problem.limits, rounded)
        return float(problem.errors(rounded, answers(graph, x)[0])[in_range].max(initial=0)) / problem.tolerance

    formats = _more_precise(formats, groups, partial(peak, x=problem.x), _FIRST_PEAK)
    costs = [graph.cost - sum(savings[n][formats[n] and bytes_used] for n in formats) for bytes_used in (True, False)]
    if costs[0] > (1 - _WORTH_BYTES) * costs[1]:
        formats = dict.fromkeys(formats, False)
    for _ in range(_TRIES):
        body = built(frozenset(formats.items()))[0]
        if not formats or not pool.could_win(price(body)):
            return
        entered = pool.enter(method, f"{description} with {_in_words(formats)}", body)
        if entered.passed and entered.score.fallback < _FEW_FALL_BACK:
            return
        x = entered.failures if entered.failures is not None and len(entered.failures) else problem.x
        if (largest := peak(formats, x)) < _HARMLESS_PEAK:
            return
        formats = _more_precise(formats, groups, partial(peak, x=x), min(largest / 2, _BEARABLE_PEAK))


def _more_precise(formats: Formats, groups: list[list[int]], peak: Callable[[Formats], float], goal: float) -> Formats:
    """Take the worst groups from 8 bits to 16, or from 16 to floating point, until the peak is within `goal`."""
    while formats and peak(formats) > goal:
        parts = [part for group in groups if (part := {n: formats[n] for n in group if n in formats})]
        worst = max(parts, key=peak)
        formats = {n: is_byte and n not in worst for n, is_byte in formats.items() if is_byte or n not in worst}
    return formats


def _in_words(formats: Mapping[int, bool]) -> str:
    counts = sorted(Counter(8 if is_byte else 16 for is_byte in formats.values()).items())
    return " and ".join(f"{count} layer{'s' * (count > 1)} in {bits} bits" for bits, count in counts)


def _savings(step: Dense) -> dict[bool, float]:
    """In 8 bits (True) and in 16."""
    extra = rounding_cost(len(step.sources), step.width)
    return {is_byte: step.layer.weights.size * (0.75 if is_byte else 0.5) - extra for is_byte in (True, False)}


class Quantiser:
    """The ranges come from `samples`, and the fits from the rows `x` with their `weights`.

    The inputs' ranges are kept within `box` where they can be, which spares compiled code the test of it.
    """

    def __init__(self, graph: Graph, samples: Array, x: Array, weights: Array, box: Guard | None = None) -> None:
        self.graph, self._weights, self._box = graph, weights / weights.sum(), box
        self._exact = graph.values(x.T)
        self._low, self._high = np.full(graph.starts[-1], np.inf), np.full(graph.starts[-1], -np.inf)
        for start in range(0, len(samples), 2048):
            values = graph.values(samples[start : start + 2048].T)
            self._low, self._high = np.fmin(self._low, values.min(axis=1)), np.fmax(self._high, values.max(axis=1))

    def _ranges(self, step: Dense, margin: float) -> tuple[Array, Array]:
        """The lowest value of each input, and the width of its range."""
        low, width = self._low[step.sources], self._high[step.sources] - self._low[step.sources]
        pull = np.linalg.norm(step.layer.weights, axis=0) + 1e-300
        # An input that the samples hardly stir gets room for as much effect as a fair part of the others have.
        least = np.clip(0.3 * np.median(width * pull) / pull, 1e-6 * np.abs(low) + 1e-30, 1e30)
        room = np.maximum((1 + 2 * margin) * width, least) - width
        low = np.where(low == 0, 0, low - room / 2)  # the zeros of a ReLU stay exact
        if self._box and self._box.is_box and step.sources.max() < self.graph.inputs:
            ends = self._box.low[step.sources], self._box.high[step.sources]
            inset = (ends[1] - ends[0]) / 200  # more than a level of 8 bits
            low, high = np.clip([low, low + width + room], ends[0] + inset, ends[1] - inset)
            return low, np.maximum(high - low, 1e-3 * inset)
        return low, width + room

    def rounded(self, step: Dense, is_byte: bool, values: Array) -> IntegerDense:
        """The layer in integers, given the values that will reach it."""
        low, width = self._ranges(step, 0.0 if is_byte else 0.15)
        weights = step.layer.weights * width
        bits = 8 if is_byte else _balanced_bits(weights)
        gain = (2**bits - 1) / width
        levels = np.rint(gain[:, None] * (values[step.sources] - low[:, None]))
        sums = step.layer.sums(self._exact[step.sources])
        shares = self._weights * ((levels >= 0) & (levels < 2**bits)).all(axis=0)
        shares /= max(shares.sum(), 1e-300)
        levels, sums = np.where(shares > 0, levels, 0), np.where(shares > 0, sums, 0)
        mean, centre = levels @ shares, sums @ shares
        weighted = (levels - mean[:, None]) * shares
        ridge = 4.0**bits * 3e-7  # in levels squared: it holds the weights where the rows say little
        curvature = weighted @ (levels - mean[:, None]).T + ridge * np.eye(len(gain))
        prior = step.layer.weights / gain
        fitted = scipy.linalg.solve(curvature, weighted @ sums.T + ridge * prior.T, assume_a="pos").T
        scale = _scales(fitted, bits, is_byte)
        while True:
            integers = _compensated(fitted / scale[:, None], curvature, 127 if is_byte else 2**15 - 1)
            bias = centre - scale * (integers @ mean)
            found = IntegerDense(step.sources, bits, gain, -gain * low, integers, scale, bias, step.layer.activation)
            if found.cannot_overflow:
                return found
            scale = 1.1 * scale

    def build(self, formats: Mapping[int, bool]) -> tuple[Graph, Array, Array]:
        """With these steps in integers, of 8 bits where True; its outputs on the rows; and which rows are in range."""
        values, steps = self._exact.copy(), list[Step](self.graph.steps)
        in_range = np.ones(values.shape[1], bool)
        for number in range(min(formats, default=len(steps)), len(steps)):
            step, start = steps[number], self.graph.starts[number]
            if number in formats and isinstance(step, Dense):
                step = steps[number] = self.rounded(step, formats[number], values)
                in_range &= step.in_range(values[step.sources])
            with np.errstate(all="ignore"):
                values[start : start + step.width] = step.apply(values[step.sources])
        return replace(self.graph, steps=tuple(steps)), values[self.graph.results].T, in_range


def _largest_sums(weights: Array) -> Array:
    return np.maximum(np.maximum(weights, 0).sum(axis=1), np.maximum(-weights, 0).sum(axis=1))


def _balanced_bits(weights: Array) -> int:
    """Inputs and weights share the 31 bits of a sum. This makes their rounding errors about equal."""
    spread = np.median(_largest_sums(weights) / (np.sqrt(np.mean(weights**2, axis=1)) + 1e-300))
    return int(np.clip(np.rint((31 - np.log2(max(spread, 1)) + 3) / 2), 9, MAX_BITS))


def _scales(weights: Array, bits: int, is_byte: bool) -> Array:
    """The smallest step of each neuron's weights that leaves room for their compensation."""
    by_size = np.abs(weights).max(axis=1) / (127 if is_byte else 2**15 - 1)
    return np.maximum(np.maximum(by_size, _largest_sums(weights) * 2.0**bits / (0.98 * 2**31)), 1e-35)


def _compensated(weights: Array, curvature: Array, largest: int) -> Array:
    """Whole numbers near the weights, for which the error d of each row has a small dᵀ · curvature · d."""
    order = np.argsort(-np.diag(curvature), kind="stable")
    factor = np.linalg.inv(np.linalg.cholesky(curvature[np.ix_(order[::-1], order[::-1])]))[::-1, ::-1]
    columns = weights.T[order]
    for n in range(len(order)):
        whole = np.clip(np.rint(columns[n]), -largest, largest)
        columns[n + 1 :] -= np.outer(factor[n, n + 1 :] / factor[n, n], columns[n] - whole)
        columns[n] = whole
    return columns[np.argsort(order)].T.astype(np.int32)
