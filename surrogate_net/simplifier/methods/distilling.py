"""Dense networks of thousands of weights, trained to mimic one that no short formula fits.

A student starts from random weights, and can be far smaller than a network that is smooth over the samples. A rough
network cannot be learned anew in the time, but it can be pruned, a few neurons at a time.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from surrogate_net.core.activations import Activation
from surrogate_net.core.model import Layer
from surrogate_net.errors import InputError
from surrogate_net.network.surrogate import LAYER_PRICE, price
from surrogate_net.simplifier.bodies import seconds_per_row
from surrogate_net.simplifier.distillation import surgery
from surrogate_net.simplifier.distillation.split import Split
from surrogate_net.simplifier.distillation.surgery import cost_of, widths_of
from surrogate_net.simplifier.distillation.trainer import Trainer
from surrogate_net.simplifier.methods.quantising import enter_quantised
from surrogate_net.simplifier.pool import CandidatePool
from surrogate_net.simplifier.regions import Cells

# The shapes of tanh and of SiLU, in four and five instructions.
_SIGMOIDAL, _GATED = Activation("smooth_clip"), Activation.parse("h = min(max(s, -1), 1); s*(2 + h*(3 - h*h))")
_LAST_SHARE, _LEAST_SHARE = 0.5, 0.1  # of the budget: where training ends, and what it gets all the same
_FULL_BUDGET_WEIGHTS = 8000  # a smaller network gets less of the budget
_AIM, _PEAK_AIM = 0.88, 6.5  # in tolerances, with room left for rounding to integers
_FALLING_BACK = 0.004  # the share of the samples that training may give up
_PILOT_SHARE, _PILOT_COST, _HOPELESS_PILOT = 0.04, 2500, 8
# A student's error is taken to fall with these powers of its cost and of its time in training.
_BY_COST, _BY_TIME = 0.45, 0.2
_STUDENT_RATE, _RETRAINING_RATE = 0.01, 0.003
_RATE_BY_ERROR = 7e-4
# A bargain is the rise in the mean squared error, in tolerances, that is accepted for saving the whole cost.
_FIRST_BARGAIN, _LAST_BARGAIN = 0.01, 300
_TRIMMING_BARGAIN = 1e-5
_LEAST_CUT, _HOPELESS_CUT = 0.03, 12
_REFITS, _RETRAININGS, _FAILURES = 3, 8, 2


class Trained(NamedTuple):
    layers: list[Layer]
    error: float  # the RMS, in tolerances
    miss: float  # at most 1 if it is likely to pass

    @property
    def cost(self) -> float:
        return cost_of(self.layers)


class Distillation:
    def __init__(self, pool: CandidatePool, method: str) -> None:
        self._pool, self._method, self._problem = pool, method, pool.problem
        self._budget, graph = pool.problem.budget, pool.problem.network.graph
        self.split = Split(graph)
        self._transforms = graph.cost - self.split.core.cost
        self._whole_cost = cost_of(self.split.layers) if self.split.layers else self.split.core.cost
        allowed = max(_LAST_SHARE * self._budget.seconds - self._budget.spent, _LEAST_SHARE * self._budget.seconds)
        self._seconds = min(allowed, self._budget.seconds * (graph.size / _FULL_BUDGET_WEIGHTS) ** 1.5)
        self._end = self._budget.spent + self._seconds

    @cached_property
    def _trainer(self) -> Trainer:
        share = 1 - min(_FALLING_BACK, self._pool.max_fallback / 2)
        return Trainer(self._problem, self.split, share, min(self._seconds, self._budget.left))

    @property
    def _cost_to_beat(self) -> float:
        """Of the layers alone."""
        return min(self._pool.best_cost / LAYER_PRICE - self._transforms, self.split.core.cost)

    def _entry_seconds(self, layers: Sequence[Layer]) -> float:
        rows = self._problem.prober.count + 30 * len(self._problem.x)
        return 1.5 * rows * seconds_per_row(self._trainer.graph(layers))

    def _left(self, layers: Sequence[Layer]) -> float:
        """The time for training, which leaves enough to probe such layers."""
        return min(self._budget.left - self._entry_seconds(layers), self._end - self._budget.spent)

    def _judged(self, layers: list[Layer]) -> Trained:
        error, peak = self._trainer.judge(layers)
        # A few bad points cost a guard of cells only those cells, but they shrink a whole ellipsoid.
        allowed = _PEAK_AIM * (1.5 if isinstance(self._problem.prober.region, Cells) else 1)
        return Trained(layers, error, max(error / _AIM, peak / allowed))

    def _trained(self, layers: Sequence[Layer], seconds: float, rate: float) -> Trained:
        return self._judged(surgery.multiplied_out(self._trainer.train(layers, seconds, rate)))

    def _enter(self, found: Trained) -> bool:
        """Enter it in integers and in floating point, and tell whether either passed."""
        pool, graph, before = self._pool, self._trainer.graph(found.layers), len(self._pool.candidates)
        self._budget.ensure(self._entry_seconds(found.layers))
        names = (f.name.replace("formula", "gated") if self._method == "student" else str(f) for *_, f in found.layers)
        description = f"{self._method} {'-'.join(map(str, widths_of(found.layers)))} {'/'.join(dict.fromkeys(names))}"
        enter_quantised(pool, self._method, f"{description} network", graph)
        if pool.could_win(price(graph)):
            pool.enter(self._method, f"{description} network", graph)
        return any(candidate.passed for candidate in pool.candidates[before:])

    def _untrained(self, cost: float, activation: Activation) -> list[Layer]:
        depth, ends = 2 + (cost > 400) + (cost > 1500), (self.split.features, self.split.targets)
        model = surgery.untrained(self._trainer, [2] * depth, activation)
        fitting = (width for width in range(4, 513) if cost_of(model, [ends[0], *[width] * depth, ends[1]]) <= cost)
        return surgery.untrained(self._trainer, [max(fitting, default=4)] * depth, activation)

    @cached_property
    def pilot(self) -> Trained:
        """The better of two small students after a short training."""
        is_linear = self.split.core.dense_layers[0].activation.name.endswith("relu")
        cost, seconds = min(_PILOT_COST, self.split.core.cost / 6), _PILOT_SHARE * self._seconds
        first = self._trained(self._untrained(cost, _SIGMOIDAL), seconds, _STUDENT_RATE)
        if first.error > 1.5 * _HOPELESS_PILOT:
            return first
        other = self._untrained(cost, Activation("relu") if is_linear else _GATED)
        return min(first, self._trained(other, seconds, _STUDENT_RATE), key=lambda found: found.error)

    def students(self) -> None:
        """Train one of the size that the pilot calls for, widen it until it is close enough, and then prune it."""
        pilot = self.pilot
        if pilot.error > _HOPELESS_PILOT or (seconds := 0.4 * self._left(pilot.layers)) <= 0:
            return
        hoped = pilot.error / _AIM * (_PILOT_SHARE * self._seconds / seconds) ** _BY_TIME
        cost = pilot.cost * max(1.15 * hoped, 0.5) ** (1 / _BY_COST)
        if cost > self._cost_to_beat:
            return
        start = self._untrained(min(cost, 0.6 * self._cost_to_beat), pilot.layers[0].activation)
        found = self._trained(start, seconds, _STUDENT_RATE)
        while found.miss > 1 and (left := self._left(found.layers)) > 0.1 * seconds:
            cost = min(found.cost * min(found.miss, 1.6) ** (1 / _BY_COST), 0.85 * self._cost_to_beat)
            if found.error / _AIM * (found.cost / cost) ** _BY_COST > 1.4:
                return
            wider = surgery.widened(self._trainer, found.layers, (cost / found.cost) ** 0.5)
            found = self._trained(wider, min(left, max(0.6 * left, 0.3 * seconds)), _RETRAINING_RATE)
        self._shrink(found, 1)

    def pruned(self, layers: Sequence[Layer]) -> None:
        """Start without the dead neurons, if the network can have any."""
        layers = self._trainer.standardised(layers)
        if any(layer.activation.name == "relu" for layer in layers):
            layers = surgery.trimmed(self._trainer, layers, _TRIMMING_BARGAIN * self._worth(layers))
        self._shrink(self._judged(layers), _FIRST_BARGAIN)

    def _worth(self, layers: Sequence[Layer]) -> float:
        """What turns a bargain into the sum of the squared errors for each unit of cost."""
        return self._problem.network.outputs / cost_of(layers)

    def _cut(self, last: Trained, bargain: float, seconds: float) -> Trained | None:
        """A smaller form of `last`, retrained if it misses by not too much; or None if there is little to take out."""
        for _ in range(_REFITS):  # each judgement finds hard rows, such as where a rare ReLU is on, for the next fit
            layers = surgery.cut(self._trainer, last.layers, bargain * self._worth(last.layers))
            if cost_of(layers) > (1 - _LEAST_CUT) * last.cost:
                return None
            found = self._judged(layers)
            if found.miss <= 1 or found.error > 0.7 * _AIM:
                break
        if found.miss > 1 and found.error < _HOPELESS_CUT:
            # Steps that are too long do more harm than the cut did, unless there are enough of them to settle.
            steps = seconds / self._trainer.step_seconds(widths_of(layers))
            rate = _RATE_BY_ERROR * steps * max(found.error, 0.3) / surgery.sensitivity(self._trainer, layers)
            rate = min(rate, _RETRAINING_RATE)
            found = self._trained(layers, seconds, rate)
            if 1 < found.miss < 1.3 and self._left(layers) > 0.5 * seconds:
                found = self._trained(found.layers, seconds, rate / 2)
        return found

    def _shrink(self, start: Trained, bargain: float) -> None:
        """Cut by ever worse bargains, and by better ones after a failure. Then enter the last that held."""
        passing, failures, seconds = [start], 0, self._left(start.layers) / _RETRAININGS
        while start.miss <= 1 and failures < _FAILURES and self._left(passing[-1].layers) > 0.5 * seconds > 0:
            found = self._cut(passing[-1], bargain, seconds)
            if found is None:
                bargain *= 1.5 if failures else 4
            elif found.miss <= 1:
                passing.append(found)
                bargain *= 4 if found.miss < 0.3 else 1.5
            else:
                failures, bargain = failures + 1, bargain / 2
            if bargain > _LAST_BARGAIN:
                break
        # If the guard's own search refuses the smallest, one from half way is likelier to pass than the next.
        for place in sorted({len(passing) - 1, (len(passing) - 1) // 2, 0}, reverse=True):
            found = passing[place]
            is_whole = self._pool.is_automatic and found.cost > (1 - _LEAST_CUT) * self._whole_cost
            if found.miss > 1.5 or is_whole or self._enter(found):
                return


def propose_pruned(pool: CandidatePool) -> None:
    graph = pool.problem.network.graph
    distillation = Distillation(pool, "pruned") if Split.suits(graph) else None
    if distillation is None or (layers := distillation.split.layers) is None:
        if pool.is_automatic:
            return
        raise InputError(f"pruning needs a chain of dense layers between the transforms, unlike this {graph!r}")
    if len(layers) > 1 and pool.could_win(LAYER_PRICE * 0.4 * cost_of(layers)):
        distillation.pruned(layers)
