"""An ONNX graph, followed from its input to its output.

onnx's reference evaluator runs the graph once, which gives every shape and constant. A tensor that depends on
the input is then a stack of layers, or a function of each value of earlier tensors that is not yet complete.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun

from surrogate_net.arrays import Array
from surrogate_net.errors import InputError
from surrogate_net.formats.curves import PROBES, matching
from surrogate_net.formats.stack import Stack

_RESHAPING = {"Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Dropout", "Cast", "CastLike"}
_AFFINE = {"Add", "Sub", "Mul", "Div", "Neg", "Sum"}
_POINTWISE = _AFFINE | {
    *("Sigmoid", "Tanh", "Relu", "LeakyRelu", "Elu", "Softplus", "Gelu", "Swish", "Clip", "Max", "Min", "Erf", "Erfc"),
    *("Exp", "Log", "Sqrt", "Pow", "Abs", "Reciprocal", "Where", "Not", "Or", "And"),
    *("Greater", "GreaterOrEqual", "Less", "LessOrEqual"),
}
_LAYERS = {"Gemm", "MatMul", "BatchNormalization", "Scaler"}
# These may work on constants and shapes, and not on the data.
_ON_CONSTANTS = {"Constant", "Shape", "Transpose", "Concat", "Gather", "Slice", "Expand", "ReduceProd", "Equal"}
_ON_CONSTANTS |= {"ReduceL2", "ReduceSum", "ReduceSumSquare", "ReduceMean"}  # for weights that are normalised
_WAY_OUT = (
    "eddyfold reads one chain of dense layers with scaling and an activation between them. "
    "Export just that chain, and put the rest in the closure's formulas"
)


class Erfc(OpRun):
    """tf2onnx writes it for GELU, though ONNX has no such operator."""

    def _run(self, x: Array) -> tuple[Array]:
        return (np.vectorize(math.erfc, [x.dtype])(x),)


def evaluator(proto: Any, **options: Any) -> Any:
    return ReferenceEvaluator(proto, new_ops=[Erfc], **options)


def _label(node: Any) -> str:
    return f"{node.op_type} node {node.name or node.output[0]!r}"


def check_operators(graph: Any) -> None:
    for node in graph.node:
        known = node.op_type in _RESHAPING | _POINTWISE | _LAYERS | _ON_CONSTANTS
        if not known or node.domain not in ("", "ai.onnx", "ai.onnx.ml"):
            raise InputError(f"the {_label(node)} is not supported: {_WAY_OUT}")


@dataclass
class _Tensor:
    stack: Stack | None
    # For each earlier whole tensor that this is a pointwise function of, in order: its values at PROBES.
    curves: dict[str, Array] = field(default_factory=dict)
    since: str = ""  # the node from which it has not been a stack
    product: tuple[_Tensor, Array] | None = None  # the tensor and the factors, if it is their product


class GraphReader:
    """`values` holds every tensor of one run of the model."""

    def __init__(self, model: Any, source: str, values: dict[str, Array]) -> None:
        self._model, self._values = model, values
        self._opsets = {opset.domain: opset.version for opset in model.opset_import}
        depends, width = {source}, values[source].shape[-1]
        for node in model.graph.node:
            if (data := [name for name in node.input if name in depends]) and node.op_type != "Shape":
                if node.op_type in ("Gemm", "MatMul"):
                    width = values[data[0]].shape[-1]
                    break
                depends.update(node.output)
        self._rows = max(values[source].size // width, 1)
        self._tensors = {source: _Tensor(Stack(width), {source: PROBES})}

    def follow(self, target: str) -> Stack:
        for node in self._model.graph.node:
            data = [name for name in node.input[: 1 if node.op_type == "CastLike" else None] if name in self._tensors]
            if data and node.op_type != "Shape":
                tensor, name = self._step(node, data), node.output[0]
                if tensor.stack:
                    if self._values[name].size != self._rows * tensor.stack.width:
                        raise InputError(f"the {_label(node)} mixes rows, or repeats values: {_WAY_OUT}")
                    tensor.curves = tensor.curves | {name: PROBES}
                self._tensors[name] = tensor
        if target not in self._tensors:
            raise InputError("the model's output does not depend on its input")
        return self._stack(target)

    def _stack(self, name: str) -> Stack:
        if (tensor := self._tensors[name]).stack is None:
            raise InputError(f"the function that starts at the {tensor.since} is not a known activation: {_WAY_OUT}")
        return tensor.stack

    def _step(self, node: Any, data: list[str]) -> _Tensor:
        kind, first = node.op_type, self._tensors[data[0]]
        if kind in _RESHAPING and data == node.input[:1]:
            if self._values[node.output[0]].dtype in (np.float32, np.float64):
                return _Tensor(first.stack, first.curves, first.since)
            return _Tensor(None, self._as_numbers(node, first), first.since or _label(node))
        if kind in _POINTWISE:
            return self._pointwise(node, data)
        if kind in _LAYERS and len(data) == 1:
            return _Tensor(self._layer(node, data[0]))
        raise self._branching(node) if len(data) > 1 else InputError(f"the {_label(node)} is not supported: {_WAY_OUT}")

    def _as_numbers(self, node: Any, tensor: _Tensor) -> dict[str, Array]:
        if self._values[node.output[0]].dtype != bool:
            raise InputError(f"the {_label(node)} rounds to {self._values[node.output[0]].dtype}; export in float32")
        return {name: curve.astype(bool) for name, curve in tensor.curves.items()}

    @staticmethod
    def _branching(node: Any) -> InputError:
        return InputError(f"the {_label(node)} joins two paths, as a skip connection or a gate does: {_WAY_OUT}")

    def _per_value(self, node: Any, constant: Array, width: int) -> Array:
        """A constant operand, as it applies to each value in a row."""
        spread = np.broadcast_to(constant, self._values[node.output[0]].shape).astype(np.float64)
        if spread.size % width or np.any((rows := spread.reshape(-1, width)) != rows[0]):
            raise InputError(f"the {_label(node)} treats the rows of a batch differently: {_WAY_OUT}")
        return rows[0]

    def _layer(self, node: Any, name: str) -> Stack:
        stack, shape = self._stack(name), self._values[name].shape
        given = {a.name: onnx.helper.get_attribute_value(a) for a in node.attribute}
        constants = [self._values[other] for other in node.input if other and other != name]
        if node.op_type == "Scaler":
            return stack.standardise(given.get("offset", 0.0)).scale(given.get("scale", 1.0))
        if node.op_type == "BatchNormalization":
            if given.get("training_mode"):
                raise InputError(f"the {_label(node)} is in training mode; call model.eval() before you export")
            channels = (self._per_value(node, c.reshape(-1, *[1] * (len(shape) - 2)), stack.width) for c in constants)
            gain, bias, mean, variance = channels
            return stack.batch_norm(gain, bias, mean, variance, given.get("epsilon", 1e-5))
        weights, on_left = constants[0].astype(np.float64), name != node.input[0]
        if given.get("transA") or weights.ndim > 2 or shape[-1] != stack.width or (on_left and len(shape) > 1):
            raise InputError(f"the {_label(node)} does not multiply each row by one matrix: {_WAY_OUT}")
        weights = np.atleast_2d(weights if on_left or given.get("transB") else weights.T)
        bias = self._per_value(node, constants[1], len(weights)) if len(constants) > 1 else np.zeros(1)
        return stack.dense(given.get("alpha", 1.0) * weights, given.get("beta", 1.0) * bias)

    def _pointwise(self, node: Any, data: list[str]) -> _Tensor:
        tensors = [self._tensors[name] for name in data]
        gated = self._gated(tensors) if node.op_type == "Mul" and len(tensors) == 2 else None
        shared = [name for name in tensors[0].curves if all(name in tensor.curves for tensor in tensors)]
        if not shared and not gated and len(set(data)) > 1:
            raise self._branching(node)
        constants = {name: self._values[name] for name in node.input if name and name not in data}
        uniform = all(c.size and np.all(c == c.flat[0]) for c in constants.values())
        curves = {name: self._curve(node, name, constants) for name in shared} if uniform else {}
        product = None
        if node.op_type == "Mul" and not uniform and (base := shared and self._tensors[shared[-1]].stack):
            product = tensors[0], self._per_value(node, next(iter(constants.values())), base.width)
        stack = tensors[0].stack if len(data) == 1 else None
        if scaled := gated or (stack and self._with_constant(node, stack, data[0], uniform)):
            return _Tensor(scaled, curves, product=product)
        for name in reversed(curves):
            if curves[name].dtype != bool and (found := matching(curves[name])):
                return _Tensor(self._stack(name).scale(found[1]).activate(found[0]).scale(1 / found[1]), curves)
        return _Tensor(None, curves, next((tensor.since for tensor in tensors if tensor.since), _label(node)), product)

    def _gated(self, tensors: list[_Tensor]) -> Stack | None:
        """x · gate(x), as in GELU, where an optimiser may have moved the next layer's scaling onto one of the two."""
        pair = [tensor.product[0] if tensor.product else tensor for tensor in tensors]
        gain = np.prod([tensor.product[1] for tensor in tensors if tensor.product], axis=0)
        for name in reversed([name for name in pair[0].curves if name in pair[1].curves]):
            with np.errstate(all="ignore"):
                curve = pair[0].curves[name] * pair[1].curves[name]
                slope = float(np.interp(30, PROBES, curve)) / 30
                if found := matching(curve / slope):
                    return self._stack(name).scale(found[1]).activate(found[0]).scale(gain * slope / found[1])
        return None

    def _curve(self, node: Any, start: str, constants: dict[str, Array]) -> Array:
        feeds = {name: np.array(c.flat[0], bool if c.dtype == bool else np.float64) for name, c in constants.items()}
        feeds |= {name: self._tensors[name].curves[start] for name in node.input if name in self._tensors}
        # A bare node would be run as the newest opset defines it.
        inputs, outputs = (list(map(onnx.helper.make_empty_tensor_value_info, names)) for names in (feeds, node.output))
        graph = onnx.helper.make_graph([node], "curve", inputs, outputs)
        try:
            with np.errstate(all="ignore"):
                return evaluator(graph, opsets=self._opsets).run(None, feeds)[0]
        except Exception as error:  # the evaluator raises whatever NumPy does
            raise InputError(f"onnx cannot run the {_label(node)} by itself: {error}") from None

    def _with_constant(self, node: Any, stack: Stack, name: str, uniform: bool) -> Stack | None:
        """Scaling, and limits that differ from one value to the next."""
        kind, leads = node.op_type, name == node.input[0]
        if kind == "Neg":
            return stack.scale(-1.0)
        if len(node.input) != 2 or not (kind in _AFFINE or (kind in ("Max", "Min") and not uniform)):
            return None
        constant = self._per_value(node, self._values[node.input[int(leads)]], stack.width)
        match kind:
            case "Add" | "Sum":
                return stack.scale(1.0, constant)
            case "Sub":
                return stack.scale(1.0, -constant) if leads else stack.scale(-1.0, constant)
            case "Mul":
                return stack.scale(constant)
            case "Div":
                return stack.standardise(0.0, constant) if leads else None
        sign = 1.0 if kind == "Max" else -1.0
        return stack.scale(sign).at_least(sign * constant).scale(sign)
