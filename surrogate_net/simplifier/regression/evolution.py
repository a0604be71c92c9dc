"""A best-first search that keeps several formulas of each length, and visits their neighbours."""

import math
import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from surrogate_net.simplifier.regression.features import Library, Vocabulary
from surrogate_net.simplifier.regression.fitter import Fitter
from surrogate_net.simplifier.regression.moves import Neighbours
from surrogate_net.simplifier.regression.trees import (
    Product,
    Sum,
    alone,
    applied,
    collected,
    measures,
    of_input,
    sums_in,
)

EXACT = 1e-4  # errors below this count as equal
_ROWS, _NEIGHBOURS, _STEPS, _KEPT, _LIBRARY_VISITS = 160, 10, 25, 12, 250
# In the logarithm of the error: the price of the logarithm of size, that of each visit so far, and a niche's width.
_SIZE_PRICE, _VISIT_PRICE, _NICHE = 1.5, 0.06, 0.02
_HOPELESS = 4  # times the error of the best formula that is no longer
_GOOD, _PAST_GOOD = 0.01, 0.15  # formulas much longer than the first with this error get this share of the effort


@dataclass(frozen=True)
class Found:
    terms: Sum
    numbers: int
    size: float
    error: float

    @property
    def score(self) -> float:
        """Among formulas with as many numbers, the lowest is the best. Size keeps nests of functions from winning."""
        size = max(self.size, 0.4 * (5 + 3 * self.numbers) + 0.6 * self.size)  # up to a usual size, it counts for less
        return math.log(max(self.error, EXACT)) + _SIZE_PRICE * math.log(6 + size)


class _Population:
    """For each count of numbers, the best formula in each niche of error, so that near copies cannot crowd it."""

    def __init__(self, most: int) -> None:
        self.niches: dict[int, dict[int, Found]] = defaultdict(dict)
        self.leaders: dict[int, Found] = {}
        self.bars = [math.inf] * (most + 1)  # the errors that are of interest at each length
        self._visits: Counter[tuple[int, int]] = Counter()

    def _priority(self, numbers: int, niche: int) -> float:
        return self.niches[numbers][niche].score + _VISIT_PRICE * self._visits[numbers, niche]

    def enter(self, found: Found) -> bool:
        """Whether it is the new leader of its length."""
        n, niche = found.numbers, int(math.log(max(found.error, EXACT)) / _NICHE)
        kept = self.niches[n]
        if niche not in kept or found.score < kept[niche].score:
            kept[niche] = found
            if len(kept) > _KEPT:
                del kept[max(kept, key=lambda other: self._priority(n, other))]
        if leads := n not in self.leaders or found.score < self.leaders[n].score - 0.01:
            self.leaders[n] = found
            self.bars[n:] = [min(bar, _HOPELESS * max(found.error, EXACT)) for bar in self.bars[n:]]
        return leads

    def _first_within(self, error: float) -> int:
        return min((n for n, found in self.leaders.items() if found.error < error), default=len(self.bars))

    def visit(self, rng: random.Random) -> Found:
        good, exact = self._first_within(_GOOD), self._first_within(EXACT)
        lengths = [n for n in self.niches if n <= exact + 1]
        (n,) = rng.choices(lengths, [min(1, (n + 1) / 4) if n <= good + 2 else _PAST_GOOD for n in lengths])
        niche = min(self.niches[n], key=lambda niche: self._priority(n, niche))
        self._visits[n, niche] += 1
        return self.niches[n][niche]

    def parts(self, rng: random.Random) -> list[Product]:
        """Some of its formulas' factors, so that what one has found can pass to another."""
        formulas = [found.terms for kept in self.niches.values() for found in kept.values()]
        sums = (inner for terms in rng.sample(formulas, min(len(formulas), 30)) for inner in sums_in(terms))
        factors = [(f,) for inner in sums for _, product in inner for f in product if f[0][0] != "input"]
        return rng.sample(factors, min(len(factors), 40))


class Search:
    """`best` holds the best formula so far with each count of numbers, and its error on all the rows of `whole`."""

    def __init__(self, whole: Fitter, vocabulary: Vocabulary, rng: random.Random) -> None:
        self.whole, self._vocabulary, self._rng = whole, vocabulary, rng
        self.best: dict[int, Found] = {}

    def front(self, least_gain: float = 0.0) -> list[Found]:
        found: list[Found] = []
        for _, best in sorted(self.best.items()):
            if not found or max(best.error, EXACT) < (1 - least_gain) * found[-1].error:
                found.append(best)
        return found

    def _fitted(self, terms: Sum, fitter: Fitter, bars: Sequence[float], steps: int = _STEPS) -> Found | None:
        try:
            terms = collected(terms)
            numbers, size = measures(terms)
            if not terms or numbers >= len(bars) or size > 40 + 8 * numbers or not self._vocabulary.allows(terms):
                return None
            program = fitter.program(terms, loose=True)
            if not (error := fitter.fit(program, steps, bars[numbers])) < bars[numbers]:
                return None
            terms = collected(program.tree())
        except ArithmeticError, ValueError:
            return None
        found = Found(terms, *measures(terms), error)
        return found if terms and found.numbers < len(bars) else None

    def _starts(self) -> list[Sum]:
        """A constant, and some of: a power law, a linear function, and its exponential, reciprocal and sigmoid."""
        x, columns, mean = self.whole.x, self._vocabulary.columns[:6], float(self.whole.y.mean()) or 1e-3
        slight = tuple((1e-3 / float(np.abs(x[:, n]).max()), of_input(n)) for n in columns)
        powers = sum((of_input(n, 1e-3) for n in columns if x[:, n].min() > 0), ())
        starts = [alone(powers, mean), alone(applied("exp", slight), mean), ((mean, ()), *slight)]
        starts += [alone(applied("group", ((1.0, ()), *slight), power=-1), mean)]
        starts += [alone(applied("group", ((1.0, ()), (1.1, applied("exp", slight))), power=-1), 2 * mean)]
        starts += [alone(powers + of_input(n), mean) for n in columns if x[:, n].min() <= 0]
        return [alone((), mean), *(start for start in starts if self._rng.random() < 0.6)]

    def run(self, seconds: float, most: int, starts: Iterable[Sum] = ()) -> None:
        """One search, from simple formulas and these `starts`, for formulas of up to `most` numbers."""
        rng, budget, front = self._rng, self.whole.budget, self.front()
        end, population = budget.spent + seconds, _Population(most)
        fitter = self.whole.thinned(_ROWS + 8 * max(most - 12, 0), rng, front[-1].terms if front else ())
        tried: set[Sum] = set()
        pending: dict[int, Found] = {}

        def enter(candidates: Iterable[Sum]) -> None:
            for terms in candidates:
                if terms not in tried:
                    tried.add(terms)
                    if (found := self._fitted(terms, fitter, population.bars)) and population.enter(found):
                        pending[found.numbers] = found

        enter([*self._starts(), *starts])
        self._confirm(pending)
        while budget.spent < end and self._vocabulary.columns and population.leaders:
            library = Library(fitter, self._vocabulary, population.parts(rng), rng)
            for _ in range(_LIBRARY_VISITS):
                program = fitter.program(population.visit(rng).terms)
                if budget.spent < end and (slopes := fitter.slopes(program)):
                    enter(Neighbours(program, slopes, fitter, library, rng).draw(_NEIGHBOURS))
            self._confirm(pending)

    def _confirm(self, pending: dict[int, Found]) -> None:
        """Fit on all the rows those that might be the best so far."""

        def is_better(found: Found) -> bool:
            return found.numbers not in self.best or found.score < self.best[found.numbers].score

        while pending:
            n, found = pending.popitem()
            if is_better(found) and all(found.error < best.error for best in self.best.values() if best.numbers < n):
                again = self._fitted(found.terms, self.whole, [math.inf] * (n + 1), 4)
                if again and is_better(again):
                    self.best[again.numbers] = again
