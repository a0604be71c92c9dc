"""A Keras model's configuration and weights, as a stack of layers. Keras itself is not needed."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from surrogate_net.arrays import Array
from surrogate_net.errors import InputError
from surrogate_net.formats.stack import Stack
from surrogate_net.network.activations import Activation
from surrogate_net.network.network import Network

Config = dict[str, Any]
# The weights of a layer, given the (model, layer) pairs that lead to it from the outermost model.
Weights = Callable[[list[tuple[Config, Config]]], list[Array]]

_MODELS = ("Sequential", "Functional", "Model")
_IDLE = ("InputLayer", "Identity", "Flatten", "Dropout", "AlphaDropout", "GaussianDropout", "GaussianNoise")
_NAMED = {"linear": "identity", "swish": "silu", "leaky_relu": "leaky_relu(0.2)", "relu6": "clip(0, 6)"}
_NAMED |= {name: name for name in ("sigmoid", "tanh", "relu", "elu", "softplus", "silu", "gelu")}
_EPSILON = 1e-7  # keras.backend.epsilon()
_WAY_OUT = "eddyfold reads one chain of Dense, activation, Dropout, Normalization, Rescaling and BatchNormalization"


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
    for layer, arrays in steps:
        try:
            stack = _apply(stack, layer, arrays)
        except InputError as error:
            raise InputError(f"the {layer['class_name']} layer {layer['config'].get('name')!r}: {error}") from None
    return stack.network()


def _is_custom(layer: Config) -> bool:
    return not str(layer.get("module") or "keras").startswith(("keras", "tf_keras"))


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
        yield from _chain(layer, here) if layer["class_name"] in _MODELS else [here]
    if previous and list(_sources(model["config"]["output_layers"])) != previous:
        raise InputError(f"the model has several output tensors: {_WAY_OUT}")


def _activate(stack: Stack, activation: str | Config) -> Stack:
    if isinstance(activation, dict) and isinstance(activation["config"], dict):
        return _apply(stack, activation, [])
    name = activation["config"] if isinstance(activation, dict) and not _is_custom(activation) else activation
    if not isinstance(name, str) or name not in _NAMED:
        raise InputError(f"the activation {str(name)[:80]} is not supported. Known: {', '.join(_NAMED)}")
    return stack.activate(_NAMED[name])


def _numbers(value: Any) -> Array:
    return np.asarray(value["config"]["value"] if isinstance(value, dict) else value, np.float64)


def _expect(arrays: list[Array], count: int) -> list[Array]:
    if len(arrays) != count:
        raise InputError(f"it has {len(arrays)} arrays of weights where {count} were expected")
    return arrays


def _apply(stack: Stack, layer: Config, arrays: list[Array]) -> Stack:
    kind, config = layer["class_name"], layer["config"]
    if np.any(~np.isin(np.ravel(config.get("axis") or -1), (-1, 1, 2))):
        raise InputError("it does not work along the last axis")
    match None if _is_custom(layer) else kind:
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
            return stack.scale(_numbers(config["scale"]), _numbers(config["offset"]))
        case "Normalization":
            given = config.get("mean") is not None
            mean, variance = (
                (_numbers(config[key]) for key in ("mean", "variance")) if given else _expect(arrays, 3)[:2]
            )
            deviation = np.maximum(np.sqrt(variance.astype(np.float64)), _EPSILON)
            return stack.scale(deviation, mean) if config.get("invert") else stack.standardise(mean, deviation)
        case "BatchNormalization":
            scaled, centred = config.get("scale", True), config.get("center", True)
            *learned, mean, variance = _expect(arrays, 2 + scaled + centred)
            gain, shift = learned[0] if scaled else 1.0, learned[-1] if centred else 0.0
            return stack.batch_norm(gain, shift, mean, variance, config["epsilon"])
    raise InputError(f"it is not supported: {_WAY_OUT}. Put the rest in the closure's formulas")
