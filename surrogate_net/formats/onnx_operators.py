"""What each ONNX operator computes, on traced tensors. A new one is a row of `_FORMULAS` or of `COMPUTING`."""

from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from surrogate_net.arrays import Array
from surrogate_net.core.model import MAX_WEIGHTS
from surrogate_net.errors import InputError
from surrogate_net.formats.functions import FORMULAS
from surrogate_net.formats.tracing import Trace, is_traced


class Node(NamedTuple):
    trace: Trace
    kind: str
    operands: list[Any]  # traced, constant, or None where one is left out
    attributes: dict[str, Any]
    opset: int
    given: np.dtype[Any]  # the types of its first operand and of its result
    result: np.dtype[Any]

    def optional(self, place: int, default: Any = None) -> Any:
        return default if place >= len(self.operands) or self.operands[place] is None else self.operands[place]

    def constant(self, place: int, default: Any = None) -> Any:
        if isinstance(value := self.optional(place, default), np.ndarray) and is_traced(value):
            raise InputError(f"needs a constant as its operand {place}, counted from 0")
        return value


# Formulas in the operands a, b and c, and in the attributes. A truth value is 0 or 1.
_FORMULAS = {name.capitalize(): formula for name, formula in FORMULAS.items()} | {
    "Neg": "-a",
    "Sub": "a - b",
    "Relu": "max(a, 0)",
    "LeakyRelu": "select(a < 0, alpha*a, a)",
    "PRelu": "max(a, 0) + b*min(a, 0)",
    "ThresholdedRelu": "select(a > alpha, a, 0)",
    "Elu": "max(a, 0) + alpha*(exp(min(a, 0)) - 1)",
    "Celu": "max(a, 0) + alpha*(exp(min(a, 0)/alpha) - 1)",
    "Selu": "gamma*(max(a, 0) + alpha*(exp(min(a, 0)) - 1))",
    "HardSigmoid": "min(max(alpha*a + beta, 0), 1)",
    "HardSwish": "a*min(max(a/6 + 0.5, 0), 1)",
    "Swish": "a*sigmoid(alpha*a)",
    "Softsign": "a/(1 + abs(a))",
    "Mish": "a*tanh(softplus(a))",
    "Shrink": "select(a > lambd, a - bias, select(a < -lambd, a + bias, 0))",
    "GreaterOrEqual": FORMULAS["greater_equal"],
    "LessOrEqual": FORMULAS["less_equal"],
    "Not": "select(a > 0, 0, 1)",
    "And": "min(a, b)",
    "Or": "max(a, b)",
    "Xor": "abs(a - b)",
}
_REDUCTIONS = {  # the formula before, the operation, and the formula after
    "ReduceSum": ("a", "add", "a"),
    "ReduceSumSquare": ("a*a", "add", "a"),
    "ReduceL1": ("abs(a)", "add", "a"),
    "ReduceL2": ("a*a", "add", "sqrt(a)"),
    "ReduceLogSum": ("a", "add", "log(a)"),
    "ReduceProd": ("a", "multiply", "a"),
    "ReduceMax": ("a", "max", "a"),
    "ReduceMin": ("a", "min", "a"),
}


def _formula(node: Node) -> Array:
    numbers = {name: value for name, value in node.attributes.items() if isinstance(value, float)}
    return node.trace.formula(_FORMULAS[node.kind], **dict(zip("abc", node.operands, strict=False)), **numbers)


def _of_many(node: Node) -> Array:
    formula = {"Mul": "a*b", "Max": "max(a, b)", "Min": "min(a, b)"}.get(node.kind, "a + b")
    operands = sorted(node.operands, key=lambda operand: not is_traced(operand))
    result = reduce(lambda a, b: node.trace.formula(formula, a=a, b=b), operands)
    return node.trace.scale(result, 1 / len(operands)) if node.kind == "Mean" else result


def _clip(node: Node) -> Array:
    x = node.operands[0]
    for place, attribute, formula in ((1, "min", "max(a, b)"), (2, "max", "min(a, b)")):
        if (limit := node.optional(place, node.attributes.get(attribute))) is not None:
            x = node.trace.formula(formula, a=x, b=limit)
    return x


def _cast(node: Node) -> Array:
    if node.given.kind == "b" or node.result in (np.float32, np.float64):
        return node.operands[0]
    if node.result.kind != "b":
        raise InputError(f"rounds to {node.result}; export in float32")
    return node.trace.formula("select(a == 0, 0, 1)", a=node.operands[0])


def _dropout(node: Node) -> Array:
    _require_inference(node.constant(2, False))
    return node.operands[0]


def _require_inference(is_training: Any) -> None:
    if is_training:
        raise InputError("is in training mode; call model.eval() before you export")


def _gemm(node: Node) -> Array:
    a, b = (x.T if node.attributes[flag] else x for x, flag in zip(node.operands, ("transA", "transB"), strict=False))
    c, alpha, beta = node.optional(2, np.zeros(1)), node.attributes["alpha"], node.attributes["beta"]
    if is_traced(a) and not is_traced(b) and not is_traced(c):
        return node.trace.dense(a, (alpha * b)[None], beta * c)
    product = node.trace.matmul(a, b) if is_traced(a) or is_traced(b) else a @ b
    return node.trace.formula("alpha*a + beta*c", a=product, c=c, alpha=alpha, beta=beta)


def _convolution(node: Node) -> Array:
    kernel = node.constant(1)
    spans = [*kernel.shape[2:], *node.attributes.get("strides", ())]
    if set(spans) != {1} or any(node.attributes.get("pads", ())):
        raise InputError("reads neighbouring points; only a 1×1 convolution without stride or padding is supported")
    return node.trace.convolve(node.operands[0], 1, kernel.reshape(kernel.shape[:2]).T, node.constant(2, 0.0))


def _channels(node: Node, *places: int) -> list[Array]:
    """These operands, which hold a number for each channel, shaped to broadcast over the first one."""
    return [node.constant(place).reshape(-1, *[1] * (node.operands[0].ndim - 2)) for place in places]


def _batch_normalisation(node: Node) -> Array:
    _require_inference(node.attributes.get("training_mode"))
    gain, bias, mean, variance = _channels(node, 1, 2, 3, 4)
    deviation = np.sqrt(variance + node.attributes["epsilon"])
    return node.trace.scale(node.trace.standardise(node.operands[0], mean, deviation), gain, bias)


def _instance_normalisation(node: Node) -> Array:
    x = node.operands[0]
    return node.trace.scale(
        node.trace.normalise(x, range(2, x.ndim), node.attributes["epsilon"]), *_channels(node, 1, 2)
    )


def _group_normalisation(node: Node) -> Array:
    x, groups = node.operands[0], node.attributes["num_groups"]
    y = node.trace.normalise(x.reshape(len(x), groups, -1), [2], node.attributes["epsilon"]).reshape(x.shape)
    return node.trace.scale(y, *(np.repeat(part, x.shape[1] // len(part), axis=0) for part in _channels(node, 1, 2)))


def _layer_normalisation(node: Node) -> Array:
    x, is_centred = node.operands[0], node.kind == "LayerNormalization"
    y = node.trace.normalise(x, range(node.attributes["axis"] % x.ndim, x.ndim), node.attributes["epsilon"], is_centred)
    return node.trace.formula("a*b + c", a=y, b=node.operands[1], c=node.optional(2, 0.0))


def _lp_normalisation(node: Node) -> Array:
    before, _, after = _REDUCTIONS[f"ReduceL{node.attributes['p']}"]
    sums = node.trace.reduce("add", node.trace.formula(before, a=node.operands[0]), [node.attributes["axis"]])
    return node.trace.divide(node.operands[0], node.trace.formula(f"select(a == 0, 1, {after})", a=sums))


def _softmax(node: Node) -> Array:
    x, axis = node.operands[0], node.attributes["axis"]
    return node.trace.softmax(x, [axis] if node.opset >= 13 else range(axis % x.ndim, x.ndim), node.kind != "Softmax")


def _reduction(node: Node) -> Array:
    trace, x = node.trace, node.operands[0]
    axes = [int(axis) for axis in np.ravel(node.constant(1, node.attributes.get("axes", ())))]
    axes = axes if axes or node.attributes.get("noop_with_empty_axes") else list(range(x.ndim))
    if node.kind not in _REDUCTIONS:
        return (trace.mean if node.kind == "ReduceMean" else trace.log_sum_exp)(x, axes)
    before, operation, after = _REDUCTIONS[node.kind]
    return trace.formula(after, a=trace.reduce(operation, trace.formula(before, a=x), axes))


def _cumulative_sum(node: Node) -> Array:
    x = np.moveaxis(node.operands[0], axis := int(node.constant(1).item()), -1)
    if x.shape[-1] ** 2 > MAX_WEIGHTS:
        raise InputError(f"sums {x.shape[-1]:,} values, which is past the limit on weights")
    ones = np.tri(x.shape[-1], k=-node.attributes["exclusive"])
    return np.moveaxis(node.trace.matmul(x, ones if node.attributes["reverse"] else ones.T), -1, axis)


def _scaler(node: Node) -> Array:
    centred = node.trace.standardise(node.operands[0], node.attributes.get("offset", 0.0), 1.0)
    return node.trace.scale(centred, node.attributes.get("scale", 1.0))


COMPUTING: dict[str, Callable[[Node], Array]] = {
    **dict.fromkeys(_FORMULAS, _formula),
    **dict.fromkeys(("Mul", "Sum", "Mean", "Max", "Min"), _of_many),
    **dict.fromkeys((*_REDUCTIONS, "ReduceMean", "ReduceLogSumExp"), _reduction),
    **dict.fromkeys(("Cast", "CastLike"), _cast),
    **dict.fromkeys(("Softmax", "LogSoftmax"), _softmax),
    **dict.fromkeys(("LayerNormalization", "RMSNormalization"), _layer_normalisation),
    "Div": lambda node: node.trace.divide(*node.operands),
    "Pow": lambda node: node.trace.power(*node.operands),
    "Gelu": lambda node: node.trace.activate(
        node.operands[0], "gelu_tanh" if node.attributes["approximate"] == "tanh" else "gelu"
    ),
    "Clip": _clip,
    "Dropout": _dropout,
    "Gemm": _gemm,
    "MatMul": lambda node: node.trace.matmul(*node.operands),
    "Einsum": lambda node: node.trace.einsum(node.attributes["equation"], *node.operands),
    "Conv": _convolution,
    "CumSum": _cumulative_sum,
    "BatchNormalization": _batch_normalisation,
    "InstanceNormalization": _instance_normalisation,
    "GroupNormalization": _group_normalisation,
    "LpNormalization": _lp_normalisation,
    "Scaler": _scaler,
}
