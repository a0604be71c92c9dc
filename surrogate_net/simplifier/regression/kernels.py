"""Compiled evaluation and least-squares fitting of any formula, given as a program.

Instruction i is (operation, a, b). It has the value `numbers[i]`, and writes row `first + i` of a table of values,
whose first rows are zeros, ones and the inputs. So that nothing is allocated, the caller lends all the work arrays.
"""

import math
from functools import partial
from typing import Any

from surrogate_net.arrays import Array
from surrogate_net.codegen.numba_internals import cached, jit

# a + number · b, a · b ** number, and functions of a, or of a and b
ADD_TERM, MULTIPLY_POWER, EXP, LOG, TANH, MIN, MAX = range(7)
_LARGEST_EXPONENT = 30

_FAST: Any = {"reassoc", "contract"}  # so that sums vectorise, while NaN keeps its meaning
_compiled = partial(jit, fastmath=_FAST)


@partial(_compiled, from_python=False)
def _power(base: Array, power: float, found: Array) -> bool:
    """False if the power has a pole among the values, or is out of all reason."""
    size, rows = abs(power), len(base)
    if size > _LARGEST_EXPONENT:
        return False
    if size > 4 or 2 * size != int(2 * size):
        for n in range(rows):
            found[n] = math.exp(power * math.log(base[n]))
        return True
    for n in range(rows):
        found[n] = 1.0
    if size != int(size):
        for n in range(rows):
            found[n] = math.sqrt(base[n])
    for _ in range(int(size)):
        for n in range(rows):
            found[n] *= base[n]
    positive = 0
    if power < 0:
        for n in range(rows):
            found[n] = 1 / found[n]
            positive += base[n] > 0
    return positive == 0 or positive == rows


@partial(_compiled, from_python=False)
def _forward(code: Array, numbers: Array, first: int, work: Array, y: Array, weights: Array) -> float:
    """The weighted sum of squared errors, which is infinite if the formula fails anywhere."""
    values, powers, rows = work[0], work[1], len(y)
    for i in range(len(code)):
        operation, a, b, out, number = code[i, 0], values[code[i, 1]], values[code[i, 2]], values[first + i], numbers[i]
        if operation == ADD_TERM:
            for n in range(rows):
                out[n] = a[n] + number * b[n]
        elif operation == MULTIPLY_POWER:
            power = powers[i]
            if not _power(b, number, power):
                return math.inf
            for n in range(rows):
                out[n] = a[n] * power[n]
        elif operation == EXP:
            for n in range(rows):
                out[n] = math.exp(a[n])
        elif operation == LOG:
            for n in range(rows):
                out[n] = math.log(a[n])
        elif operation == TANH:
            for n in range(rows):
                out[n] = 1 - 2 / (1 + math.exp(2 * a[n])) if abs(a[n]) > 1e-5 else a[n]
        else:
            for n in range(rows):
                out[n] = (a[n] if (a[n] < b[n]) == (operation == MIN) else b[n]) + 0 * (a[n] + b[n])
    out, loss = values[first + len(code) - 1], 0.0
    for n in range(rows):
        loss += (weights[n] * (out[n] - y[n])) ** 2
    return loss if loss < math.inf else math.inf


@partial(_compiled, from_python=False)
def _backward(code: Array, numbers: Array, slots: Array, first: int, work: Array, weights: Array) -> None:
    """The slopes of the weighted result by each row of values, and by each number that has a slot in the Jacobian."""
    values, powers, slopes, jacobian, rows = work[0], work[1], work[2], work[3], len(weights)
    last = slopes[first + len(code) - 1]
    for n in range(rows):
        last[n] = weights[n]
    # The program is a tree, so each slope has one source. Those of the first rows are never read.
    for i in range(len(code) - 1, -1, -1):
        operation, a, b, out, number = code[i, 0], values[code[i, 1]], values[code[i, 2]], values[first + i], numbers[i]
        slope, by_a, by_b, column = slopes[first + i], slopes[code[i, 1]], slopes[code[i, 2]], jacobian[slots[i]]
        if operation == ADD_TERM:
            for n in range(rows):
                by_a[n] = slope[n]
            for n in range(rows):
                by_b[n] = number * slope[n]
            if slots[i] >= 0:
                for n in range(rows):
                    column[n] = slope[n] * b[n]
        elif operation == MULTIPLY_POWER:
            power = powers[i]
            for n in range(rows):
                by_a[n] = slope[n] * power[n]
            if code[i, 2] >= first:
                for n in range(rows):
                    by_b[n] = slope[n] * (number * out[n] / b[n] if b[n] != 0 else a[n] * (number == 1))
            if slots[i] >= 0:
                for n in range(rows):
                    column[n] = slope[n] * out[n] * math.log(b[n] + 1e-300)
        elif operation == EXP:
            for n in range(rows):
                by_a[n] = slope[n] * out[n]
        elif operation == LOG:
            for n in range(rows):
                by_a[n] = slope[n] / a[n]
        elif operation == TANH:
            for n in range(rows):
                by_a[n] = slope[n] * (1 - out[n] * out[n])
        else:
            for n in range(rows):
                by_a[n] = slope[n] if out[n] == a[n] else 0.0
                by_b[n] = 0.0 if out[n] == a[n] else slope[n]


@partial(_compiled, from_python=False)
def _damped_step(normal: Array, factor: Array, step: Array, count: int, damping: float) -> None:
    """By Cholesky's method. The last row of `normal` is the right-hand side. A singular system gives NaN."""
    for j in range(count):
        for i in range(j, count + 1):
            value = normal[i, j] * (1 + damping) + 1e-300 if i == j else normal[i, j]
            for k in range(j):
                value -= factor[i, k] * factor[j, k]
            factor[i, j] = math.sqrt(value) if i == j else value / factor[j, j]
    for i in range(count - 1, -1, -1):
        value = factor[count, i]
        for k in range(i + 1, count):
            value -= factor[k, i] * step[k]
        step[i] = value / factor[i, i]


@cached
@partial(_compiled, from_python=True)
def fit(
    code: Array, numbers: Array, slots: Array, first: int, work: Array, small: Array, y: Array, weights: Array,
    steps: int, bar: float,
) -> tuple[float, int]:  # fmt: skip
    """Levenberg–Marquardt steps on the numbers that have slots. Returns the loss, and the passes that it took.

    It gives up once it gains too slowly to bring the loss under `bar`. A number with code[i, 3] set moves by its
    logarithm, which straightens the valley between c and p in c · x ** p. With no steps, it only fills `work`.
    """
    normal, factor, step, before = small[0], small[1], small[2, 0], small[2, 1]
    jacobian, rows, count, passes, damping = work[3], len(y), 0, 1, 1e-4
    for i in range(len(code)):
        count += slots[i] >= 0
    loss = _forward(code, numbers, first, work, y, weights)
    for taken in range(max(steps, 1) if loss < math.inf else 0):
        _backward(code, numbers, slots, first, work, weights)
        if steps == 0 or count == 0:
            break
        residual, out = jacobian[count], work[0, first + len(code) - 1]
        for n in range(rows):
            residual[n] = weights[n] * (y[n] - out[n])
        for i in range(count + 1):
            for j in range(min(i + 1, count)):
                left, right, total = jacobian[i], jacobian[j], 0.0
                for n in range(rows):
                    total += left[n] * right[n]
                normal[i, j] = total
        for i in range(len(code)):
            before[i] = numbers[i]
        trial, passes = math.inf, passes + 1
        while not trial < loss and damping < 1e4:
            _damped_step(normal, factor, step, count, damping)
            for i in range(len(code)):
                if slots[i] >= 0:
                    change = step[slots[i]]
                    numbers[i] = before[i] * math.exp(change / before[i]) if code[i, 3] else before[i] + change
            trial, passes = _forward(code, numbers, first, work, y, weights), passes + 1
            damping = max(damping / 10, 1e-11) if trial < loss else damping * 10
        if not trial < loss:
            for i in range(len(code)):
                numbers[i] = before[i]
            break
        ratio, loss = trial / loss, trial
        if taken >= 2 and (ratio > 0.997 or loss * ratio**10 > bar):
            break
    return loss, passes
