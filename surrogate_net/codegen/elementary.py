"""exp and the functions built on it, in arithmetic that vectorises and is right to rounding error."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from surrogate_net.arrays import Array
from surrogate_net.symbolic.expr import Expr, call, clip, horner, walk


@dataclass(frozen=True)
class Accuracy:
    exp_degree: int
    # The largest |x| that exp(x) takes: its result is a normal number, and far enough from the subnormal
    # ones that multiplying by a weight does not land among them, where some processors are very slow.
    exp_limit: float
    log_degree: int
    erf_degree: int
    erf_limit: float  # from which erf rounds to 1


ACCURACY = {"float32": Accuracy(5, 80.0, 4, 7, 4.0), "float64": Accuracy(11, 690.0, 10, 17, 6.0)}


def _economise(series: Sequence[float], degree: int, interval: tuple[float, float]) -> list[float]:
    """The polynomial of `degree` nearest to a longer power series, by dropping its last Chebyshev terms."""
    # Only the small tail is converted back and forth, so the leading coefficients keep every bit.
    tail = Polynomial([0.0] * (degree + 1) + list(series[degree + 1 :])).convert(interval, Chebyshev)
    nearest = Polynomial(series[: degree + 1]) + tail.cutdeg(degree).convert(kind=Polynomial)
    return np.asarray(nearest.coef, float).tolist()


def _exp(x: Expr, precision: str, scale: float = 1.0) -> Expr:
    """exp(scale · x) as 2**n · 2**f, with n whole and |f| ≤ ½."""
    accuracy = ACCURACY[precision]
    limit = accuracy.exp_limit / abs(scale)
    power = scale / math.log(2) * clip(x, -limit, limit)
    series = [math.log(2) ** k / math.factorial(k) for k in range(20)]
    fraction = horner(power - call("nearest", power), _economise(series, accuracy.exp_degree, (-0.5, 0.5)))
    return fraction * call("two_to_nearest", power)


def _softplus(x: Expr, precision: str) -> Expr:
    """max(x, 0) + log(1 + t) with t = exp(−|x|), and that logarithm as 2 artanh(z), where z = t/(2 + t) ≤ ⅓."""
    t = _exp(abs(x), precision, -1.0)
    z = t / (2 + t)
    series = _economise([2 / (2 * k + 1) for k in range(24)], ACCURACY[precision].log_degree, (0, 1 / 9))
    return call("max", x, 0) + z * horner(z * z, series)


def _erf(x: Expr, precision: str) -> Expr:
    """±(1 − exp(−x²) P), with P a polynomial in 1/(3 + |x|). Its error is small beside 1, which is what GELU needs."""
    accuracy = ACCURACY[precision]
    ends = np.array([1 / (3 + accuracy.erf_limit), 1 / 3])
    middle, half = float(ends.mean()), float(np.ptp(ends)) / 2

    def scaled_erfc(places: Array) -> Array:
        return np.array([math.erfc(a) * math.exp(a * a) for a in 1 / (middle + half * places) - 3])

    series: Array = Chebyshev.interpolate(scaled_erfc, accuracy.erf_degree).convert(kind=Polynomial).coef
    size = call("min", abs(x), accuracy.erf_limit)
    value = 1 - _exp(size * size, precision, -1.0) * horner(1 / half / (3 + size) - middle / half, series.tolist())
    return call("select", call("less", x, 0), -value, value)


# Each takes the argument and the precision.
VECTOR: dict[str, Callable[[Expr, str], Expr]] = {
    "exp": _exp,
    "sigmoid": lambda x, precision: 1 / (1 + _exp(x, precision, -1.0)),
    "tanh": lambda x, precision: 1 - 2 / (1 + _exp(x, precision, 2.0)),
    "softplus": _softplus,
    "erf": _erf,
}

# What people write by hand where the C library has no such function.
LIBRARY: dict[str, Callable[[Expr, str], Expr]] = {
    "sigmoid": lambda x, precision: 1 / (1 + call("exp", -x)),
    "softplus": lambda x, precision: call("max", x, 0) + call("log1p", call("exp", -abs(x))),
}


def limits(test_first: bool, test_second: bool = True) -> dict[str, Callable[..., Expr]]:
    """min and max as one instruction each, followed by tests that pass on a NaN in the first or second operand."""

    def limit(op: str, a: Expr, b: Expr, precision: str) -> Expr:
        shares_test = test_first and a.op == "or_nan" and a.args[0].op != "or_nan"  # as the two limits of a clip do
        limited, tested = a.args if shares_test else (a, a)
        result = call(f"{op}_or_first", limited, b)
        for operand, wanted in ((b, test_second), (tested, test_first)):
            if wanted and not operand.is_constant:
                result = call("or_nan", result, operand)
        return result

    return {op: partial(limit, op) for op in ("min", "max")}


def written_out(roots: Sequence[Expr], functions: Mapping[str, Callable[..., Expr]], precision: str) -> list[Expr]:
    """`roots` with a formula in place of each operation in `functions`, which take its arguments and the precision."""
    plain: dict[Expr, Expr] = {}
    for node in walk(roots):
        args = [plain[arg] for arg in node.args]
        if node.op in functions:
            plain[node] = functions[node.op](*args, precision)
        else:
            plain[node] = call(node.op, *args) if args else node
    return [plain[root] for root in roots]
