"""Training on rows that the network labels.

A batch has rows like the samples, which set the RMS error; rows that cover the region that the guard should trust;
and hard rows, which a search like the guard's own finds as the training goes on.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from surrogate_net.arrays import Array
from surrogate_net.core.approximation import within
from surrogate_net.core.graph import Graph
from surrogate_net.core.model import Layer
from surrogate_net.simplifier.budget import PRODUCT_SECONDS
from surrogate_net.simplifier.distillation.chain import Chain
from surrogate_net.simplifier.distillation.kernels import BATCH
from surrogate_net.simplifier.distillation.loss import Loss
from surrogate_net.simplifier.distillation.soap import Soap
from surrogate_net.simplifier.distillation.split import Split
from surrogate_net.simplifier.problem import Problem

_LIKE, _COVER, _HARD = 352, 128, 32  # rows of a batch
_COVER_WEIGHT = 0.05
_KNEE, _CAP, _PENALTY = 3.0, 12.0, 0.3  # errors past so many tolerances count the more, on every row
_MOST_NUMBERS, _MOST_BATCHES, _HARD_BATCHES = 6e7, 2000, 256
_CLIMBERS, _STEPS_PER_CLIMB = 2 * BATCH, 24
_WARM_UP = 40
_JUDGED_BATCHES, _MOST_PROBES = 16, 300_000


class Verdict(NamedTuple):
    """In tolerances: the worst output's RMS error, and an error that few of the hard rows pass."""

    error: float
    peak: float


class Trainer:
    """Students take the split's features and give its targets, both standardised.

    A table of rows has the features, the values that the tail reads beside the targets, and the exact outputs.
    """

    def __init__(self, problem: Problem, split: Split, trusted_share: float, seconds: float) -> None:
        self.problem, self.split, self.rng = problem, split, np.random.default_rng(problem.seed + 2)
        self._region = problem.prober.region
        self._guard = self._region.holding(problem.samples, trusted_share)
        features = split.head.predict(problem.x)[:, : split.features]
        targets = split.core.predict(features)
        self._centre, varies = features.mean(axis=0), np.ptp(features, axis=0) > 0
        self._gain = np.divide(1, features.std(axis=0), out=np.zeros(split.features), where=varies)
        self._offset, self._spread = (
            targets.mean(axis=0),
            targets.std(axis=0) + 1e-9 * np.abs(targets).max(axis=0) + 1e-30,
        )
        self._loss = Loss(problem, split.tail)
        self._target_scaling = np.array([self._spread, self._offset], np.float32)[:, :, None]
        self._ends = [split.features, split.features + split.head.outputs]

        width = self._ends[1] + problem.network.outputs
        per_row = PRODUCT_SECONDS * problem.network.cost + 4e-8 * (width + problem.network.inputs)
        count = int(np.clip(min(_MOST_NUMBERS / width, 0.1 * seconds / per_row) / BATCH, 32, _MOST_BATCHES))
        self._batches = np.empty((count, width, BATCH), np.float32)
        self._cover = np.empty((count, _COVER, problem.network.inputs))
        for part in np.array_split(np.arange(count), count // 32):
            self._batches[part, :, :_LIKE] = _batched(self._like(len(part) * _LIKE)[1], _LIKE)
            x, rows = self._covering(len(part) * _COVER)
            self._cover[part], self._batches[part, :, _LIKE:-_HARD] = (
                x.reshape(len(part), _COVER, -1),
                _batched(rows, _COVER),
            )
        self._hard = _batched(self._covering(_HARD_BATCHES * _HARD)[1], _HARD)
        self._judged = _batched(self._defined(problem.selection.x, _JUDGED_BATCHES * BATCH, True)[1], BATCH)
        self._climbers, self._climbed = self._covering(_CLIMBERS)
        self._by_output = np.ones(problem.network.outputs, np.float32)
        self._by_example = np.repeat(np.array([1, _COVER_WEIGHT, _COVER_WEIGHT], np.float32), [_LIKE, _COVER, _HARD])
        self._penalty = np.array([_KNEE, _CAP, _PENALTY], np.float32)

    def _features(self, early: Array) -> Array:
        return (early[:, : self.split.features] - self._centre) * self._gain

    def _labelled(self, x: Array) -> Array:
        self.problem.budget.spend(2e-8 * len(x) * (self._ends[1] + self.problem.network.outputs))
        with np.errstate(all="ignore"):
            early = self.split.head.predict(x)
            y = self.problem.exact(x)
            y[~within(self.problem.limits, y)] = np.nan  # the guard will turn these away
            return np.hstack([self._features(early), early, y], dtype=np.float32)

    def _defined(self, x: Array, count: int, trusted: bool) -> tuple[Array, Array]:
        """So many of the points at which the network is finite, and their rows."""
        x = (x[kept] if trusted and (kept := self._guard.trusts(x)).any() else x)[:count]
        rows = self._labelled(x)
        kept = np.resize(np.flatnonzero(np.isfinite(rows).all(axis=1)), count)
        return x[kept], rows[kept]

    def _like(self, count: int) -> tuple[Array, Array]:
        """Samples, each moved by a little, so that a student cannot learn them by heart."""
        x = self.rng.choice(self.problem.samples, count + count // 8)
        steps = 0.2 * 0.01 ** self.rng.uniform(size=(len(x), 1)) * self.rng.standard_normal(x.shape)
        return self._defined(self._region.moved(x, steps), count, True)

    def _covering(self, count: int) -> tuple[Array, Array]:
        samples = self.rng.choice(self.problem.samples, count)
        x = np.vstack([self._region.around(samples, count, reach, self.rng) for reach in (0.02, 0.3)])
        return self._defined(self.rng.permutation(x), count, True)

    def standardised(self, layers: Sequence[Layer]) -> list[Layer]:
        """Layers of the split's core, as a student's."""
        layers, spread = list(layers), np.divide(1, self._gain, out=0 * self._gain, where=self._gain > 0)
        weights, bias, activation = layers[0]
        layers[0] = Layer(weights * spread, bias + weights @ self._centre, activation)
        weights, bias, activation = layers[-1]
        layers[-1] = Layer(weights / self._spread[:, None], (bias - self._offset) / self._spread, activation)
        return layers

    def graph(self, layers: Sequence[Layer]) -> Graph:
        """The whole network with a student's layers."""
        layers = list(layers)
        weights, bias, activation = layers[0]
        layers[0] = Layer(weights * self._gain, bias - weights @ (self._gain * self._centre), activation)
        weights, bias, activation = layers[-1]
        layers[-1] = Layer(weights * self._spread[:, None], bias * self._spread + self._offset, activation)
        return self.split.joined(layers)

    def targets(self, features: Array) -> Array:
        """What a student should give for these features. Both have a column for each example."""
        spread = np.divide(1, self._gain, out=0 * self._gain, where=self._gain > 0)
        return ((self.split.core.predict(features.T * spread + self._centre) - self._offset) / self._spread).T

    def batch(self) -> Array:
        batch = self._batches[self.rng.integers(len(self._batches))]
        batch[:, -_HARD:] = self._hard[self.rng.integers(_HARD_BATCHES)]
        return batch

    def features(self, batches: int) -> Array:
        return np.hstack([self.batch()[: self._ends[0]] for _ in range(batches)]).astype(np.float64)

    def probes(self) -> list[Array]:
        """The features at many of the guard's probes, in batches."""
        loosest = self.problem.probers[0]
        x = np.vstack([loosest.near[0], loosest.anywhere[0]])
        x = x[:: len(x) // _MOST_PROBES + 1]
        features = self._features(self.split.head.predict(x[loosest.widest.trusts(x)])).astype(np.float32)
        features = features[np.isfinite(features).all(axis=1)]
        return list(_batched(features[: len(features) // BATCH * BATCH], BATCH))

    def _compare(self, chain: Chain, batch: Array) -> None:
        first, last = self._ends
        outputs = chain.forward(batch[:first]) * self._target_scaling[0] + self._target_scaling[1]
        self._loss.compare(outputs, batch[first:last], batch[last:])

    def slopes(self, chain: Chain, at_random: bool = False) -> list[Array]:
        """The loss's slopes by each layer's sums on a new batch; or `at_random`, if each error were ±1."""
        batch = self.batch()
        self._compare(chain, batch)
        if at_random:
            self._loss.errors[:] = 2 * self.rng.integers(2, size=self._loss.errors.shape, dtype=np.int8) - 1
        by_example = np.maximum(self._by_example, np.float32(0.2)) if at_random else self._by_example
        slopes = self._loss.slopes(batch[self._ends[1] :], (self._by_output, by_example, self._penalty))
        slopes = slopes[: self.split.targets] * self._target_scaling[0]
        if not np.isfinite(size := np.vdot(slopes, slopes)):
            slopes[:], size = 0, 0
        # Batches of equal norm: a rare row with a huge error cannot throw the training off.
        return chain.backward(slopes if at_random else slopes / (size + 1e-20) ** 0.5)

    def step_seconds(self, widths: Sequence[int]) -> float:
        """The modelled time of one step of `train`."""
        before, after = np.array(widths[:-1]), np.array(widths[1:])
        products = np.sum(before * after * (3.3 * BATCH + 4 * (before + after))) + np.sum(before**3 + after**3) / 2
        values = 2 * np.sum(after) + 3 * self.split.tail.starts[-1] + 2 * self.problem.network.outputs
        return float(PRODUCT_SECONDS * products + 3e-10 * BATCH * values + 4e-5 * (len(after) + 3))

    def train(self, layers: Sequence[Layer], seconds: float, rate: float) -> list[Layer]:
        """The learning rate rises to `rate`, and then falls evenly to 0."""
        chain = Chain.of(layers)
        optimisers, each = [Soap(matrix.shape) for matrix in chain.matrices], self.step_seconds(chain.widths)
        steps, squares = max(round(seconds / each), 2 * _WARM_UP), np.zeros(self.problem.network.outputs)
        with np.errstate(all="ignore"):
            for step in range(1, steps + 1):
                now = rate * min(step / _WARM_UP, 1) ** 2 * (1 - step / (steps + 1))
                for matrix, soap, slopes, values in zip(
                    chain.matrices, optimisers, self.slopes(chain), chain.values, strict=False
                ):
                    matrix -= soap.step(slopes @ values.T, now)
                if step % 4 == 0:
                    squares += np.square(self._loss.errors[:, :_LIKE]).sum(axis=1)
                if step % _STEPS_PER_CLIMB == 0:
                    self.problem.budget.spend(_STEPS_PER_CLIMB * each)
                    self._reweigh(squares / (_LIKE * _STEPS_PER_CLIMB / 4))
                    squares[:] = 0
                    self._climb(chain, renew=step % (4 * _STEPS_PER_CLIMB) == 0)
        return chain.layers

    def _reweigh(self, squares: Array) -> None:
        """Only the worst output's error counts, so weight moves towards the outputs that err most."""
        self._penalty[:2] = np.multiply([_KNEE, _CAP], max(squares.max() ** 0.5, 1))
        weights = self._by_output * ((squares + 1e-20) / (squares.mean() + 1e-20)) ** 0.1
        self._by_output[:] = np.maximum(weights / weights.mean(), 0.05)

    def _worst(self, chain: Chain, rows: Array) -> Array:
        found = []
        for batch in _batched(rows, BATCH):
            self._compare(chain, batch)
            found.append(self._loss.worst.copy())
        return np.concatenate(found)

    def _climb(self, chain: Chain, renew: bool) -> Array:
        """Move each climber at random if it then errs more, and add the worst to the hard rows. Gives their errors."""
        x, rows = self._climbers, self._climbed
        errors = self._worst(chain, rows)
        if renew:  # the worst of some covering rows take the places of the best climbers
            batches = self.rng.integers(len(self._batches), size=4 * _CLIMBERS // _COVER)
            fresh = self._batches[batches, :, _LIKE:-_HARD].transpose(0, 2, 1).reshape(4 * _CLIMBERS, -1)
            fresh_errors = self._worst(chain, fresh)
            new, old = np.argsort(-fresh_errors)[: _CLIMBERS // 8], np.argsort(errors)[: _CLIMBERS // 8]
            x[old], rows[old], errors[old] = (
                self._cover[batches].reshape(len(fresh), -1)[new],
                fresh[new],
                fresh_errors[new],
            )
        lengths = 0.4 * 0.08 ** self.rng.uniform(size=(len(x), 1))
        trial = self._region.moved(x, lengths * self.rng.standard_normal(x.shape))
        trial_rows = self._labelled(trial)
        trial_errors = self._worst(chain, trial_rows)
        better = (trial_errors > errors) & np.isfinite(trial_rows).all(axis=1) & self._guard.trusts(trial)
        x[better], rows[better], errors[better] = trial[better], trial_rows[better], trial_errors[better]
        hardest = self.rng.permutation(np.argsort(-errors)[: 8 * _HARD])
        self._hard[self.rng.integers(_HARD_BATCHES, size=8)] = _batched(rows[hardest], _HARD)
        return errors

    def judge(self, layers: Sequence[Layer]) -> Verdict:
        chain, squares = Chain.of(layers), np.zeros(self.problem.network.outputs)
        self.problem.budget.spend(20 * self.step_seconds(chain.widths))
        with np.errstate(all="ignore"):
            for batch in self._judged:
                self._compare(chain, batch)
                squares += np.square(self._loss.errors).mean(axis=1) / len(self._judged)
            errors = [self._climb(chain, renew=step < 3) for step in range(8)][-1]
        is_sound = all(np.isfinite(matrix).all() for matrix in chain.matrices)
        return Verdict(float(squares.max() ** 0.5) if is_sound else np.inf, float(np.sort(errors)[-3]))


def _batched(rows: Array, size: int) -> Array:
    """A table of rows as batches, each with a column for each row."""
    return np.ascontiguousarray(rows.reshape(-1, size, rows.shape[1]).transpose(0, 2, 1))
