"""ONNX models: reading the file, and checking what was made of it against onnx's reference evaluator."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.inliner
import onnx.version_converter
from google.protobuf.message import DecodeError
from onnx.external_data_helper import ExternalDataInfo, uses_external_data

from surrogate_net.arrays import Array
from surrogate_net.errors import InputError
from surrogate_net.files import note_input
from surrogate_net.formats.onnx_graph import GraphReader, evaluator, running
from surrogate_net.formats.onnx_operators import COMPUTING
from surrogate_net.formats.points import Reading, read_points, sizes
from surrogate_net.network.network import AnyNetwork

_LONG_BATCH = 1000
_SIZELESS = ("Identity", "Constant", "Concat", "Flatten", "Squeeze", "Unsqueeze", "Transpose")  # they name no row


def load(path: Path) -> AnyNetwork:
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
    return read(model).network


def _has_long_batch(model: Any, shapes: list[list[int | None]]) -> bool:
    """Whether it was exported with a whole data set as the example, and a few rows would show the same network."""
    rows = {shape[0] if len(shape) > 1 else None for shape in shapes}
    sizes_stored = {size for tensor in model.graph.initializer for size in tensor.dims}
    is_long = len(rows) == 1 and (next(iter(rows)) or 0) > _LONG_BATCH and not rows & sizes_stored
    return is_long and all(node.op_type in (*COMPUTING, *_SIZELESS) for node in model.graph.node)


def read(model: Any) -> Reading:
    """The model's network, checked, and how its tensors hold a point."""
    model = onnx.inliner.inline_local_functions(model) if model.functions else model
    stored = {tensor.name for tensor in model.graph.initializer}
    kinds = {value.name: value.type.tensor_type for value in model.graph.input if value.name not in stored}
    if not kinds or not model.graph.output:
        raise InputError("the model has no input, or no output")
    for name, kind in kinds.items():
        if kind.elem_type not in (onnx.TensorProto.FLOAT, onnx.TensorProto.DOUBLE):
            element = onnx.TensorProto.DataType.Name(kind.elem_type)
            raise InputError(f"its input {name!r} is {element}; export it in float32")
        if not kind.HasField("shape"):
            raise InputError(f"its input {name!r} has no shape; export it with a shape such as [1, inputs]")
    shapes = {name: [max(size.dim_value, 0) or None for size in kind.shape.dim] for name, kind in kinds.items()}
    if _has_long_batch(model, list(shapes.values())):
        shapes = {name: [None, *shape[1:]] for name, shape in shapes.items()}

    def feeds(tensors: list[Array]) -> dict[str, Array]:
        precisions = (onnx.helper.tensor_dtype_to_np_dtype(kind.elem_type) for kind in kinds.values())
        return {name: x.astype(precision) for name, x, precision in zip(kinds, tensors, precisions, strict=True)}

    # Before opset 14, the evaluator runs BatchNormalization as if it were training.
    old = any(opset.domain == "" and opset.version < 14 for opset in model.opset_import)
    if old and any(node.op_type == "BatchNormalization" for node in model.graph.node):
        with running("this model"):
            model = onnx.version_converter.convert_version(model, 15)
    reader = GraphReader(model, feeds([np.ones(sizes(shape)) for shape in shapes.values()]))
    reading = read_points(shapes, reader.forward, reader.first_width)
    with running("this model"):
        machine = evaluator(model)

    def run(tensors: list[Array]) -> list[Array]:
        with running("this model"):
            return machine.run(None, feeds(tensors))

    reading.checked(run, "onnx's reference evaluator")
    return reading
