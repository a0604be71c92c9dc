"""A Keras model's configuration, followed from its inputs to its outputs. Keras itself is not needed."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from surrogate_net.arrays import Array
from surrogate_net.errors import InputError
from surrogate_net.formats.keras_layers import WEIGHTED, Call, Config, apply, is_custom
from surrogate_net.formats.points import Reading, Shape, read_points
from surrogate_net.formats.tracing import Trace

Route = list[tuple[Config, Config]]  # the (model, layer) pairs that lead to a layer from the outermost model
_MODELS = ("Sequential", "Functional", "Model")


def layers_of(model: Config) -> list[Config]:
    return model["config"] if isinstance(model["config"], list) else model["config"]["layers"]


def flattened(nested: Any) -> list[Any]:
    """The tensors, or the references to them, in Keras's order. It sorts a dictionary by its keys."""
    if isinstance(nested, dict):
        nested = [nested[key] for key in sorted(nested)]
    if isinstance(nested, list | tuple) and not _is_reference(nested):
        return [leaf for part in nested for leaf in flattened(part)]
    return [nested]


def _is_reference(value: Any) -> bool:
    """Whether it is [layer, call, output], with any keywords after that."""
    return (
        isinstance(value, list | tuple) and len(value) > 2 and isinstance(value[0], str) and isinstance(value[1], int)
    )


def _is_model(layer: Config) -> bool:
    return layer["class_name"] in _MODELS and not is_custom(layer)


def _name(layer: Config) -> str:
    return layer.get("name") or layer["config"].get("name")


def _routes(model: Config, route: Route) -> Iterator[Route]:
    for layer in layers_of(model):
        yield from _routes(layer, [*route, (model, layer)]) if _is_model(layer) else [[*route, (model, layer)]]


def _input_shapes(model: Config) -> dict[str, Shape]:
    """A shape is empty if the configuration does not give it."""
    layers = {_name(layer): layer for layer in layers_of(model)}
    is_sequential = model["class_name"] == "Sequential"
    names = list(layers)[:1] if is_sequential else [name for name, *_ in flattened(model["config"]["input_layers"])]
    shapes: dict[str, Shape] = {}
    for name in names:
        layer = layers[name]
        given = layer["config"].get("batch_shape") or layer["config"].get("batch_input_shape")
        if not given and _is_model(layer):
            return _input_shapes(layer)
        if layer["class_name"] == "InputLayer" and "float" not in str(layer["config"].get("dtype") or "float"):
            raise InputError(f"its input {name!r} is {layer['config']['dtype']}, and must be real numbers")
        given = _decoded(given or layer.get("build_config", {}).get("input_shape"), list)
        shapes[name] = [None, *given[1:]] if given else []
    return shapes


def read(model: Config, weights: Callable[[Route], list[Array]], version: str) -> Reading:
    """`version` is that of the Keras that saved it, or empty."""
    if not _is_model(model):
        raise InputError(f"a subclassed model ({model['class_name']}) keeps its forward pass in code; export to ONNX")
    routes = [route for route in _routes(model, []) if route[-1][1]["class_name"] in WEIGHTED]
    arrays = {id(route[-1][1]): weights(route) for route in routes}
    kernels = [arrays[id(layer)] for *_, (_, layer) in routes if layer["class_name"] == "Dense"]
    if kernels and not any(kernels):
        raise InputError("it holds no Dense weights; call the model once before you save it")
    width, shapes = next((len(found[0]) for found in kernels if found), None), _input_shapes(model)
    for name, shape in shapes.items():
        if len(shape) != 1 and not (shape and shape[-1]):
            if not width or len(shapes) > 1:
                raise InputError(f"the width of its input {name!r} is not given; start the model with keras.Input")
            shapes[name] = [*(shape[:-1] or [None]), width]

    def forward(trace: Trace, inputs: list[Array]) -> dict[str, Array]:
        outputs = _Evaluation(trace, arrays, version).model(model, inputs)
        ends = {} if model["class_name"] == "Sequential" else model["config"]["output_layers"]
        names = sorted(ends) if isinstance(ends, dict) else [name for name, *_ in flattened(ends)]
        if len(set(names)) != len(outputs):
            names = [f"output {n}" for n in range(len(outputs))]
        return dict(zip(names, outputs, strict=True))

    return read_points(shapes, forward, width)


def _decoded(value: Any, tensor: Callable[[Any], Any]) -> Any:
    """An argument as Keras 2 or 3 writes it. `tensor` gives what a reference stands for."""
    if isinstance(value, list):
        return tensor(value) if _is_reference(value) else [_decoded(part, tensor) for part in value]
    if not isinstance(value, dict):
        return value
    config: Any = value.get("config", value.get("items"))
    match value.get("class_name"):
        case "__keras_tensor__":
            return tensor(config["keras_history"])
        case "__numpy__" | "__tensor__":
            return config["value"]
        case "__tuple__" | "__slice__":
            return _decoded(config, tensor)
        case "__ellipsis__":
            return ...
    if value.keys() == {"start", "stop", "step"}:
        return slice(value["start"], value["stop"], value["step"])
    return {key: _decoded(part, tensor) for key, part in value.items()}


def _references(value: Any) -> Iterator[Any]:
    if _is_reference(value) and value[0] != "_CONSTANT_VALUE":
        yield value
    if isinstance(value, list | dict):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _references(part)


class _Evaluation:
    def __init__(self, trace: Trace, weights: dict[int, list[Array]], version: str) -> None:
        self._trace, self._weights, self._version = trace, weights, version

    def model(self, model: Config, inputs: list[Array]) -> list[Array]:
        if model["class_name"] != "Sequential":
            return self._functional(model["config"], inputs)
        for layer in layers_of(model):
            inputs = self._layer(layer, inputs if len(inputs) == 1 else [inputs], {})
        return inputs

    def _layer(self, layer: Config, arguments: list[Any], keywords: Config) -> list[Array]:
        kind = layer["class_name"]
        if keywords.pop("training", None) is True and kind != "Dense":
            raise InputError(f"the layer {_name(layer)!r} is called with training=True; build the model without that")
        if _is_model(layer):
            return self.model(layer, flattened(arguments))
        arrays = [np.asarray(values, np.float64) for values in self._weights.get(id(layer), [])]
        try:
            return flattened(apply(Call(self._trace, layer, arrays, arguments, keywords, self._version)))
        except InputError as error:
            raise type(error)(f"the {kind} layer {_name(layer)!r}: {error}") from None

    def _functional(self, config: Config, inputs: list[Array]) -> list[Array]:
        layers = {_name(layer): layer for layer in config["layers"]}
        starts, ends = flattened(config["input_layers"]), flattened(config["output_layers"])
        results = {(name, 0): [x] for (name, *_), x in zip(starts, inputs, strict=True)}
        calls = {(name, n): call for name, layer in layers.items() for n, call in enumerate(layer["inbound_nodes"])}
        is_keras_2 = any(isinstance(call, list) for call in calls.values())
        # A nested model's first call is its own definition. Keras 2 may count that, and Keras 3 does for the outputs.
        last = {name: n for name, n, *_ in sorted(_references([*calls.values(), ends]), key=lambda found: found[1])}

        def key(reference: Any, is_output: bool = False) -> tuple[str, int]:
            name, number = reference[:2]
            if (count := len(layers[name]["inbound_nodes"])) < 2:
                return name, 0
            if is_keras_2:
                return name, number - (last[name] + 1 - count)
            return name, number - (is_output and layers[name]["class_name"] == "Functional")

        def tensor(reference: Any) -> Any:
            return reference[2] if reference[0] == "_CONSTANT_VALUE" else results[key(reference)][reference[2]]

        while calls:  # a shared layer is listed once, so the calls may be out of order
            waiting = len(calls)
            for (name, number), call in list(calls.items()):
                if all(key(reference) in results for reference in _references(call)):
                    results[name, number] = self._layer(layers[name], *_arguments(calls.pop((name, number)), tensor))
            if len(calls) == waiting:
                raise InputError(f"the layer {next(iter(calls))[0]!r} reads a tensor that the model does not make")
        return [results[key(reference, is_output=True)][reference[2]] for reference in ends]


def _arguments(call: Any, tensor: Callable[[Any], Any]) -> tuple[list[Any], Config]:
    if isinstance(call, dict) and "args" in call:
        return _decoded(call["args"], tensor), _decoded(call["kwargs"], tensor)
    # Keras 2 writes the first argument, with the keywords after each of its tensors.
    references = flattened(call)
    first = [tensor(reference) for reference in references]
    return first if len(first) == 1 else [first], _decoded(references[0][3], tensor) if references[0][3:] else {}
