"""A Keras model's configuration and weights, as a stack of layers. Keras itself is not needed."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from surrogate_net.arrays import Array
from surrogate_net.core.activations import Activation
from surrogate_net.errors import InputError
from surrogate_net.formats.stack import Stack
from surrogate_net.network.network import Network

Config = dict[str, Any]
Shape = tuple[int, ...]  # of one example, with 0 for a size that the model leaves open
# The weights of a layer, given the (model, layer) pairs that lead to it from the outermost model.
Weights = Callable[[list[tuple[Config, Config]]], list[Array]]

_MODELS = ("Sequential", "Functional", "Model")
_IDLE = ("InputLayer", "Identity", "Flatten", "Dropout", "AlphaDropout", "GaussianDropout", "GaussianNoise")
_ACTING = ("Dense", "Activation", "LeakyReLU", "ELU", "ReLU", "Rescaling", "Normalization", "BatchNormalization")
_NAMED = {"linear": "identity", "swish": "silu", "leaky_relu": "leaky_relu(0.2)", "relu6": "clip(0, 6)"}
_NAMED |= {name: name for name in ("sigmoid", "tanh", "relu", "elu", "softplus", "silu", "gelu")}
# Any other setting belongs to a subclass or a newer Keras, and may change the result.
_SETTINGS = {
    *("name", "trainable", "dtype", "autocast", "dynamic", "batch_shape", "batch_input_shape", "input_shape", "shape"),
    *("units", "activation", "use_bias", "input_dim", "lora_rank", "lora_alpha", "data_format", "scale", "offset"),
    *("rate", "noise_shape", "seed", "stddev", "alpha", "negative_slope", "max_value", "threshold", "synchronized"),
    *("axis", "invert", "mean", "variance", "momentum", "epsilon", "center", "fused", "virtual_batch_size"),
    *("renorm", "renorm_clipping", "renorm_momentum", "sparse", "ragged", "optional"),
}
_FOR_TRAINING = ("_initializer", "_regularizer", "_constraint")
_EPSILON = 1e-7  # keras.backend.epsilon()
_WAY_OUT = "eddyfold reads one chain of Dense, activation, Dropout, Normalization, Rescaling and BatchNormalization"
_OWN_CODE = "its code is not in the file. Use Keras's own layers, or export the model to ONNX"


def layers_of(model: Config) -> list[Config]:
    return model["config"] if isinstance(model["config"], list) else model["config"]["layers"]


def convert(model: Config, weights: Weights) -> Network:
    if model["class_name"] not in _MODELS or _is_custom(model):
        raise InputError(f"a subclassed model ({model['class_name']}) keeps its forward pass in code; export to ONNX")
    steps = [(path[-1][1], weights(path)) for path in _chain(model, [])]
    kernels = [arrays[0] for layer, arrays in steps if layer["class_name"] == "Dense" and arrays]
    if not kernels:
        raise InputError("it holds no Dense weights; call the model once before you save it")
    stack = Stack(len(kernels[0]))
    shape = input_shape(model) or (stack.width,)
    for layer, arrays in steps:
        try:
            stack = _apply(stack, layer, arrays, shape)
        except InputError as error:
            raise InputError(f"the {layer['class_name']} layer {layer['config'].get('name')!r}: {error}") from None
        if layer["class_name"] == "Dense":
            shape = (*shape[:-1], stack.width)
        elif layer["class_name"] == "Flatten":
            shape = (math.prod(shape),)
    return stack.network()


def input_shape(model: Config) -> Shape:
    """Empty if the configuration does not give it."""
    first = layers_of(model)[0]
    given = first["config"].get("batch_shape") or first["config"].get("batch_input_shape")
    if not given and first["class_name"] in _MODELS:
        return input_shape(first)
    return tuple(size or 0 for size in (given or first.get("build_config", {}).get("input_shape") or ())[1:])


def _is_custom(entry: Config) -> bool:
    """Keras writes null for the module of what a script defines, and no module at all in an .h5 file."""
    package = str(entry.get("module", "keras")).partition(".")[0]
    return package not in ("keras", "tf_keras") or ">" in str(entry.get("registered_name"))


def _is_in_training(inbound: Any) -> bool:
    """Whether the model calls a layer with training=True."""
    if isinstance(inbound, dict):
        return inbound.get("training") is True or _is_in_training(list(inbound.values()))
    return isinstance(inbound, list) and any(map(_is_in_training, inbound))


def _sources(inbound: Any) -> Iterator[str]:
    """The names of the layers that feed one, in Keras 2's nested lists or Keras 3's dictionaries."""
    if isinstance(inbound, list) and len(inbound) >= 3 and isinstance(inbound[0], str):
        yield inbound[0]
    elif isinstance(inbound, list | dict):
        for part in inbound.values() if isinstance(inbound, dict) else inbound:
            yield from _sources(part)


def _chain(model: Config, path: list[tuple[Config, Config]]) -> Iterator[list[tuple[Config, Config]]]:
    previous: list[str] = []
    for layer in layers_of(model):
        name = layer["config"].get("name")
        if model["class_name"] != "Sequential":
            if list(_sources(layer["inbound_nodes"])) != previous:
                raise InputError(f"the layer {name!r} is part of a branch, a skip connection or a reuse: {_WAY_OUT}")
            previous = [name]
        here = [*path, (model, layer)]
        if layer["class_name"] != "Dense" and _is_in_training(layer.get("inbound_nodes")):
            raise InputError(f"the layer {name!r} is called with training=True; build the model without that")
        yield from _chain(layer, here) if layer["class_name"] in _MODELS and not _is_custom(layer) else [here]
    if previous and list(_sources(model["config"]["output_layers"])) != previous:
        raise InputError(f"the model has several output tensors: {_WAY_OUT}")


def _activate(stack: Stack, activation: str | Config) -> Stack:
    if isinstance(activation, dict) and isinstance(activation["config"], dict):
        return _apply(stack, activation, [], (stack.width,))
    name = activation["config"] if isinstance(activation, dict) else activation
    if isinstance(activation, dict) and _is_custom(activation):
        raise InputError(f"the activation {str(name)[:80]!r} is a function of your own, not Keras's; {_OWN_CODE}")
    if not isinstance(name, str) or name not in _NAMED:
        raise InputError(f"the activation {str(name)[:80]} is not supported. Known: {', '.join(_NAMED)}")
    return stack.activate(_NAMED[name])


def _numbers(value: Any) -> Array:
    return np.asarray(value["config"]["value"] if isinstance(value, dict) else value, np.float64)


def _expect(arrays: list[Array], count: int) -> list[Array]:
    if len(arrays) != count:
        raise InputError(f"it has {len(arrays)} arrays of weights where {count} were expected")
    return arrays


def _on_axes(values: Array, axis: Any, shape: Shape) -> Array:
    """A layer's values for each place along `axis`, shaped to broadcast over one example. Axis 0 is the batch's."""
    kept = [n % (len(shape) + 1) for n in np.ravel(() if axis is None else axis).astype(int)]
    if values.size == 1:
        return values
    if len(kept) == 1 and kept[0]:
        return values.reshape(-1, *[1] * (len(shape) - kept[0]))
    sizes = [size if n in kept else 1 for n, size in enumerate(shape, 1)]
    if values.size != math.prod(sizes):
        raise InputError(f"its {values.size} values do not fit the axes {axis} of an example shaped {shape}")
    return values.reshape(sizes)


def _in_rows(values: Array, shape: Shape, width: int) -> Array:
    """As they apply to a row of `width`, which is the whole example, or else lies along its last axis."""
    if math.prod(shape) == width and values.ndim <= len(shape):
        return np.broadcast_to(values, shape)
    if values.ndim and values.size != values.shape[-1]:
        raise InputError("it does not work along the last axis, and so treats the rows of an example differently")
    return values


def _flatten_channels_first(stack: Stack, shape: Shape) -> Stack:
    """Keras moves the channels last, and then flattens."""
    if shape[0] == 1 or math.prod(shape[1:]) == 1:
        return stack
    if math.prod(shape) != stack.width:
        raise InputError(f"with channels_first it mixes the rows of an example: {_WAY_OUT}")
    return stack.reorder(np.moveaxis(np.arange(stack.width).reshape(shape), 0, -1).ravel())


def _apply(stack: Stack, layer: Config, arrays: list[Array], shape: Shape) -> Stack:
    kind, config = layer["class_name"], layer["config"]
    if _is_custom(layer):
        raise InputError(f"it is a class of your own, not Keras's; {_OWN_CODE}")
    unknown = [key for key, value in config.items() if value is not None and key not in _SETTINGS]
    unknown = [key for key in unknown if not key.endswith(_FOR_TRAINING)]

    def in_rows(values: Array) -> Array:
        return _in_rows(_on_axes(values, config["axis"], shape) if "axis" in config else values, shape, stack.width)

    match kind:
        case known if unknown and known in (*_IDLE, *_ACTING):
            raise InputError(f"its setting {unknown[0]!r} is unknown, and may change the result; export to ONNX")
        case "Flatten" if config.get("data_format") == "channels_first":
            return _flatten_channels_first(stack, shape)
        case idle if idle in _IDLE:
            return stack
        case "Dense":
            kernel, *bias = _expect(arrays, 1 + config.get("use_bias", True))
            return _activate(stack.dense(kernel.T, *bias), config["activation"])
        case "Activation":
            return _activate(stack, config["activation"])
        case "LeakyReLU":
            return stack.activate(Activation("leaky_relu", (float(config.get("negative_slope", config.get("alpha"))),)))
        case "ELU":
            return stack.activate(Activation("elu", (float(config.get("alpha", 1.0)),)))
        case "ReLU" if not config.get("threshold"):
            slope, top = float(config.get("negative_slope") or 0), config.get("max_value")
            stack = stack.activate(Activation("leaky_relu", (slope,)) if slope else "relu")
            return stack if top is None else stack.activate(Activation.clip(-math.inf, float(top)))
        case "Rescaling":
            return stack.scale(*(in_rows(_numbers(config[key])) for key in ("scale", "offset")))
        case "Normalization":
            given = config.get("mean") is not None
            mean, variance = (
                (_numbers(config[key]) for key in ("mean", "variance")) if given else _expect(arrays, 3)[:2]
            )
            mean, deviation = in_rows(mean), np.maximum(np.sqrt(in_rows(variance).astype(np.float64)), _EPSILON)
            return stack.scale(deviation, mean) if config.get("invert") else stack.standardise(mean, deviation)
        case "BatchNormalization":
            scaled, centred = config.get("scale", True), config.get("center", True)
            *learned, mean, variance = map(in_rows, _expect(arrays, 2 + scaled + centred))
            gain, shift = learned[0] if scaled else 1.0, learned[-1] if centred else 0.0
            return stack.batch_norm(gain, shift, mean, variance, config["epsilon"])
    raise InputError(f"it is not supported: {_WAY_OUT}. Put the rest in the closure's formulas")
