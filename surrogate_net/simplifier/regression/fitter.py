"""A formula laid out as a program for the kernels, and fitted to weighted rows."""

import math
import random
from typing import NamedTuple

import numpy as np

from surrogate_net.arrays import Array
from surrogate_net.simplifier.budget import Budget
from surrogate_net.simplifier.regression import kernels
from surrogate_net.simplifier.regression.trees import PLAIN_EXPONENTS, UNITS, Sum, renumbered

_LONGEST, _MOST_SLOTS = 255, 80
_FUNCTIONS = {"exp": kernels.EXP, "log": kernels.LOG, "tanh": kernels.TANH, "min": kernels.MIN, "max": kernels.MAX}
_ZEROS, _ONES, _FIRST_INPUT = range(3)
# Modelled seconds: for a fit, for Python's work on each instruction, and on each row for an instruction in a pass.
_FIT_SECONDS, _INSTRUCTION_SECONDS, _ROW_SECONDS = 6e-5, 7e-6, 2e-9


class Program:
    """One instruction for each function, factor and term, in the order in which `renumbered` takes values."""

    def __init__(self, terms: Sum, first: int, loose: bool = False) -> None:
        """If `loose`, a coefficient of ±1 that only fixes the scale of its brackets is fitted too."""
        self.terms, self.first, self._loose = terms, first, loose
        self._lines: list[tuple[int, int, int, bool]] = []
        self._numbers: list[float] = []
        self._free: list[bool] = []
        self._add_sum(terms, False)
        self.code, self.numbers, self.free = np.array(self._lines), np.array(self._numbers), np.array(self._free)

    def _add(self, line: tuple[int, int, int, bool], number: float, is_free: bool) -> int:
        self._lines.append(line)
        self._numbers.append(number)
        self._free.append(is_free)
        return self.first + len(self._lines) - 1

    def _add_sum(self, terms: Sum, is_scaled: bool) -> int:
        total = _ZEROS
        is_scaled = is_scaled and sum(coefficient in UNITS for coefficient, _ in terms) == 1 < len(terms)
        for coefficient, product in terms:
            row, is_steep, is_free = _ONES, False, is_scaled or coefficient not in UNITS
            for (function, arguments), power in product:
                if function == "input":
                    base = _FIRST_INPUT + arguments
                elif function == "group":
                    base = self._add_sum(arguments[0], self._loose and coefficient not in UNITS)
                else:
                    rows = [self._add_sum(argument, False) for argument in arguments]
                    base = self._add((_FUNCTIONS[function], rows[0], rows[-1], False), 0.0, False)
                is_odd = power not in PLAIN_EXPONENTS
                is_steep = is_steep or is_odd or function == "exp"
                row = self._add((kernels.MULTIPLY_POWER, row, base, False), power, is_odd)
            total = self._add((kernels.ADD_TERM, total, row, is_steep), coefficient, is_free)
        return total

    def tree(self) -> Sum:
        """With the numbers as they now are."""
        return renumbered(self.terms, iter(self.numbers[self.code[:, 0] <= kernels.MULTIPLY_POWER].tolist()))


class Slopes(NamedTuple):
    """By instruction, the values and the weighted result's slopes by them. The Jacobian is by the free numbers."""

    values: Array
    slopes: Array
    jacobian: Array
    residual: Array


class Fitter:
    """A formula's error is the norm of weights · (formula − y), so the weights hold the scale."""

    def __init__(self, x: Array, y: Array, weights: Array, budget: Budget) -> None:
        self.x, self.y, self.weights, self.budget = x, np.ascontiguousarray(y), np.ascontiguousarray(weights), budget
        self.first = _FIRST_INPUT + x.shape[1]
        self._work, self._small = np.zeros((4, self.first + _LONGEST, len(x))), np.zeros((3, _MOST_SLOTS + 1, _LONGEST))
        self._work[0, _ONES], self._work[0, _FIRST_INPUT : self.first] = 1, x.T

    def program(self, terms: Sum, loose: bool = False) -> Program:
        return Program(terms, self.first, loose)

    def fit(self, program: Program, steps: int, bar: float = math.inf) -> float:
        """Move the program's free numbers, and return its error. It gives up if that will stay above `bar`."""
        slots, length = program.free.cumsum(), len(program.code)
        if length > _LONGEST or (count := slots[-1]) > _MOST_SLOTS:
            return math.inf
        arrays = self._work, self._small, self.y, self.weights
        loss, passes = kernels.fit(
            program.code, program.numbers, slots * program.free - 1, self.first, *arrays, steps, bar * bar
        )
        row_work = passes * len(self.y) * (length + count * count / 30)
        self.budget.spend(_FIT_SECONDS + length * _INSTRUCTION_SECONDS + row_work * _ROW_SECONDS)
        return math.sqrt(loss)

    def error(self, terms: Sum) -> float:
        return self.fit(self.program(terms), 0)

    def slopes(self, program: Program) -> Slopes | None:
        """None if the formula fails at some row."""
        if self.fit(program, 0) == math.inf:
            return None
        values, slopes = self._work[::2, self.first : self.first + len(program.code)].copy()
        jacobian = self._work[3, : program.free.sum()].copy()
        if not np.abs(jacobian).max(initial=0) < 1e150:
            return None
        return Slopes(values, slopes, jacobian, self.weights * (self.y - values[-1]))

    def values(self, terms: Sum) -> Array | None:
        program = self.program(terms)
        if self.fit(program, 0) == math.inf:
            return None
        return self._work[0, self.first + len(program.code) - 1].copy()

    def thinned(self, count: int, rng: random.Random, guide: Sum = ()) -> Fitter:
        """About so many rows, weighted to stand for all. Most are where the output is extreme, or the guide errs."""
        if len(self.x) <= count:
            return self
        shares = self.weights**2
        parts = [np.ones(len(shares)), shares * (self.y - np.average(self.y, weights=shares)) ** 2]
        if guide and (values := self.values(guide)) is not None:
            parts.append(shares * (self.y - values) ** 2)
        chances = np.sum([part / (part.sum() or 1) for part in parts], axis=0)
        chances = np.minimum(chances * count / chances.sum(), 1)
        chances[np.r_[self.x.argmin(axis=0), self.x.argmax(axis=0)][: count // 5]] = 1
        rows = np.flatnonzero(np.diff(np.floor(chances.cumsum() + rng.random()), prepend=0))
        return Fitter(self.x[rows], self.y[rows], self.weights[rows] / np.sqrt(chances[rows]), self.budget)
