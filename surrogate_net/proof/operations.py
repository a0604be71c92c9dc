"""Each operation of an expression, on Taylor models."""

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from surrogate_net.arrays import Array
from surrogate_net.proof.taylor import EXACT, TaylorModel
from surrogate_net.symbolic.expr import Expr, walk
from surrogate_net.symbolic.operations import OPERATIONS

# The compiled functions err by fewer roundings than these: of their argument, and of their result or else of 1.
ARGUMENT_ROUNDINGS, RESULT_ROUNDINGS = 4, 8
_INTERPOLATION = 1 / 96  # the error of a cubic through ±1 and ±½, over the largest fourth derivative
_LARGEST_EXPONENT = 80  # past which compiled code holds the argument of exp

# A bound on the size of each function's fourth derivative, given its argument's least size and its own highest value.
_FOURTH_DERIVATIVES: dict[str, Callable[[Array, Array], Array | float]] = {
    "exp": lambda x, highest: highest,
    "log": lambda x, _: 6 / np.square(x * x),
    "sqrt": lambda x, _: 0.9375 / (x * x * x * np.sqrt(x)),
    "reciprocal": lambda x, _: 24 / (x * np.square(x * x)),
    "tanh": lambda x, _: np.minimum(4.09, 32 * np.exp(-2 * x)),
    "sigmoid": lambda x, _: np.minimum(0.128, np.exp(-x)),
    "softplus": lambda x, _: np.minimum(0.125, np.exp(-x)),
    "erf": lambda x, _: np.where(x > 1.23, 9.03 * x * x * x * np.exp(-x * x), 4.41),
    "sin": lambda *_: 1.0,
    "cos": lambda *_: 1.0,
}
_RIGHT_TO_THEIR_OWN_SIZE = ("exp", "sqrt", "reciprocal")


def _tighter(x: TaylorModel, series: Sequence[Array], error: Array, low: Array, high: Array) -> TaylorModel:
    """f(x), given that f is a Chebyshev series ± error over x's range, and lies from low to high."""
    terms = np.zeros((len(error), 3, error.shape[1]))
    for degree, coefficient in enumerate(series[1:]):
        terms[:, degree] = coefficient
    outer = TaylorModel(series[0], terms, error, 1)
    model = x.composed(outer) if x.variables else x.constant(outer.centre, outer.radius)
    is_tighter = model.remainder <= (half := (high - low) / 2)
    if is_tighter.all():
        return model
    return model.where(is_tighter, x.constant((low + high) / 2, half + EXACT * np.abs(low + high)))


def _smooth(name: str, x: TaylorModel) -> TaylorModel:
    x = x.widened(ARGUMENT_ROUNDINGS * x.rounding * x.magnitude)
    function = np.reciprocal if name == "reciprocal" else OPERATIONS[name].apply
    radius, least = x.radius, np.maximum(np.abs(x.centre) - x.radius, 0)
    left, near_left, near_right, right = (function(x.centre + t * radius) for t in (-1, -0.5, 0.5, 1))
    low, high = np.minimum(left, right), np.maximum(left, right)
    if name in ("sin", "cos"):  # the others are monotonic
        low, high = 0 * left - 1, 0 * left + 1
    error = _INTERPOLATION * _FOURTH_DERIVATIVES[name](least, high) * np.square(radius * radius)
    bend, slope = (left + right - near_left - near_right) / 3, (right - left + near_right - near_left) / 3
    model = _tighter(x, ((left + right) / 2 - bend, slope, bend, (right - left) / 2 - slope), error, low, high)
    size = np.maximum(high, -low) + (name not in _RIGHT_TO_THEIR_OWN_SIZE)
    if name == "reciprocal":
        size[least == 0] = np.inf
    elif name == "exp" and x.rounding != EXACT:
        size[x.centre + radius > _LARGEST_EXPONENT] = np.inf
    return model.widened(RESULT_ROUNDINGS * x.rounding_error(size))


def _kinked(x: TaylorModel, slope: float) -> TaylorModel:
    """max(x, slope · x), for a slope of 0 or −1."""
    radius, kink, straight = x.radius, (1 - slope) / 2, (1 + slope) / 2
    # |k + t| is its chord, less depth · (1 − t²), give or take from −|k| (1 − k²) to depth / 4.
    k = np.clip(x.centre / (radius + 1e-300), -1, 1)
    depth, below = 1 - np.abs(k), np.abs(k) * (1 - k * k)
    middle = np.maximum(np.abs(x.centre), radius) + radius * (depth / 8 - below / 2 - depth / 2)
    parabola = straight * x.centre + kink * middle, (straight + kink * k) * radius, kink * radius * depth / 2
    low, high = x.centre - radius, x.centre + radius
    limits = np.maximum(np.maximum(low, slope * high), 0), np.maximum(np.maximum(high, slope * low), 0)
    return _tighter(x, parabola, kink * radius * (depth / 8 + below / 2) + EXACT * limits[1], *limits)


def _square(x: TaylorModel) -> TaylorModel:
    centre, radius, high = x.centre, x.radius, np.square(x.magnitude)
    parabola = centre * centre + radius * radius / 2, 2 * centre * radius, radius * radius / 2
    model = _tighter(x, parabola, 0 * radius, np.square(np.maximum(np.abs(centre) - radius, 0)), high)
    return model.widened(x.rounding_error(high))


def _max(a: TaylorModel, b: TaylorModel) -> TaylorModel:
    difference = a - b
    either = b + _kinked(difference, 0)
    return a.where(difference.centre > difference.radius, b.where(difference.centre < -difference.radius, either))


def _min(a: TaylorModel, b: TaylorModel) -> TaylorModel:
    return -_max(-a, -b)


def _test(like: TaylorModel, is_true: Array, is_false: Array) -> TaylorModel:
    return like.constant(0.5 + 0.5 * is_true - 0.5 * is_false, 0.5 * ~(is_true | is_false))


def _less(a: TaylorModel, b: TaylorModel) -> TaylorModel:
    difference = b - a
    return _test(a, difference.centre > difference.radius, difference.centre <= -difference.radius)


def _equal(a: TaylorModel, b: TaylorModel) -> TaylorModel:
    difference = b - a
    return _test(a, difference.magnitude == 0, np.abs(difference.centre) > difference.radius)


def _select(test: TaylorModel, a: TaylorModel, b: TaylorModel) -> TaylorModel:
    either = (a + b).scaled(0.5).widened((a - b).magnitude / 2)
    return a.where(np.abs(test.centre) > test.radius, b.where(test.magnitude == 0, either))


def _stepped(name: str, x: TaylorModel) -> TaylorModel:
    reach = x.radius + EXACT * x.magnitude
    low, high = (OPERATIONS[name].apply(x.centre + sign * reach) for sign in (-1, 1))
    return x.constant((low + high) / 2, (high - low) / 2)


RULES: dict[str, Callable[..., TaylorModel]] = {
    **{name: partial(_smooth, name) for name in _FOURTH_DERIVATIVES},
    **{name: partial(_stepped, name) for name in ("floor", "nearest", "two_to_nearest")},
    **dict.fromkeys(("min", "min_or_first"), _min),
    **dict.fromkeys(("max", "max_or_first"), _max),
    "add": operator.add,
    "subtract": operator.sub,
    "negate": operator.neg,
    "multiply": lambda a, b: _square(a) if a is b else a * b,
    "divide": lambda a, b: a * _smooth("reciprocal", b),
    "power": lambda a, b: _smooth("exp", b * _smooth("log", a)),
    "log1p": lambda x: _smooth("log", x.scaled(1.0, 1.0)),
    "abs": partial(_kinked, slope=-1),
    "less": _less,
    "equal": _equal,
    "select": _select,
    "or_nan": lambda a, b: a.widened(0 * b.magnitude),
    "convert": lambda x: x.scaled(1.0),
}


def enclose(roots: Sequence[Expr], lookup: Callable[[Any], TaylorModel], like: TaylorModel) -> list[TaylorModel]:
    """A model of each root, with `lookup(key)` for each variable. Constants take the shape of `like`."""
    found: dict[Expr, TaylorModel] = {}
    nodes = [node for node in walk(roots) if not node.is_constant]
    last_uses = {arg: node for node in nodes for arg in node.args}

    def model(node: Expr) -> TaylorModel:
        return like.constant(node.value, like.rounding * abs(node.value)) if node.is_constant else found[node]

    for node in nodes:
        numbers, others = ([arg for arg in node.args if arg.is_constant == wanted] for wanted in (True, False))
        if not node.args:
            found[node] = lookup(node.value)
        elif node.op == "multiply" and numbers:
            found[node] = found[others[0]].scaled(numbers[0].value)
        elif node.op == "add" and numbers:
            found[node] = found[others[0]].scaled(1.0, numbers[0].value)
        elif node.op == "max" and numbers and numbers[0].value == 0:
            found[node] = _kinked(found[others[0]], 0)
        else:
            found[node] = RULES[node.op](*map(model, node.args))
        for spent in {arg for arg in others if last_uses[arg] is node}.difference(roots):
            del found[spent]
    return list(map(model, roots))
