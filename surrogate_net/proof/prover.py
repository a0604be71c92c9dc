"""Branch and bound: halve each box of the trusted region until the surrogate's error is proved small all over it."""

from collections.abc import Callable, Iterable
from typing import NamedTuple, Protocol

import numpy as np

from surrogate_net.arrays import Array
from surrogate_net.core.approximation import Approximation, centred
from surrogate_net.core.perceptron import ChainOrGraph
from surrogate_net.errors import InputError
from surrogate_net.proof.chebyshev import degrees, terms_up_to
from surrogate_net.proof.graphs import enclosure
from surrogate_net.proof.patches import Boxes, patches_of
from surrogate_net.proof.taylor import TaylorModel

MAX_INPUTS = 24  # a Taylor model has a term for each pair
_NUMBERS_AT_ONCE = 300_000  # in the models of a layer, so that they stay in cache
_SMALLEST_BOX = 2.0**-24  # of a patch
_ROUNDS_AHEAD = 4  # so that the parts that are begun can be finished


class Units(NamedTuple):
    """An output's error is |difference| / (least + relative · |exact|)."""

    least: Array
    relative: Array


class Work(Protocol):
    """A budget of seconds, which are modelled from the work and never timed."""

    @property
    def left(self) -> float: ...

    def spend(self, seconds: float) -> None: ...

    def in_parallel[Item, Outcome](
        self, function: Callable[[Item], Outcome], items: Iterable[Item]
    ) -> list[Outcome]: ...


def require_few_inputs(inputs: int) -> None:
    if inputs > MAX_INPUTS:
        raise InputError(f"a proof takes networks of at most {MAX_INPUTS} inputs, not {inputs}")


class Prover:
    """`bound` is the largest error proved so far. `only` confines the proof to within two rows of limits."""

    def __init__(
        self, network: ChainOrGraph, approximation: Approximation, units: Units, limit: float, only: Array | None = None
    ) -> None:
        require_few_inputs(network.inputs)
        offsets, self._network, shifted = centred(network, approximation)  # as compiled code has them
        assert shifted is not None
        self._given, self._shifted, self._offsets = approximation, shifted, np.array(offsets)
        self._patches, self._units, self._limit = patches_of(shifted), units, limit
        self._misplacement = self._patches.misplacement + 1e-14 * np.abs(self._offsets)
        self._open, self._only = self._patches.whole(), None if only is None else only - self._offsets
        self.bound, self.boxes = 0.0, 0
        self.counterexamples = np.zeros((0, network.inputs))
        terms, graph = terms_up_to(network.inputs), network.graph
        widest = max(step.width for step in graph.steps)
        self._chunk = int(np.clip(_NUMBERS_AT_ONCE / (widest * (terms + graph.starts[-1] / 4)), 96, 4096))
        self._seconds_per_box = 0.0

    @property
    def approximation(self) -> Approximation:
        """Without what was given up."""
        return self._patches.narrowed(self._given)

    def run(self, work: Work, samples: Array | None = None, most_lost: float = 1.0) -> bool:
        """Whether all that is still trusted is proved. Without `samples`, a counterexample or too little time ends it.

        With them, a part that holds a counterexample is given up. If time runs short, the parts with the most samples
        for their work go first, and the rest are given up. It fails once that loses over `most_lost` of the samples.
        """
        patches = self._patches
        x = np.zeros((0, len(self._offsets))) if samples is None else samples - self._offsets
        parts = patches.parts_at(x[self._shifted.trusts(x)])
        before, some = work.left, self._open.rows(slice(None, None, len(self._open.patch) // 16 + 1))
        self._bounded(some, work)  # a few boxes show what each costs
        self._seconds_per_box = (before - work.left) / len(some.patch)
        while len((boxes := self._needed(self._open)).patch):
            affordable, waiting = max(int(work.left / self._seconds_per_box), 0), boxes.rows(slice(0))
            next_round = affordable // _ROUNDS_AHEAD
            if samples is None and (len(self.counterexamples) or len(boxes.patch) > affordable):
                return False
            if samples is not None and len(boxes.patch) > next_round:
                boxes = boxes.rows(self._by_worth(boxes, parts))
                patches.give_up(boxes.rows(slice(affordable if next_round > self._chunk else 0, None)))
                boxes, waiting = self._needed(boxes.rows(slice(next_round))), boxes.rows(slice(next_round, affordable))
            if (is_tiny := boxes.half.min(axis=1) < _SMALLEST_BOX).any():
                if samples is None:
                    return False
                patches.give_up(boxes.rows(is_tiny))
            if np.count_nonzero(~patches.kept(parts)) > most_lost * len(x):
                return False
            halves = self._halved(boxes.rows(~is_tiny), work) if not is_tiny.all() else boxes.rows(slice(0))
            self._open = Boxes(*map(np.concatenate, zip(halves, waiting, strict=True)))
        return patches.is_any_kept if samples is not None else not len(self.counterexamples)

    def _needed(self, boxes: Boxes) -> Boxes:
        if self._only is not None:
            centre, axes = self._patches.placed(boxes)
            reach = np.abs(axes).sum(axis=2)
            boxes = boxes.rows(((centre + reach >= self._only[0]) & (centre - reach <= self._only[1])).all(axis=1))
        return boxes.rows(self._patches.touch_trusted(boxes))

    def _by_worth(self, boxes: Boxes, sampled_parts: Array) -> Array:
        """The boxes whose part has the most samples for each box come first."""
        parts = self._patches.parts(boxes)
        samples = np.bincount(sampled_parts, minlength=parts.max() + 1)[parts]
        return np.lexsort((parts, np.bincount(parts)[parts] / (samples + 0.1)))

    def _halved(self, boxes: Boxes, work: Work) -> Boxes:
        """One round. It gives the halves of the boxes that it could not prove."""
        chunks = [boxes.rows(slice(start, start + self._chunk)) for start in range(0, len(boxes.patch), self._chunk)]
        before = work.left
        found = work.in_parallel(lambda chunk: self._bounded(chunk, work), chunks)
        bounds, axes, corners = map(np.concatenate, zip(*found, strict=True))
        self.boxes += len(bounds)
        self._seconds_per_box = (before - work.left) / len(bounds)
        is_open = ~(bounds <= self._limit)
        self.bound = float(bounds[~is_open].max(initial=self.bound))
        boxes, axes = boxes.rows(is_open), axes[is_open]
        for place in (0, corners[is_open]):
            self._try_points(Boxes(boxes.patch, boxes.middle + place * boxes.half, 0 * boxes.half))
        step = boxes.half * np.eye(boxes.half.shape[1])[axes] / 2
        middles = np.stack([boxes.middle - step, boxes.middle + step], axis=1).reshape(-1, step.shape[1])
        return Boxes(boxes.patch.repeat(2), middles, (boxes.half - step).repeat(2, axis=0))

    @np.errstate(all="ignore")
    def _bounded(self, boxes: Boxes, work: Work) -> tuple[Array, Array, Array]:
        """For each box: a bound on the error, the axis to halve, and the corner at which the error may be largest."""
        centre, axes = self._patches.placed(boxes)
        x = TaylorModel.affine(centre.T, axes.transpose(1, 2, 0))
        exact = enclosure(self._network, x.widened(self._misplacement[:, None]))
        body = self._patches.body(boxes, x)
        work.spend(len(centre) * (exact.seconds + body.seconds))
        difference, (least, relative) = body.outputs - exact.outputs, self._units
        units = least[:, None] + relative[:, None] * np.maximum(np.abs(exact.outputs.centre) - exact.outputs.radius, 0)
        errors = np.nan_to_num(_largest(difference, *self._patches.band(boxes)) / units, nan=np.inf, posinf=np.inf)
        falls_back = body.falls_back
        if (limits := self._shifted.limits) is not None:
            y = body.outputs
            is_past = (y.centre + y.radius < limits[0, :, None]) | (y.centre - y.radius > limits[1, :, None])
            falls_back |= is_past.any(axis=0)

        worst, each, inputs = errors.argmax(axis=0), np.arange(len(centre)), x.variables
        terms = np.nan_to_num(difference.terms[worst, :, each], posinf=0, neginf=0)
        remainder = np.nan_to_num(difference.remainder[worst, each], nan=1e30, posinf=1e30)
        # Each axis is blamed for its own terms, and for its share of the remainder.
        bending = (exact.bending + body.bending).T
        bending = 0.9 * bending / (bending.sum(axis=1, keepdims=True) + 1e-300) + 0.1 * _shares(boxes.half)
        blame = np.abs(terms) @ _gains_of_halving(inputs) + 3 * remainder[:, None] * bending
        corner = np.sign(terms[:, :inputs] * np.nan_to_num(difference.centre[worst, each, None]))
        return np.where(falls_back, 0, errors.max(axis=0)), np.nan_to_num(blame).argmax(axis=1), corner

    def _try_points(self, points: Boxes) -> None:
        """Give up the parts in which these points are counterexamples."""
        points = points.rows(self._patches.touch_trusted(points))
        x, body = self._patches.placed(points)[0], self._shifted.body
        if not len(x):
            return
        with np.errstate(all="ignore"):
            exact, y = self._network.predict(x), body.predict(x)
            errors = np.abs(y - exact) / (self._units.least + self._units.relative * np.abs(exact))
        wrong = np.flatnonzero(~(errors.max(axis=1) <= self._limit))
        wrong = wrong[self._shifted.trusts(x[wrong])] if len(wrong) else wrong
        if len(wrong):
            self._patches.give_up(points.rows(wrong))
            self.counterexamples = np.vstack([self.counterexamples, x[wrong] + self._offsets])


def _largest(model: TaylorModel, level: Array, slopes: Array) -> Array:
    """A bound on the model's size where |level + slopes · u| ≤ 1. Any Lagrange multiplier gives one."""
    above = below = linear = np.abs(model.slopes).sum(axis=1)
    for axis in np.flatnonzero(slopes.any(axis=0)):
        multiplier = model.slopes[:, axis] / np.where(np.abs(slopes[:, axis]) > 1e-6, slopes[:, axis], np.inf)
        reach = np.abs(model.slopes - multiplier[:, None] * slopes.T).sum(axis=1) + np.abs(multiplier)
        above, below = np.minimum(above, reach - multiplier * level), np.minimum(below, reach + multiplier * level)
    return np.maximum(above + model.centre, below - model.centre) + model.radius - linear + 1e-8 * model.magnitude


def _shares(sizes: Array) -> Array:
    return sizes / sizes.sum(axis=1, keepdims=True)


def _gains_of_halving(inputs: int) -> Array:
    """How much of each term of a Taylor model goes if each axis is halved."""
    gains = 2 - 2 * 0.5 ** degrees(inputs)
    gains[:inputs] *= 0.3  # a linear term's bound is met at a corner, which one half keeps
    return gains
