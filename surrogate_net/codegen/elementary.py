"""exp and the functions built on it, in arithmetic that vectorises and is right to rounding error."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from surrogate_net.arrays import Array
from surrogate_net.symbolic.expr import ZERO, Expr, call, clip, horner, walk


@dataclass(frozen=True)
class Accuracy:
    exp_degree: int
    # The largest |x| that exp(x) takes: its result is a normal number, and far enough from the subnormal
    # ones that multiplying by a weight does not land among them, where some processors are very slow.
    exp_limit: float
    log_degree: int
    erf_degree: int
    erf_limit: float  # from which erf rounds to 1
    sin_degree: int


ACCURACY = {"float32": Accuracy(5, 80.0, 4, 7, 4.0, 4), "float64": Accuracy(11, 690.0, 10, 17, 6.0, 8)}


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
    return call("max", x, 0) + _twice_artanh(t / (2 + t), precision)


def _twice_artanh(z: Expr, precision: str) -> Expr:
    """For |z| ≤ ⅓."""
    series = _economise([2 / (2 * k + 1) for k in range(24)], ACCURACY[precision].log_degree, (0, 1 / 9))
    return z * horner(z * z, series)


def _log(x: Expr, precision: str) -> Expr:
    """n log 2 + log m, with x = 2**n · m and m near 1. Bisection finds n, so no language needs a number's bits."""
    info, m, n = np.finfo(precision), x, ZERO
    for k in (-info.minexp, info.nmant + 1):
        small = call("less", m, 0.7)
        m, n = m * call("select", small, 2.0**k, 1), call("select", small, n - k, n)
    for k in reversed([2**bit for bit in range(info.nexp - 1)]):
        large = call("less", 0.7 * 2.0**k, m)
        m, n = call("select", large, m * 2.0**-k, m), call("select", large, n + k, n)
    value = call("select", call("less", m, 4), math.log(2) * n + _twice_artanh((m - 1) / (m + 1), precision), m)
    return call("select", call("less", 0, x), value, call("sqrt", x) - 1 / abs(x))  # −∞ at 0, and NaN below


def _power(a: Expr, b: Expr, precision: str) -> Expr:
    """The library keeps the exponents that may be whole, since those have negative bases."""
    if b.is_constant and b.value in (0.25, 0.125):
        return call("sqrt", a**0.5 if b.value == 0.25 else _power(a, 2 * b, precision))
    return _exp(_log(a, precision), precision, b.value) if b.is_constant and b.value % 1 else call("power", a, b)


def _sin_of_half_turns(turns: Expr, precision: str) -> Expr:
    """sin(π turns), for turns ≥ 0. The error is that of rounding the argument."""
    n = call("floor", call("min_or_first", 2e9, turns + 0.5))
    r = clip(turns - n, -1, 1)
    series = [(-1) ** k * math.pi ** (2 * k + 1) / math.factorial(2 * k + 1) for k in range(16)]
    sign = 1 - 2 * n + 4 * call("floor", 0.5 * n)
    return sign * r * horner(r * r, _economise(series, ACCURACY[precision].sin_degree, (0, 0.25)))


def _sin(x: Expr, precision: str) -> Expr:
    value = _sin_of_half_turns(abs(x) / math.pi, precision)
    return call("select", call("less", x, 0), -value, value)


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

# For a network's layers, where the time of a library call would count, and the last bits of a large angle do not.
IN_LAYERS: dict[str, Callable[..., Expr]] = {
    "log": _log,
    "power": _power,
    "sin": _sin,
    "cos": lambda x, precision: _sin_of_half_turns(abs(x) / math.pi + 0.5, precision),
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


def without_nan_test(result: Expr) -> Expr:
    """In a leaky ReLU both operands are NaN at once, so the plain instruction passes that on."""
    if result.op in ("min", "max") and result.args[1].op == "multiply" and result.args[1].args[1] is result.args[0]:
        return call(f"{result.op}_or_first", *result.args) if result.args[1].args[0].is_constant else result
    return result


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
