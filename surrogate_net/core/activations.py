"""The activation functions. Any formula of s is one, and a row of `_KINDS` gives one a name."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from surrogate_net.arrays import Array
from surrogate_net.errors import InputError, unknown
from surrogate_net.symbolic.evaluate import cost, differentiate, evaluate
from surrogate_net.symbolic.expr import Expr, call, clip, substitute, variable
from surrogate_net.symbolic.parse import parse_lines
from surrogate_net.symbolic.printing import Printer


def _smooth_clip(s: Expr) -> Expr:
    """A cubic from −2 to 2 over |s| ≤ 1 and level outside: the shape of tanh in four instructions."""
    held = clip(s, -1, 1)
    return held * (3 - held * held)


def _leaky_relu(s: Expr, slope: float) -> Expr:
    return call("max" if slope <= 1 else "min", s, slope * s)


def _gelu_tanh(s: Expr) -> Expr:
    """½ s (1 + tanh z), which is s · sigmoid(2z)."""
    return s * call("sigmoid", s * (math.sqrt(8 / math.pi) + 0.044715 * math.sqrt(8 / math.pi) * (s * s)))


# name: (the formula of s and the parameters, the parameters' defaults)
_KINDS: dict[str, tuple[Callable[..., Expr], tuple[float, ...]]] = {
    "identity": (lambda s: s, ()),
    "sigmoid": (lambda s: call("sigmoid", s), ()),
    "tanh": (lambda s: call("tanh", s), ()),
    "relu": (lambda s: call("max", s, 0), ()),
    "leaky_relu": (_leaky_relu, (0.01,)),
    "elu": (lambda s, alpha: call("max", s, 0) + alpha * (call("exp", call("min", s, 0)) - 1), (1.0,)),
    "softplus": (lambda s: call("softplus", s), ()),
    "silu": (lambda s: s * call("sigmoid", s), ()),
    "gelu": (lambda s: s * (0.5 + 0.5 * call("erf", s / math.sqrt(2))), ()),
    "gelu_tanh": (_gelu_tanh, ()),
    "softsign": (lambda s: s / (1 + abs(s)), ()),
    "selu": (lambda s: 1.0507009873554805 * _KINDS["elu"][0](s, 1.6732632423543772), ()),
    "mish": (lambda s: s * call("tanh", call("softplus", s)), ()),
    "sin": (lambda s: call("sin", s), ()),
    "exp": (lambda s: call("exp", s), ()),
    "clip": (clip, (0.0, 1.0)),
    "smooth_clip": (_smooth_clip, ()),
    "bell": (lambda s: 1 / (1 + s * s), ()),
    "hyperbola": (lambda s: call("sqrt", 1 + s * s), ()),
}
_S = variable("s")


@dataclass(frozen=True)
class Activation:
    name: str
    parameters: tuple[float, ...] = ()
    expression: Expr | None = None  # of the variable "s", if the name is "formula"

    @classmethod
    def of(cls, formula: Callable[[Expr], Expr]) -> Activation:
        """Any function of one expression. It has its name if it is written just as a named one is."""
        expression = formula(_S)
        named = (cls(name) for name, (kind, defaults) in _KINDS.items() if not defaults and kind(_S) is expression)
        return next(named, cls("formula", expression=expression))

    @classmethod
    def parse(cls, text: str | Activation) -> Activation:
        """Read a name such as "tanh", with any parameters in brackets after it, or a formula of s such as "s**3"."""
        if isinstance(text, Activation):
            return text
        match = re.fullmatch(r"\s*(\w+)\s*(?:\((.*)\))?\s*", str(text).lower())
        if re.search(r"\bs\b", str(text)):
            return cls.of(lambda s: parse_lines(text.split(";"), {"s": s}))
        if not match or match[1] not in _KINDS:
            raise unknown("activation", str(text), _KINDS)
        name, defaults = match[1], _KINDS[match[1]][1]
        try:
            parameters = tuple(map(float, match[2].split(","))) if match[2] else defaults
        except ValueError:
            parameters = (math.nan,)
        if len(parameters) != len(defaults) or not cls(name, parameters).is_sound:
            raise InputError(f"activation {text!r} should look like {cls(name, defaults)}")
        return cls(name, parameters)

    @classmethod
    def clip(cls, low: float, high: float) -> Activation:
        plain = {(-math.inf, math.inf): "identity", (0, math.inf): "relu"}.get((low, high))
        return cls(plain) if plain else cls("clip", (float(low), float(high)))

    @property
    def limits(self) -> tuple[float, ...]:
        """The lower and upper limit, if all that it does is to hold its input within them."""
        return {"relu": (0.0, math.inf), "clip": self.parameters}.get(self.name, ())

    @property
    def is_sound(self) -> bool:
        if self.name == "clip":
            return self.parameters[0] < self.parameters[1]
        return all(map(math.isfinite, self.parameters))

    def __str__(self) -> str:
        if self.expression is not None:
            steps, (value,) = Printer().statements([self.expression])
            value += " + 0*s" * self.expression.is_constant  # so that it reads as a formula
            return "; ".join([*map(" = ".join, steps), value])
        return f"{self.name}({', '.join(map(repr, self.parameters))})" if self.parameters else self.name

    def formula(self, s: Expr) -> Expr:
        if self.expression is not None:
            return substitute([self.expression], {_S: s})[0]
        return _KINDS[self.name][0](s, *self.parameters)

    @cached_property
    def of_s(self) -> Expr:
        return self.formula(_S)

    @cached_property
    def cost(self) -> float:
        return cost([self.of_s])

    def __call__(self, z: Array) -> Array:
        (a,) = evaluate([self.of_s], lambda _: z)
        return np.full_like(z, a) if self.of_s.is_constant else a.astype(z.dtype, copy=False)

    def slope(self, z: Array) -> Array:
        return np.broadcast_to(differentiate(self.of_s, lambda _: z, [_S])[0], z.shape).astype(z.dtype, copy=False)
