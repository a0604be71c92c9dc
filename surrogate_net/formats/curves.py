"""Recognising an activation by its values. Exporters spell one function with many different graphs."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from surrogate_net.arrays import Array
from surrogate_net.core.activations import Activation
from surrogate_net.core.builder import GraphBuilder
from surrogate_net.core.graph import Graph
from surrogate_net.core.steps import Elementwise
from surrogate_net.formats.rewriting import SCALING, rebuilt, scaling_of
from surrogate_net.symbolic.evaluate import evaluate
from surrogate_net.symbolic.expr import Expr, substitute, variable, walk

_FAR = 2.0**127  # the largest power of two in float32
_MAGNITUDES = np.unique([*np.geomspace(1e-30, 1e30, 601), *np.linspace(0, 12, 193)[1:], _FAR])
_PROBES = np.concatenate([-_MAGNITUDES[::-1], [0], _MAGNITUDES])
_SMOOTH = ("sigmoid", "tanh", "softplus", "silu", "gelu", "gelu_tanh", "softsign", "selu", "mish")
_LONGEST = 60  # operations in the spelling of an activation
_S = variable(0)


def _values(curve: Expr) -> Array:
    with np.errstate(all="ignore"):
        return np.broadcast_to(evaluate([curve], lambda _: _PROBES)[0], _PROBES.shape)


def _may_jump(curve: Expr) -> bool:
    """Whether it makes a choice other than by one threshold, and so may differ between the probes."""
    tests = [node for node in walk([curve]) if node.op in ("less", "equal")]
    is_on_inputs = [node for node in tests if not any(arg.op == "select" for arg in node.args)]
    return len(is_on_inputs) > 2 or any(node.op == "equal" for node in is_on_inputs)


@lru_cache(256)
def recognise(curve: Expr) -> tuple[Activation, float] | None:
    """The named activation f and the sharpness β for which f(β x)/β is this function of variable 0, if any."""
    values = _values(curve)
    low, high, slope = float(values[0]), float(values[-1]), -float(values[_PROBES == -1][0])
    limits = (-np.inf if low == -_FAR else low, np.inf if high == _FAR else high)
    # Constants such as √2 are stored in float32, and a spelling such as log(1 + exp(x)) overflows far out.
    candidates = [(Activation.clip(*limits), 0.0), (Activation("leaky_relu", (slope,)), 0.0)]
    candidates += [(Activation(name), 1e-6) for name in _SMOOTH] + [(Activation("elu", (-low,)), 1e-6)]
    at_zero = float(values[_PROBES == 0][0])
    sharpness = math.log(2) / at_zero if at_zero > 0 else 1.0
    known = np.isfinite(values) | (np.abs(_PROBES) < 50)
    with np.errstate(all="ignore"):
        for (activation, slack), beta in [*((c, 1.0) for c in candidates), ((Activation("softplus"), 1e-6), sharpness)]:
            x = beta * _PROBES[known]
            if activation.is_sound and np.allclose(activation(x) / beta, values[known], 1e-6, slack):
                return None if _may_jump(curve) else (activation, beta)
    return None


def activation_of(curve: Expr) -> Activation:
    """A function of variable 0 as an activation, with its name if it has one."""
    found = recognise(curve)
    if found and found[0].formula(_S) is curve:
        return found[0]
    return Activation.of(lambda s: substitute([curve], {_S: s})[0])


class _Known(NamedTuple):
    """What a tensor is in terms of earlier ones, each of which is given by the bytes of its value numbers."""

    curves: dict[bytes, Expr]  # it is each of these functions of a tensor, the earliest first
    product: tuple[bytes, Array] | None = None  # it is this tensor times a factor for each value
    is_partial: bool = False  # it may be part of the spelling of an activation


def with_named_activations(graph: Graph) -> Graph:
    """The graph with one step, between scalings, for each run of steps that spells a named activation."""
    known: dict[bytes, _Known] = {}

    def curves_of(tensor: bytes) -> dict[bytes, Expr]:
        return (known[tensor].curves if tensor in known else {}) | {tensor: _S}

    def combined(expression: Expr, operands: list[bytes]) -> dict[bytes, Expr]:
        given = [curves_of(operand) for operand in operands]
        shared = [start for start in given[0] if all(start in curves for curves in given)]
        found = {
            start: substitute([expression], {variable(n): curves[start] for n, curves in enumerate(given)})[0]
            for start in shared
        }
        return {start: curve for start, curve in found.items() if len(walk([curve])) <= _LONGEST}

    def named(builder: GraphBuilder, start: bytes, found: tuple[Activation, float], gain: Array | float) -> Array:
        scaled = builder.apply(SCALING, [np.frombuffer(start, np.intp)], [found[1], 0.0])
        return builder.apply(SCALING, [builder.apply(found[0].formula(_S), [scaled])], [gain / found[1], 0.0])

    def gated(builder: GraphBuilder, operands: list[bytes]) -> Array | None:
        """x · gate(x), as in GELU, where an optimiser may have moved the next layer's scaling onto one of the two."""
        pair = [known.get(operand, _Known({})).product or (operand, np.ones(1)) for operand in operands]
        for start, curve in reversed(combined(_S * variable(1), [tensor for tensor, _ in pair]).items()):
            slope = float(np.interp(30, _PROBES, _values(curve))) / 30
            if 1e-30 < abs(slope) < 1e30 and (found := recognise(curve / slope)):
                return named(builder, start, found, pair[0][1] * pair[1][1] * slope)
        return None

    def rewrite(builder: GraphBuilder, step: Elementwise) -> Array:
        operands, scaling, results = [row.tobytes() for row in step.sources], scaling_of(step), None
        curves = combined(step.expression, operands) if operands and not len(step.constants) else {}
        is_product = step.expression is _S * variable(1)
        is_partial = not scaling or known.get(operands[0], _Known({})).is_partial
        if is_product and len(operands) == 2:
            results = gated(builder, operands)
        if results is None and is_partial:
            spelled = ((start, found) for start in reversed(curves) if (found := recognise(curves[start])))
            results = next((named(builder, start, found, 1.0) for start, found in spelled), None)
        product = (operands[0], step.constants[0]) if is_product and scaling else None
        facts = _Known(curves, product, is_partial and results is None)
        results = builder.add(step) if results is None else results
        known.setdefault(results.tobytes(), facts)
        return results

    return rebuilt(graph, lambda builder, step, _: rewrite(builder, step) if isinstance(step, Elementwise) else None)
