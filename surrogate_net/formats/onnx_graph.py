"""An ONNX graph, followed from its inputs to its outputs.

onnx's reference evaluator runs each node once, which gives every shape and constant, and decides each `If`.
The nodes that depend on the inputs are then traced.
"""

import copy
import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun
from onnx.reference.ops import op_cum_sum

from surrogate_net.arrays import Array
from surrogate_net.errors import InputError
from surrogate_net.formats.onnx_operators import COMPUTING, Node
from surrogate_net.formats.tracing import Trace

# Operators that only move values, and the places of the operands that they move. None stands for all.
_MOVING: dict[str, tuple[int, ...] | None] = dict.fromkeys(("Concat", "SequenceConstruct"))
_MOVING |= dict.fromkeys(("Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Expand"), (0,))
_MOVING |= dict.fromkeys(("Slice", "Split", "Gather", "GatherElements", "GatherND", "Tile", "Trilu", "Compress"), (0,))
_MOVING |= dict.fromkeys(("SplitToSequence", "SequenceAt", "ConcatFromSequence", "ArrayFeatureExtractor"), (0,))
_MOVING |= {"SequenceInsert": (0, 1), "ScatterND": (0, 2), "ScatterElements": (0, 2), "Pad": (0, 2)}
_FILLING = ("Pad", "Trilu")  # with zeros
_MEASURING = ("Shape", "Size", "SequenceLength")
_NEVER = ("Loop", "Scan", "Bernoulli", "Multinomial", "Random")  # even on constants


class Erfc(OpRun):
    """tf2onnx writes it for GELU, though ONNX has no such operator."""

    def _run(self, x: Array) -> tuple[Array]:
        return (np.vectorize(math.erfc, [x.dtype])(x),)


class CumSum(op_cum_sum.CumSum):
    """torch writes its axis as a vector, which runtimes accept and the evaluator does not."""

    op_domain = ""

    def _run(self, x: Array, axis: Array, exclusive: Any = None, reverse: Any = None) -> Any:
        return super()._run(x, np.reshape(axis, ()), exclusive, reverse)


class SequenceMap(OpRun):
    """The evaluator's own does not let the body read the values around it."""

    def need_context(self) -> bool:
        return True

    def _run(self, *operands: Any, body: Any, context: dict[str, Any], **_: Any) -> tuple[list[Array], ...]:
        elements = zip(*(x if isinstance(x, list) else [x] * len(operands[0]) for x in operands), strict=True)
        results = [body.run(None, context | dict(zip(body.input_names, each, strict=True))) for each in elements]
        return tuple(map(list, zip(*results, strict=True)))


def evaluator(proto: Any, **options: Any) -> Any:
    return ReferenceEvaluator(proto, new_ops=[Erfc, CumSum, SequenceMap], **options)


@contextmanager
def running(what: str) -> Iterator[None]:
    try:
        with np.errstate(all="ignore"):
            yield
    except Exception as error:  # the evaluator raises whatever NumPy does
        raise InputError(f"onnx cannot run {what}: {error.__cause__ or error}") from None


def _label(node: Any) -> str:
    return f"the {node.op_type} node {node.name or next(iter(node.output), '')!r}"


def _renamed(graph: Any, suffix: str, outer: frozenset[str] = frozenset()) -> None:
    """Adds the suffix to each name that the graph or its branches define, and to those in `outer`."""
    made = (name for node in graph.node for name in node.output if name)
    own = outer.union(made, (value.name for value in (*graph.input, *graph.initializer)))
    for value in (*graph.input, *graph.initializer, *graph.output):
        value.name += suffix if value.name in own else ""
    for node in graph.node:
        for names in (node.input, node.output):
            names[:] = [name + suffix if name in own else name for name in names]
        for attribute in node.attribute:
            if attribute.HasField("g"):
                _renamed(attribute.g, suffix, own)


class GraphReader:
    def __init__(self, model: Any, inputs: dict[str, Array]) -> None:
        self._opsets = {opset.domain: opset.version for opset in model.opset_import}
        self._inputs, self._outputs = list(inputs), [value.name for value in model.graph.output]
        self._values: dict[str, Any] = dict(inputs)  # every tensor of one run
        self._varying, self._nodes = set(inputs), list[Any]()  # those that depend on the inputs
        self._follow(model.graph)
        if constant := [name for name in self._outputs if name not in self._varying]:
            raise InputError(f"the model's output {constant[0]!r} does not depend on its input")
        if lists := [name for name in self._outputs if isinstance(self._values[name], list)]:
            raise InputError(f"the model's output {lists[0]!r} is a sequence; export it as tensors")

    @property
    def first_width(self) -> int | None:
        """The length of the vectors that the first product takes."""
        products = (node for node in self._nodes if node.op_type in ("Gemm", "MatMul", "Conv", "Einsum"))
        if (node := next(products, None)) is None:
            return next(reversed(self._values[self._inputs[0]].shape), None)
        shape = next(self._values[name].shape for name in node.input if name in self._varying)
        return shape[-1] if node.op_type in ("Gemm", "MatMul") else None

    def _follow(self, graph: Any) -> None:
        with running("this model"):
            self._values |= {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
        for node in graph.node:
            self._visit(node)

    def _unroll(self, node: Any) -> None:
        """A SequenceMap, which torch writes for vstack and the like, as a copy of its body for each element."""
        with running(_label(node)):
            (original,), count = node.attribute, len(self._values[node.input[0]])
        bodies = [copy.deepcopy(original.g) for _ in range(count)]
        for number, body in enumerate(bodies):
            _renamed(body, place := f"/{node.output[0]}/{number}")
            self._values[place] = np.array(number)
            for name, inner in zip(node.input, body.input, strict=False):
                is_sequence = isinstance(self._values.get(name), list)
                kind, operands = ("SequenceAt", [name, place]) if is_sequence else ("Identity", [name])
                self._visit(onnx.helper.make_node(kind, operands, [inner.name]))
            self._follow(body)
        for name, *parts in zip(node.output, *(body.output for body in bodies), strict=False):
            self._visit(onnx.helper.make_node("SequenceConstruct", [part.name for part in parts], [name]))

    def _visit(self, node: Any) -> None:
        if node.op_type == "SequenceMap":
            self._unroll(node)
            return
        kind, operands = node.op_type, node.input[: 1 if node.op_type == "CastLike" else None]
        varies = kind not in _MEASURING and bool(self._varying.intersection(operands))
        is_known = (kind in _MOVING or kind in COMPUTING) if varies else not kind.startswith(_NEVER)
        if not is_known or node.domain not in ("", "ai.onnx.ml"):
            raise InputError(
                f"{_label(node)} is not supported: eddyfold reads dense layers, element-wise functions, "
                "and the operators that move or reduce the values at one point"
            )
        if kind == "If":
            with running(_label(node)):
                taken = "then_branch" if self._values[node.input[0]] else "else_branch"
                (branch,) = (attribute.g for attribute in node.attribute if attribute.name == taken)
            self._follow(branch)
            for inner, name in zip(branch.output, node.output, strict=False):
                self._visit(onnx.helper.make_node("Identity", [inner.name], [name]))
            return
        self._values |= self._run(node, self._values)
        if varies:
            self._nodes.append(node)
            self._varying.update(filter(None, node.output))

    def _run(self, node: Any, values: dict[str, Any]) -> dict[str, Any]:
        """In a graph of its own, since a bare node would be run as the newest opset defines it."""
        inputs, outputs = (list(dict.fromkeys(filter(None, names))) for names in (node.input, node.output))
        reads, writes = (list(map(onnx.helper.make_empty_tensor_value_info, names)) for names in (inputs, outputs))
        with running(_label(node)):
            feeds = {name: values[name] for name in inputs}
            graph = onnx.helper.make_graph([node], "node", reads, writes)
            for value in graph.input:  # an operator that is defined by a function needs its operands' types
                if isinstance(x := feeds[value.name], np.ndarray):
                    value.type.tensor_type.elem_type = onnx.helper.np_dtype_to_tensor_dtype(x.dtype)
            results = evaluator(graph, opsets=self._opsets).run(None, feeds)
        return {name: x if isinstance(x, list) else np.asarray(x) for name, x in zip(outputs, results, strict=True)}

    def forward(self, trace: Trace, inputs: list[Array]) -> dict[str, Array]:
        tensors: dict[str, Any] = dict(zip(self._inputs, inputs, strict=True))
        for node in self._nodes:
            try:
                if unread := [name for name in node.input if name in self._varying and name not in tensors]:
                    raise InputError(f"reads {unread[0]!r}, a further output that is not supported")
                tensors |= (self._move if node.op_type in _MOVING else self._compute)(trace, node, tensors)
            except InputError as error:
                raise type(error)(f"{_label(node)} {error}") from None
        if unread := [name for name in self._outputs if name not in tensors]:
            raise InputError(f"the model's output {unread[0]!r} is a further output of an operator, and not supported")
        return {name: tensors[name] for name in self._outputs}

    def _move(self, trace: Trace, node: Any, tensors: dict[str, Any]) -> dict[str, Any]:
        """The evaluator moves the traced values as it would any integers."""
        places, attributes = _MOVING[node.op_type] or range(len(node.input)), self._attributes(node)
        if attributes.get("reduction", "none") != "none" or attributes.get("value"):
            raise InputError("is not supported with a reduction or a value among its attributes")
        zero = trace.zero if node.op_type in _FILLING else 0

        def operand(name: str) -> Any:
            if name in tensors:
                return tensors[name] - zero if zero else tensors[name]
            value = self._values[name]
            return (
                [trace.tensor(x.astype(float)) for x in value]
                if isinstance(value, list)
                else (np.asarray(trace.tensor(value.astype(float)) - zero))
            )

        if any(name in tensors and place not in places for place, name in enumerate(node.input)):
            raise InputError("takes its indices or its shape from the data, which is not supported")
        feeds = {
            name: operand(name) if n in places else self._values[name] for n, name in enumerate(node.input) if name
        }
        return {name: x + zero if zero else x for name, x in self._run(node, feeds).items()}

    def _compute(self, trace: Trace, node: Any, tensors: dict[str, Any]) -> dict[str, Array]:
        operands = [tensors.get(name) for name in node.input]
        for place, name in enumerate(node.input):
            if name and name not in tensors:
                operands[place] = self._values[name].astype(np.float64)
        given, result = self._values[node.input[0]], self._values[node.output[0]]
        found = COMPUTING[node.op_type](
            Node(
                trace,
                node.op_type,
                operands,
                self._attributes(node),
                self._opsets.get("", 0),
                given.dtype,
                result.dtype,
            )
        )
        return {node.output[0]: found.reshape(result.shape)}

    def _attributes(self, node: Any) -> dict[str, Any]:
        """With the defaults of its opset."""
        given = list(node.attribute)
        if node.op_type != "Erfc":
            schema = onnx.defs.get_schema(node.op_type, self._opsets[node.domain], node.domain)
            given[:0] = [entry.default_value for entry in schema.attributes.values() if entry.default_value.type]
        values = {attribute.name: onnx.helper.get_attribute_value(attribute) for attribute in given}
        return {name: value.decode() if isinstance(value, bytes) else value for name, value in values.items()}
