"""The front of formulas for one output: for each count of numbers the best found, refitted and rounded."""

import math
import random
from collections.abc import Iterator

import numpy as np

from surrogate_net.simplifier.regression.evolution import EXACT, Search
from surrogate_net.simplifier.regression.features import Vocabulary
from surrogate_net.simplifier.regression.fitter import Fitter
from surrogate_net.simplifier.regression.polynomials import sparse_polynomials
from surrogate_net.simplifier.regression.structure import Oracle, Structure
from surrogate_net.simplifier.regression.trees import Sum, alone, applied, collected, scaled

MOST_NUMBERS = 30
_SHORT = 12  # numbers, in the searches that start afresh
_SEPARATE_SHARE, _FRESH_SHARE, _ROUNDING_SHARE = 0.12, 0.45, 0.05  # of the time
_ROUNDING_LOSS, _LEAST_GAIN = 0.03, 0.07  # shares of the error
_ROWS, _SLICE_ROWS = 2000, 400


def _vocabulary(structure: Structure, columns: list[int], fast: bool) -> Vocabulary:
    return Vocabulary(columns, [product for (i, _), product in structure.combinations if i in columns], fast)


def _separated(
    oracle: Oracle, whole: Fitter, structure: Structure, seconds: float, fast: bool, rng: random.Random
) -> Iterator[Sum]:
    """Formulas joined from a search in each group of inputs, with the others held at one sample's values."""
    is_sum = structure.joined_by == "sum"
    row = np.argsort(np.abs(whole.y))[int((0.5 if is_sum else 0.9) * len(whole.y))]
    level, fronts = float(whole.y[row]), []
    for group in structure.groups:
        x = np.where(np.isin(range(whole.x.shape[1]), group), whole.x[:_SLICE_ROWS], whole.x[row])
        y = oracle(x)
        if not (np.isfinite(y).all() and y.std() and (is_sum or level)):
            return
        fitter = Fitter(x, y, np.full(len(y), 1 / (y.std() * len(y) ** 0.5)), whole.budget)
        search = Search(fitter, _vocabulary(structure, group, fast), rng)
        search.run(seconds * len(group) / len(structure.active), 3 + 2 * len(group))
        if not search.best:
            return
        fronts.append(search.front())
    for aim in (0.1, 0.05, 0.03, 0.02, 0.01, 0.005):
        parts = [next((found for found in front if found.error < aim), front[-1]).terms for front in fronts]
        if is_sum:
            yield sum(parts, alone((), (1 - len(parts)) * level))
        else:
            yield alone(sum((applied("group", scaled(part, 1 / level)) for part in parts), ()), level)


def rounded(terms: Sum, fitter: Fitter) -> Sum:
    """Each number in turn gets the fewest digits that the others can make up for."""
    program = fitter.program(terms)
    least = fitter.fit(program, 30)
    allowance = max(_ROUNDING_LOSS * least, 0.1 * EXACT)
    if not (slopes := fitter.slopes(program)):
        return terms
    free = np.flatnonzero(program.free)
    # Those that matter least go first, while the most others are left to move.
    for done, n in enumerate(free[np.argsort(np.abs(program.numbers[free]) * np.linalg.norm(slopes.jacobian, axis=1))]):
        program.free[n], before = False, program.numbers.copy()
        limit = least + allowance * (done + 1) / len(free)
        for value in dict.fromkeys([0.0, *(float(f"{before[n]:.{digits}g}") for digits in range(1, 18))]):
            program.numbers[:], program.numbers[n] = before, value
            if fitter.fit(program, 2) <= limit:
                break
    return collected(program.tree()) or alone((), 0.0)


def front_of(
    oracle: Oracle, rows: Fitter, structure: Structure, seconds: float, most: int, fast: bool, seed: int
) -> list[Sum]:
    """From short to long, with up to `most` numbers. If `fast`, they all vectorise. `rows` are in random order."""
    rng, budget = random.Random(seed), rows.budget
    end = budget.spent + (1 - _ROUNDING_SHARE) * seconds
    starts: list[Sum] = []
    with np.errstate(all="ignore"):
        search = Search(rows.thinned(_ROWS, rng), _vocabulary(structure, structure.active, fast), rng)

        def is_solved() -> bool:
            return any(f.error < EXACT and f.numbers <= len(structure.active) + 2 for f in search.best.values())

        if structure.joined_by:
            starts += _separated(oracle, rows, structure, _SEPARATE_SHARE * seconds, fast, rng)
        # More time makes for both more and longer searches afresh. The rest go on from the best of those.
        for n in range(runs := math.ceil(1.2 * seconds**0.5)):
            if not is_solved():
                search.run(_FRESH_SHARE * seconds / runs, min(_SHORT, most), starts if n == 0 else ())
        starts += sparse_polynomials(search.whole, structure.active, most)
        for left in (3, 2, 1):
            if not is_solved():
                search.run((end - budget.spent) / left, most, starts + [found.terms for found in search.best.values()])
                starts = []
        return [rounded(found.terms, search.whole) for found in search.front(_LEAST_GAIN)]
