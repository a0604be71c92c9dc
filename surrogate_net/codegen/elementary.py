"""exp and the functions built on it, in arithmetic that vectorises and is right to rounding error."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from surrogate_net.symbolic.expr import Expr, call, clip, horner


@dataclass(frozen=True)
class Accuracy:
    exp_degree: int
    # The largest |x| that exp(x) takes: its result is a normal number, and far enough from the subnormal
    # ones that multiplying by a weight does not land among them, where some processors are very slow.
    exp_limit: float


ACCURACY = {"float32": Accuracy(5, 80.0), "float64": Accuracy(11, 690.0)}


def _economise(series: Sequence[float], degree: int, interval: tuple[float, float]) -> list[float]:
    """The polynomial of `degree` nearest to a longer power series, by dropping its last Chebyshev terms."""
    # Only the small tail is converted back and forth, so the leading coefficients keep every bit.
    tail = Polynomial([0.0] * (degree + 1) + list(series[degree + 1 :])).convert(interval, Chebyshev)
    nearest = Polynomial(series[: degree + 1]) + tail.cutdeg(degree).convert(kind=Polynomial)
    return np.asarray(nearest.coef, float).tolist()


def _exp(x: Expr, precision: str, scale: float = 1.0) -> Expr:
    """exp(scale · x) as 2**n · 2**f, with n whole and |f| ≤ ½."""
    accuracy, info = ACCURACY[precision], np.finfo(precision)
    limit = accuracy.exp_limit / abs(scale)
    power = scale / math.log(2) * clip(x, -limit, limit)
    # Adding this rounds to a whole number and leaves n, with the exponent's bias, in the lowest bits.
    shifter = 1.5 * 2.0**info.nmant + info.maxexp - 1
    shifted = power + shifter
    series = [math.log(2) ** k / math.factorial(k) for k in range(20)]
    fraction = horner(power - (shifted - shifter), _economise(series, accuracy.exp_degree, (-0.5, 0.5)))
    return fraction * call("exponent_from", shifted)


# Each takes the argument and the precision.
VECTOR: dict[str, Callable[[Expr, str], Expr]] = {
    "exp": _exp,
    "sigmoid": lambda x, precision: 1 / (1 + _exp(x, precision, -1.0)),
    "tanh": lambda x, precision: 1 - 2 / (1 + _exp(x, precision, 2.0)),
}

# What people write by hand where the C library has no such function.
LIBRARY: dict[str, Callable[[Expr, str], Expr]] = {
    "sigmoid": lambda x, precision: 1 / (1 + call("exp", -x)),
}
