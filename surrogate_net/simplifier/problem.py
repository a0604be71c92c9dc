"""The samples, split three ways: to fit candidates, to choose among them, and to report on the winner."""

import copy
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from surrogate_net.arrays import Array, as_rows, require_finite
from surrogate_net.errors import InputError
from surrogate_net.network.measure import Measure, Relative, Weights
from surrogate_net.network.network import AnyNetwork
from surrogate_net.proof import prover
from surrogate_net.simplifier.budget import PRODUCT_SECONDS, Budget
from surrogate_net.simplifier.extremes import around, extreme_points, sharpest
from surrogate_net.simplifier.probing import PROBE_LIMIT, RANDOM_PROBES, Prober
from surrogate_net.simplifier.regions import Region, margins_of, regions_of

MIN_SAMPLES = 100
MAX_INPUTS = 512
ALWAYS_PROVED, SOMETIMES_PROVED = 4, 8  # inputs that vary
_LARGEST_INPUT = 1e30
_FIT_ROWS, _COVER_ROWS, _HELD_OUT_ROWS = 6000, 3000, 100_000
_COVER_WEIGHT = 0.1
_HARD_ROWS, _HARD_WEIGHT = 1000, 0.03
_KEPT_ROWS = 1500
_SOARING = 2  # times an output's range
# These bound a large network's rows: numbers in the held-out rows and in the random probes, and the probes' work.
_HELD_OUT_NUMBERS, _PROBED_NUMBERS, _PROBED_WORK = 5e6, 2e7, 1e10
_FEWEST_ROWS = 5000


class Rows(NamedTuple):
    x: Array
    y: Array


class Problem:
    """`scale` is the difference in each output that counts as an error of 1, or its RMS if the output is relative.

    `prove` is as for `simplify`.
    """

    def __init__(
        self,
        network: AnyNetwork,
        samples: ArrayLike,
        tolerance: float,
        seed: int,
        budget: Budget | None = None,
        weights: Weights = None,
        relative: Relative = False,
        prove: bool | None = False,
    ) -> None:
        if not 0 < tolerance < 1:
            raise InputError(f"the tolerance is a fraction between 0 and 1, such as 0.01, not {tolerance}")
        if network.inputs > MAX_INPUTS:
            raise InputError(f"a network of {network.inputs} inputs is past the simplifier's limit of {MAX_INPUTS}")
        if prove:
            prover.require_few_inputs(network.inputs)
        x = as_rows(samples, network.inputs, "samples")
        require_finite(x, "samples")
        if len(x) < MIN_SAMPLES:
            raise InputError(f"simplifying needs at least {MIN_SAMPLES} samples, not {len(x)}")
        if max(x.max(), -x.min()) > _LARGEST_INPUT:
            raise InputError(f"samples must be smaller than {_LARGEST_INPUT:g}, to fit in float32")
        self.network, self.tolerance, self.seed, self.budget = network, tolerance, seed, budget or Budget()

        rng, width = np.random.default_rng(seed), network.inputs + network.outputs
        most = min(max(int(_HELD_OUT_NUMBERS / width), _FEWEST_ROWS), _HELD_OUT_ROWS)
        x = x[rng.permutation(len(x))[: max(4 * most, int(_PROBED_NUMBERS / network.inputs))]].astype(np.float64)
        held, y = min(len(x) // 4, most), self.exact(x[: 4 * most])
        require_finite(y, "the network's outputs")
        self.test, self.selection = (Rows(x[rows], y[rows].copy()) for rows in (slice(held), slice(held, 2 * held)))
        self.samples = fit = x[2 * held :]
        self.measure = measure = Measure.of(network.output_names, y, weights, relative)
        self.least_units = measure.least_units(y)
        self.scale = np.sqrt(np.mean(self.units(y) ** 2, axis=0)) if measure.floors.any() else self.least_units

        probes = max(min(_PROBED_NUMBERS / width, _PROBED_WORK / network.cost), 2 * _FEWEST_ROWS)
        margins = margins_of(x[held:], lambda a, b: bool(self.errors(self.exact(a), self.exact(b)).max() > 1))
        share, (*looser, tightest) = min(probes / RANDOM_PROBES, 1), regions_of(x[held:], margins)
        varying, is_in_reach = np.count_nonzero(np.ptp(x, axis=0)), network.inputs <= prover.MAX_INPUTS
        self.needs_proof = varying <= ALWAYS_PROVED and is_in_reach if prove is None else prove
        self.tries_proof = varying <= SOMETIMES_PROVED and is_in_reach and prove is None
        self.peaks = x[:0]  # narrow ones, once the probes are made
        about = x[held:], seed, share, network.cost, self._steered_probes
        self.prober = Prober(self.exact, tightest, *about)
        self.probers = [*(Prober(self.exact, one, *about, self.prober) for one in looser), self.prober]

        # A region is trusted only if the fit holds all over it, so points that cover it join the samples.
        fit, cover = fit[:_FIT_ROWS], self.prober.region.around(fit, _COVER_ROWS, 0.05, rng)
        shares = np.repeat([(1 - _COVER_WEIGHT) / len(fit), _COVER_WEIGHT / len(cover)], [len(fit), len(cover)])
        order = rng.permutation(len(shares))  # so that any leading part is a fair subset
        x = np.vstack([fit, cover])[order]
        is_defined = np.isfinite(y := self.exact(x)).all(axis=1)  # the box may reach past a logarithm's domain
        self.x, self.y, self.weights = x[is_defined], y[is_defined], shares[order][is_defined]
        self._is_sample = order[is_defined] < len(fit)

    def exact(self, x: Array) -> Array:
        """The network's answers, at the budget's expense."""
        self.budget.spend(len(x) * (2 * PRODUCT_SECONDS * self.network.cost + 1e-8 * self.network.inputs))
        return self.network(x)

    def _steered_probes(self, region: Region) -> Array:
        """A proof finds narrow peaks by itself."""
        if self.needs_proof:
            return self.samples[:0]
        found = extreme_points(self.network.graph, region, self.selection.x, self.budget)
        peaks, heights = sharpest(found, region, self.exact, self.errors, self.seed)
        self.peaks = peaks[heights > PROBE_LIMIT * self.tolerance]
        return np.vstack([found, around(peaks, region, self.seed)])

    def units(self, exact: Array) -> Array:
        """The differences from these rows of outputs that count as an error of 1."""
        if not self.measure.floors.any():
            return np.broadcast_to(self.least_units, exact.shape)
        return self.least_units + np.where(self.measure.floors > 0, np.abs(exact), 0) * self.measure.relative_units

    def errors(self, predicted: Array, exact: Array) -> Array:
        """For each row and output. Where the network has no finite answer, only another such answer is right."""
        with np.errstate(all="ignore"):
            errors = np.abs(predicted - exact)
            errors /= self.units(exact)
            if not errors.max(initial=0) < 1e30:
                errors = np.where(np.isfinite(predicted) | np.isfinite(exact), np.fmin(errors, 1e30), 0)
        return errors

    @property
    def kept_samples(self) -> Array:
        return self.samples[:_KEPT_ROWS].astype(np.float32)

    def with_tolerance(self, tolerance: float) -> Problem:
        """The problem at another tolerance, with the same rows and probes."""
        problem = copy.copy(self)
        problem.tolerance = tolerance
        return problem

    def with_hard_rows(self, predict: Callable[[Array], Array]) -> Problem:
        """With fitting rows added near the samples, where `predict` errs nearly enough to be distrusted."""
        x, y = self.prober.near
        errors = np.where(np.isfinite(y).all(axis=1), self.errors(predict(x), y).max(axis=1), 0)
        hard = np.flatnonzero(errors > 0.7 * PROBE_LIMIT * self.tolerance)[:_HARD_ROWS]
        if len(hard) < 10:
            return self
        problem, weight = copy.copy(self), _HARD_WEIGHT / max(len(hard), _HARD_ROWS / 4)
        problem.x, problem.y = np.vstack([self.x, x[hard]]), np.vstack([self.y, y[hard]])
        problem.weights = np.append(self.weights, np.full(len(hard), weight))
        problem.standardisation = self.standardisation
        vars(problem).pop("standardised", None)
        return problem

    @cached_property
    def limits(self) -> Array | None:
        """Limits on each output that soars far past its range over the samples, somewhere in the widest guard.

        Rounding errors soar with it, so a body in integers is not trusted there. Other outputs have none.
        """
        seen = np.vstack([self.selection.y, self.y[self._is_sample]])
        low, high, soars = seen.min(axis=0), seen.max(axis=0), np.zeros(self.network.outputs, bool)
        reach = _SOARING * (high - low) + self.scale
        for x, y in (self.prober.near, self.prober.anywhere):
            far = (y < low - reach) | (y > high + reach)
            rows = np.flatnonzero(far.any(axis=1))
            soars |= far[rows[self.prober.widest.trusts(x[rows])]].any(axis=0)
        soars &= self.measure.floors == 0
        limits = np.array([low - 0.2 * (high - low), high + 0.2 * (high - low)])
        return np.where(soars, limits, [[-np.inf], [np.inf]]) if soars.any() else None

    @cached_property
    def standardisation(self) -> tuple[Array, Array]:
        """(scale, offset) such that scale · x + offset has mean 0 and deviation 1, or is 0 if x is constant."""
        varies = np.ptp(self.selection.x, axis=0) > 0
        scale = np.divide(1, self.x.std(axis=0), out=np.zeros(self.network.inputs), where=varies)
        return scale, -scale * self.x.mean(axis=0)

    @cached_property
    def standardised(self) -> Array:
        """The fitting rows' inputs after that standardisation, with one column for each row."""
        scale, offset = self.standardisation
        return np.ascontiguousarray((self.x * scale + offset).T)

    def sample_error(self, predicted: Array) -> float:
        """The worst output's error on those fitting rows that are samples. A guard will turn away any that err much."""
        errors = self.errors(predicted[self._is_sample], self.y[self._is_sample])
        return float(np.sqrt(np.mean(np.minimum(errors, PROBE_LIMIT * self.tolerance) ** 2, axis=0)).max())

    def fit_error(self, predicted: Array) -> float:
        """The weighted error of the worst output on the fitting rows."""
        return float(np.sqrt(self.weights @ self.errors(predicted, self.y) ** 2).max())
