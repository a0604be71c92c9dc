"""The activation functions. A new one is one row of `_KINDS`."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from surrogate_net.arrays import Array
from surrogate_net.errors import InputError, unknown
from surrogate_net.symbolic.evaluate import cost, differentiate, evaluate
from surrogate_net.symbolic.expr import Expr, call, clip, variable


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

    @classmethod
    def parse(cls, text: str | Activation) -> Activation:
        """Read a name such as "tanh", with any parameters in brackets after it."""
        if isinstance(text, Activation):
            return text
        match = re.fullmatch(r"\s*(\w+)\s*(?:\((.*)\))?\s*", str(text).lower())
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
        return f"{self.name}({', '.join(map(repr, self.parameters))})" if self.parameters else self.name

    def formula(self, s: Expr) -> Expr:
        return _KINDS[self.name][0](s, *self.parameters)

    @cached_property
    def _expression(self) -> Expr:
        return self.formula(_S)

    @cached_property
    def cost(self) -> float:
        return cost([self._expression])

    def __call__(self, z: Array) -> Array:
        return evaluate([self._expression], lambda _: z)[0]

    def slope(self, z: Array) -> Array:
        return np.broadcast_to(differentiate(self._expression, lambda _: z, [_S])[0], z.shape).astype(
            z.dtype, copy=False
        )
