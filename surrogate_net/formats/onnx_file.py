"""ONNX models: reading the file, and checking what was made of it against onnx's reference evaluator."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.inliner
import onnx.version_converter
from google.protobuf.message import DecodeError
from onnx.external_data_helper import ExternalDataInfo, uses_external_data

from surrogate_net.arrays import Array
from surrogate_net.core.model import MAX_WEIGHTS
from surrogate_net.errors import InputError
from surrogate_net.files import note_input
from surrogate_net.formats.checking import check_import
from surrogate_net.formats.onnx_graph import GraphReader, check_operators, evaluator
from surrogate_net.network.network import Network

_FREE_SIZE = 3  # stands for a dimension that the model leaves open


def load(path: Path) -> Network:
    try:
        model = onnx.load(path, format="protobuf", load_external_data=False)
    except DecodeError:
        raise InputError("not a whole ONNX file") from None
    for tensor in filter(uses_external_data, model.graph.initializer):
        sidecar = path.parent / ExternalDataInfo(tensor).location
        if not sidecar.resolve().is_relative_to(path.parent.resolve()):
            raise InputError(f"its weights are said to be in {sidecar}, outside the model's folder")
        if not sidecar.is_file():
            raise InputError(f"its weights are in {sidecar.name}, which is missing; copy that file beside the model")
        note_input(sidecar)
    try:
        onnx.load_external_data_for_model(model, str(path.parent))
    except (onnx.checker.ValidationError, ValueError) as error:
        raise InputError(f"cannot read the weights beside it: {error}") from None
    return convert(model)


def convert(model: Any) -> Network:
    model = onnx.inliner.inline_local_functions(model) if model.functions else model
    graph, stored = model.graph, {tensor.name for tensor in model.graph.initializer}
    inputs = [value for value in graph.input if value.name not in stored]
    if len(inputs) != 1 or len(graph.output) != 1:
        raise InputError(
            f"the model takes {len(inputs)} tensors and gives {len(graph.output)}; "
            "export it with all its inputs in one tensor, and all its outputs in another"
        )
    check_operators(graph)
    source, kind = inputs[0].name, inputs[0].type.tensor_type
    shape = [dimension.dim_value if dimension.dim_value > 0 else _FREE_SIZE for dimension in kind.shape.dim]
    if kind.elem_type not in (onnx.TensorProto.FLOAT, onnx.TensorProto.DOUBLE):
        raise InputError(f"its input is {onnx.TensorProto.DataType.Name(kind.elem_type)}; export it in float32")
    if not shape or math.prod(shape) > 10 * MAX_WEIGHTS:
        raise InputError(f"its input is shaped {shape}; export it with a shape such as [1, inputs]")
    precision, size = onnx.helper.tensor_dtype_to_np_dtype(kind.elem_type), math.prod(shape)

    def run(x: Array, **options: Any) -> Any:
        try:
            with np.errstate(all="ignore"):
                return machine.run(None, {source: np.resize(x, shape).astype(precision)}, **options)
        except Exception as error:  # the evaluator raises whatever NumPy does
            raise InputError(f"onnx cannot run this model on an input shaped {shape}: {error}") from None

    try:
        # Before opset 14, the evaluator runs BatchNormalization as if it were training.
        old = any(opset.domain == "" and opset.version < 14 for opset in model.opset_import)
        if old and any(node.op_type == "BatchNormalization" for node in graph.node):
            model = onnx.version_converter.convert_version(model, 15)
        machine = evaluator(model)
    except Exception as error:
        raise InputError(f"onnx cannot run this model: {error}") from None
    network = GraphReader(model, source, run(np.ones(1), intermediate=True)).follow(graph.output[0].name).network()

    def reference(x: Array) -> Array:
        batches = [run(x.ravel()[start : start + size])[0].ravel() for start in range(0, x.size, size)]
        return np.concatenate(batches).reshape(-1, network.outputs)[: len(x)]

    return check_import(network, reference, "onnx's reference evaluator")
