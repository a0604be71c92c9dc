"""Every operation that an expression may hold: its meaning, its derivative and its price."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Operation:
    arity: int
    apply: Callable[..., Any]
    # In vector multiply-adds of float32; docs/performance.md says how the prices were checked.
    cost: float
    # (f, result, *arguments) → the derivative by each argument, for arrays or expressions. f(name, ...) applies an
    # operation, or "sign", "below" or "at_least", which give numbers. None where the derivative counts as zero.
    slopes: Callable[..., tuple[Any, ...]] | None = None


def _special(name: str) -> Callable[[Any], Any]:
    def apply(x: Any) -> Any:
        import scipy.special  # a fifth of a second, which a run of a classical closure need not pay

        return getattr(scipy.special, name)(x)

    return apply


def _sigmoid(x: Any) -> Any:
    with np.errstate(over="ignore"):
        return 1 / (1 + np.exp(-x))


# What a formula in a file may call by name.
FUNCTIONS = {
    "abs": Operation(1, np.abs, 0.5, lambda f, y, x: (f("sign", x),)),
    "sqrt": Operation(1, np.sqrt, 6, lambda f, y, x: (0.5 / y,)),
    "min": Operation(2, np.minimum, 1, lambda f, y, a, b: (f("at_least", b, a), f("below", b, a))),
    "max": Operation(2, np.maximum, 1, lambda f, y, a, b: (f("at_least", a, b), f("below", a, b))),
    "exp": Operation(1, np.exp, 12, lambda f, y, x: (y,)),
    "log": Operation(1, np.log, 80, lambda f, y, x: (1 / x,)),
    "sin": Operation(1, np.sin, 80, lambda f, y, x: (f("cos", x),)),
    "cos": Operation(1, np.cos, 80, lambda f, y, x: (-f("sin", x),)),
    "tanh": Operation(1, np.tanh, 16, lambda f, y, x: (1 - y * y,)),
    "sigmoid": Operation(1, _sigmoid, 15, lambda f, y, x: (y * (1 - y),)),
    "softplus": Operation(1, lambda x: np.logaddexp(0, x), 26, lambda f, y, x: (f("sigmoid", x),)),
    "erf": Operation(1, _special("erf"), 28, lambda f, y, x: (2 / np.pi**0.5 * f("exp", -x * x),)),
}

OPERATIONS = FUNCTIONS | {
    "add": Operation(2, np.add, 0.5, lambda f, y, a, b: (1.0, 1.0)),
    "subtract": Operation(2, np.subtract, 0.5, lambda f, y, a, b: (1.0, -1.0)),
    "multiply": Operation(2, np.multiply, 1, lambda f, y, a, b: (b, a)),
    "divide": Operation(2, np.divide, 4, lambda f, y, a, b: (1 / b, -y / b)),
    "negate": Operation(1, np.negative, 0.5, lambda f, y, x: (-1.0,)),
    "power": Operation(
        2, np.power, 200, lambda f, y, a, b: (b * a ** (b - 1), y * f("log", f("select", f("less", 0, a), a, 1)))
    ),
    # min and max give NaN if either argument is NaN. These give the first argument then, and take one instruction.
    "min_or_first": Operation(2, lambda a, b: np.where(b < a, b, a), 1),
    "max_or_first": Operation(2, lambda a, b: np.where(a < b, b, a), 1),
    "or_nan": Operation(2, lambda a, b: np.where(np.isnan(b), b, a), 3),  # a, but NaN where b is
    "floor": Operation(1, np.floor, 1),
    "less": Operation(2, np.less, 1),
    "equal": Operation(2, np.equal, 1),
    "select": Operation(3, np.where, 1, lambda f, y, test, a, b: (0.0, test, ~test)),
    "lookup": Operation(2, lambda column, row: column.rows[row.astype(np.intp), column.number].astype(row.dtype), 6),
    # Converts to the precision of the compiled code around it, from that of the arrays it was read from.
    "convert": Operation(1, lambda x: x, 1),
    "log1p": Operation(1, np.log1p, 80),
    # The whole number n nearest to x, and 2**n, for an n that is the exponent of a normal number.
    "nearest": Operation(1, np.rint, 1),
    "two_to_nearest": Operation(1, lambda x: np.exp2(np.rint(x)), 0.5),
}
