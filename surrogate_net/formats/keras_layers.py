"""What each of Keras's layers and operations computes, on traced tensors. A new one is a row of a table."""

import math
import re
from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple, cast

import numpy as np

from surrogate_net.arrays import Array
from surrogate_net.core.activations import Activation
from surrogate_net.errors import InputError
from surrogate_net.formats.functions import FORMULAS
from surrogate_net.formats.tracing import Trace

Config = dict[str, Any]

_CONVOLUTIONS = ("Conv1D", "Conv2D", "Conv3D")
WEIGHTED = {"Dense", "PReLU", "Normalization", "BatchNormalization", "LayerNormalization", "RMSNormalization"}
WEIGHTED |= {*_CONVOLUTIONS}
_IDLE = {"InputLayer", "Identity", "Dropout", "AlphaDropout", "GaussianDropout", "GaussianNoise"}
_IDLE |= {"ActivityRegularization", "SpatialDropout1D", "SpatialDropout2D", "SpatialDropout3D"}
_ACTIVATIONS = {name: name for name in ("sigmoid", "tanh", "relu", "elu", "softplus", "silu", "gelu", "selu", "mish")}
_ACTIVATIONS |= {
    "linear": "identity",
    "swish": "silu",
    "leaky_relu": "leaky_relu(0.2)",
    "relu6": "clip(0, 6)",
    "softsign": "softsign",
    "exponential": "exp",
    "celu": "elu",
    "hard_tanh": "clip(-1, 1)",
    "hard_silu": "s*min(max(s/6 + 0.5, 0), 1)",
    "hard_swish": "s*min(max(s/6 + 0.5, 0), 1)",
    "log_sigmoid": "-softplus(-s)",
    "squareplus": "(s + sqrt(s*s + 4))/2",
    "tanh_shrink": "s - tanh(s)",
    "soft_shrink": "s - min(max(s, -0.5), 0.5)",
    "hard_shrink": "select(abs(s) > 0.5, s, 0)",
}
_HARD_SIGMOIDS = {"2": "min(max(0.2*s + 0.5, 0), 1)", "3": "min(max(s/6 + 0.5, 0), 1)"}  # by Keras's version
_BINARY = {"add": "a + b", "subtract": "a - b", "multiply": "a*b", "maximum": "max(a, b)", "minimum": "min(a, b)"}
_OPERATIONS = FORMULAS | _BINARY | {"negative": "-a", "square": "a*a", "absolute": "abs(a)", "rsqrt": "1/sqrt(a)"}
_OPERATIONS |= {"log1p": "log(1 + a)", "expm1": "exp(a) - 1", "log10": "log(a)/log(10)", "identity": "a"}
_OPERATIONS |= dict.fromkeys(("clip", "clip_by_value"), "min(max(a, b), c)")
_OPERANDS = ("x", "y", "x_min", "x_max", "clip_value_min", "clip_value_max")  # given by name, in order
_REDUCTIONS = {"sum": "add", "prod": "multiply", "max": "max", "amax": "max", "min": "min", "amin": "min"}
# Any other setting belongs to a subclass or a newer Keras, and may change the result.
_COMMON = {"name", "trainable", "dtype", "autocast", "dynamic", "batch_shape", "batch_input_shape", "input_shape"}
_SETTINGS = _COMMON | {
    *("units", "activation", "use_bias", "input_dim", "lora_rank", "lora_alpha", "data_format", "scale", "offset"),
    *("rate", "noise_shape", "seed", "stddev", "alpha", "negative_slope", "max_value", "threshold", "synchronized"),
    *("axis", "invert", "mean", "variance", "momentum", "epsilon", "center", "fused", "virtual_batch_size"),
    *("renorm", "renorm_clipping", "renorm_momentum", "sparse", "ragged", "optional", "shape", "l1", "l2", "theta"),
    *("filters", "kernel_size", "strides", "padding", "dilation_rate", "groups", "shared_axes", "rms_scaling"),
    *("target_shape", "dims", "n", "cropping", "axes", "normalize"),
}
_FOR_TRAINING = ("_initializer", "_regularizer", "_constraint")
_EPSILON = 1e-7  # keras.backend.epsilon()
_OWN_CODE = "its code is not in the file. Use Keras's own layers, or export the model to ONNX"
_UNSUPPORTED = "it is not supported. If it works on one point at a time, export the model to ONNX"


class Call(NamedTuple):
    trace: Trace
    layer: Config
    arrays: list[Array]
    arguments: list[Any]
    keywords: Config
    version: str

    @property
    def config(self) -> Config:
        return self.layer["config"]

    @property
    def x(self) -> Array:
        (x,) = self.arguments
        return x

    @property
    def axes(self) -> list[int]:
        axis = self.config.get("axis", -1)
        return sorted(int(n) % self.x.ndim for n in np.ravel(() if axis is None else _plain(axis)))

    def weights(self, count: int) -> list[Array]:
        if len(self.arrays) != count:
            raise InputError(f"it has {len(self.arrays)} arrays of weights where {count} were expected")
        return self.arrays

    def on_axes(self, values: Array) -> Array:
        """A layer's values for each place along its axes, shaped to broadcast over its input."""
        shape = [size if n in self.axes else 1 for n, size in enumerate(self.x.shape)]
        if values.size not in (1, math.prod(shape)):
            raise InputError(f"its {values.size} values do not fit the axes {self.axes} of its input")
        return values.reshape(shape if values.size > 1 else ())


def snake_case(name: str) -> str:
    return re.sub("([a-z])([A-Z])", r"\1_\2", re.sub("(.)([A-Z][a-z]+)", r"\1_\2", name)).lower()


def is_custom(entry: Config) -> bool:
    """Keras writes null for the module of what a script defines, and no module at all in an .h5 file."""
    package = str(entry.get("module", "keras")).partition(".")[0]
    return package not in ("keras", "tf_keras") or ">" in str(entry.get("registered_name"))


def _plain(value: Any) -> Any:
    """A setting, without the wrapper that Keras gives a tuple or an array."""
    while isinstance(value, dict):
        value = next(value[key] for key in ("config", "value", "items") if key in value)
    return value


def _numbers(value: Any) -> Array:
    return value if isinstance(value, np.ndarray) else np.asarray(_plain(value), np.float64)


def apply(call: Call) -> Array | list[Array]:
    kind, config = call.layer["class_name"], call.config
    if is_custom(call.layer) or kind == "Lambda":
        raise InputError(f"it is a {'function' if kind == 'Lambda' else 'class'} of your own, not Keras's; {_OWN_CODE}")
    options = {key: value for key, value in (config | call.keywords).items() if value is not None}
    options = {key: value for key, value in options.items() if key not in _COMMON or key == "dtype"}
    if kind in ("TFOpLambda", "SlicingOpLambda"):
        return _operation(call, options.pop("function").rpartition(".")[2], options)
    if "trainable" not in config and any(isinstance(node, dict) for node in call.layer.get("inbound_nodes", ())):
        return _operation(call, snake_case(kind), options)  # of Keras 3, where it may have the name of a layer
    if kind not in _LAYERS:
        raise InputError(_UNSUPPORTED)
    _require_known([key for key in options if not key.endswith(_FOR_TRAINING)], _SETTINGS)
    return _LAYERS[kind](call)


def _require_known(settings: Any, known: Any) -> None:
    if unknown := [key for key in settings if key not in known]:
        raise InputError(f"its setting {unknown[0]!r} is unknown, and may change the result; export to ONNX")


def _operation(call: Call, name: str, options: Config) -> Array | list[Array]:
    """A function of TensorFlow or of keras.ops, or an operator such as +, that was called on the model's tensors."""
    trace, x, name = call.trace, call.arguments[0], name.removeprefix("reduce_")
    operands = [*call.arguments, *(options.pop(key) for key in _OPERANDS if key in options)]
    operands += [options.pop("b")] if name == "matmul" and "b" in options else []
    axis = _plain(options.pop("axis", None))
    if name == "cast" and not re.search("float(32|64)", str(options.get("dtype"))):
        raise InputError("it rounds to less than float32")
    options.pop("dtype", None)
    if name in ("get_item", "getitem"):
        index = options.pop("slice_spec") if "slice_spec" in options else operands[1]
        if any(isinstance(part, np.ndarray) for part in (index if isinstance(index, list) else [index])):
            raise InputError("it takes its indices from the data, which is not supported")
        result = x[tuple(index) if isinstance(index, list) else index]
    elif name in ("concat", "concatenate", "stack"):
        result = (np.stack if name == "stack" else np.concatenate)([trace.tensor(_numbers(t)) for t in x], axis or 0)
    elif name in (*_REDUCTIONS, "mean"):
        axes = range(x.ndim) if axis is None else np.ravel(axis).tolist()
        result = trace.mean(x, axes) if name == "mean" else trace.reduce(_REDUCTIONS[name], x, axes)
        result = result if options.pop("keepdims", False) else result.squeeze(tuple(axes))
    elif name in ("expand_dims", "squeeze"):
        result = getattr(np, name)(x, axis and tuple(np.ravel(axis)))
    elif name == "reshape":
        result = x.reshape(_plain(options.pop("shape" if "shape" in options else "newshape")))
    elif name == "transpose":
        result = x.transpose(_plain(options.pop("axes" if "axes" in options else "perm", None)))
    elif name == "einsum" and "subscripts" in options:
        result = trace.einsum(options.pop("subscripts"), *map(_numbers, operands))
    elif name == "norm" and axis is not None:  # any `ord` is left as an unknown setting
        squares = trace.reduce("add", trace.formula("a*a", a=x), axes := np.ravel(axis).tolist())
        result = trace.formula("sqrt(a)", a=squares if options.pop("keepdims", False) else squares.squeeze(tuple(axes)))
    elif name == "split":
        parts = _plain(options.pop("indices_or_sections", None))
        sizes = _plain(options.pop("num_or_size_splits", parts))  # TensorFlow gives sizes, and Keras the cuts
        if parts is None and isinstance(sizes, list):
            sizes = np.cumsum([size if size >= 0 else x.shape[axis or 0] - sum(sizes) - 1 for size in sizes])[:-1]
        result = np.split(x, sizes, axis or 0)
    elif name in ("softmax", "log_softmax"):
        result = trace.softmax(x, np.ravel(-1 if axis is None else axis).tolist(), name != "softmax")
    elif name in ("divide", "truediv", "true_divide", "pow", "power", "matmul"):
        method = {"pow": trace.power, "power": trace.power, "matmul": trace.matmul}.get(name, trace.divide)
        result = method(*map(_numbers, operands))
    elif name in _OPERATIONS or name == "cast":
        result = trace.formula(_OPERATIONS.get(name, "a"), **dict(zip("abc", map(_numbers, operands), strict=False)))
    elif name == "gelu":
        result = trace.activate(x, "gelu_tanh" if options.pop("approximate", False) else "gelu")
    elif name in ("leaky_relu", "elu") and (keys := options.keys() & {"negative_slope", "alpha"}):
        result = trace.activate(x, Activation(name, (float(options.pop(keys.pop())),)))
    elif name in _ACTIVATIONS:
        result = trace.activate(x, _ACTIVATIONS[name])
    else:
        raise InputError(_UNSUPPORTED)
    _require_known(options, ())
    return result


def _activate(call: Call, x: Array) -> Array:
    activation = call.config["activation"]
    if isinstance(activation, dict) and isinstance(activation["config"], dict):
        return cast(Array, apply(call._replace(layer=activation, arrays=[], arguments=[x], keywords={})))
    name = activation["config"] if isinstance(activation, dict) else activation
    module = str(activation.get("module")) if isinstance(activation, dict) else ""
    if module.startswith(("tensorflow.", "keras.src.ops.", "keras.ops")) and name in ("sin", "cos", "exp", "tanh"):
        return call.trace.formula(FORMULAS[name], a=x)
    if isinstance(activation, dict) and is_custom(activation):
        raise InputError(f"the activation {str(name)[:80]!r} is a function of your own, not Keras's; {_OWN_CODE}")
    if name in ("softmax", "log_softmax"):
        return call.trace.softmax(x, [-1], name != "softmax")
    if name == "hard_sigmoid" and call.version[:1] in _HARD_SIGMOIDS:
        return call.trace.activate(x, _HARD_SIGMOIDS[call.version[:1]])
    if not isinstance(name, str) or name not in _ACTIVATIONS:
        known = ", ".join([*_ACTIVATIONS, "hard_sigmoid", "softmax", "log_softmax"])
        raise InputError(f"the activation {str(name)[:80]} is not supported. Known: {known}")
    return call.trace.activate(x, _ACTIVATIONS[name])


def _dense(call: Call) -> Array:
    kernel, *bias = call.weights(1 + call.config.get("use_bias", True))
    return _activate(call, call.trace.dense(call.x, kernel[None], bias[0] if bias else 0.0))


def _convolution(call: Call) -> Array:
    kernel, *bias = call.weights(1 + call.config.get("use_bias", True))
    if {*kernel.shape[:-2], *_plain(call.config["strides"])} != {1}:
        raise InputError("it reads neighbouring points; only a 1×1 convolution without stride is supported")
    axis = 1 if call.config.get("data_format") == "channels_first" else -1
    return _activate(call, call.trace.convolve(call.x, axis, kernel.reshape(kernel.shape[-2:]), *bias))


def _relu(call: Call) -> Array:
    slope, threshold = (float(_plain(call.config.get(key)) or 0) for key in ("negative_slope", "threshold"))
    top = math.inf if (limit := _plain(call.config.get("max_value"))) is None else float(limit)
    if not threshold:
        x = call.trace.activate(call.x, Activation("leaky_relu", (slope,)) if slope else "relu")
        return call.trace.activate(x, Activation.clip(-math.inf, top))
    above = "x" if limit is None else "min(max(x, 0), top)"
    formula = f"select(x > threshold, {above}, slope*(x - threshold))"
    return call.trace.formula(formula, x=call.x, threshold=threshold, slope=slope, top=top)


def _with_parameter(name: str, *keys: str) -> Callable[[Call], Array]:
    def layer(call: Call) -> Array:
        value = next((_plain(call.config[key]) for key in keys if key in call.config), 1.0)
        activation = Activation(name, (float(value),))
        if value == 0:  # as a layer it keeps its name, and so the network's hash, where a formula would be named relu
            return call.trace.dense(call.x, np.eye(call.x.shape[-1])[None], activation=activation)
        return call.trace.activate(call.x, activation)

    return layer


def _normalisation(call: Call) -> Array:
    given = call.config.get("mean") is not None
    moments = [_numbers(call.config[key]) for key in ("mean", "variance")] if given else call.weights(3)[:2]
    mean, variance = map(call.on_axes, moments)
    deviation = np.maximum(np.sqrt(variance), _EPSILON)
    if call.config.get("invert"):
        return call.trace.scale(call.x, deviation, mean)
    return call.trace.standardise(call.x, mean, deviation)


def _learned(call: Call, others: int = 0) -> list[Any]:
    """The gain, the shift, and the other weights."""
    scaled, centred = call.config.get("scale", True), call.config.get("center", True)
    arrays = list(map(call.on_axes, call.weights(others + scaled + centred)))
    return [arrays[0] if scaled else 1.0, arrays[scaled] if centred else 0.0, *arrays[scaled + centred :]]


def _batch_normalisation(call: Call) -> Array:
    gain, shift, mean, variance = _learned(call, 2)
    return call.trace.scale(
        call.trace.standardise(call.x, mean, np.sqrt(variance + call.config["epsilon"])), gain, shift
    )


def _layer_normalisation(call: Call) -> Array:
    if call.config.get("rms_scaling"):
        raise InputError("what rms_scaling does depends on Keras's version; use RMSNormalization, or export to ONNX")
    return call.trace.scale(call.trace.normalise(call.x, call.axes, call.config["epsilon"]), *_learned(call))


def _rms_normalisation(call: Call) -> Array:
    x = call.trace.normalise(call.x, call.axes, call.config["epsilon"], centre=False)
    return call.trace.scale(x, call.on_axes(call.weights(1)[0]))


def _unit_normalisation(call: Call) -> Array:
    squares = call.trace.reduce("add", call.trace.formula("x*x", x=call.x), call.axes)
    least = 1e-12 if call.version.startswith("2") else 1e-24
    return call.trace.divide(call.x, call.trace.formula("sqrt(max(x, least))", x=squares, least=least))


def _merge(call: Call) -> Array:
    kind, tensors = call.layer["class_name"], [_numbers(x) for x in call.x]
    rank = max(x.ndim for x in tensors)
    # Keras gives a tensor of lower rank its new axes after the batch's.
    tensors = [np.expand_dims(x, tuple(range(1, 1 + rank - x.ndim))) if x.ndim else x for x in tensors]
    result = reduce(lambda a, b: call.trace.formula(_BINARY.get(kind.lower(), "a + b"), a=a, b=b), tensors)
    return call.trace.scale(result, 1 / len(tensors)) if kind == "Average" else result


def _dot(call: Call) -> Array:
    if call.config.get("normalize"):
        raise InputError("it is not supported with normalize=True")
    pairs = zip(call.x, np.broadcast_to(_plain(call.config["axes"]), 2), strict=True)
    a, b = (np.moveaxis(x, axis, -1) for x, axis in pairs)
    product = call.trace.einsum("nik,njk->nij", *(x.reshape(len(x), -1, x.shape[-1]) for x in (a, b)))
    return product.reshape(len(a), *((*a.shape[1:-1], *b.shape[1:-1]) or (1,)))


def _flatten(call: Call) -> Array:
    moves_channels = call.config.get("data_format") == "channels_first" and call.x.ndim > 1
    return (np.moveaxis(call.x, 1, -1) if moves_channels else call.x).reshape(len(call.x), -1)


def _cropping(call: Call) -> Array:
    first, last = _plain(call.config["cropping"])
    return call.x[:, first : call.x.shape[1] - last]


_LAYERS: dict[str, Callable[[Call], Array]] = {
    **dict.fromkeys(_IDLE, lambda call: call.x),
    **dict.fromkeys(_CONVOLUTIONS, _convolution),
    **dict.fromkeys(("Add", "Subtract", "Multiply", "Average", "Maximum", "Minimum"), _merge),
    "Dense": _dense,
    "Activation": lambda call: _activate(call, call.x),
    "ReLU": _relu,
    "LeakyReLU": _with_parameter("leaky_relu", "negative_slope", "alpha"),
    "ELU": _with_parameter("elu", "alpha"),
    "PReLU": lambda call: call.trace.formula("max(x, 0) + a*min(x, 0)", x=call.x, a=call.weights(1)[0]),
    "ThresholdedReLU": lambda call: call.trace.formula("select(x > a, x, 0)", x=call.x, a=_plain(call.config["theta"])),
    "Softmax": lambda call: call.trace.softmax(call.x, call.axes),
    "Rescaling": lambda call: call.trace.scale(call.x, *(_numbers(call.config[key]) for key in ("scale", "offset"))),
    "Normalization": _normalisation,
    "BatchNormalization": _batch_normalisation,
    "LayerNormalization": _layer_normalisation,
    "RMSNormalization": _rms_normalisation,
    "UnitNormalization": _unit_normalisation,
    "Concatenate": lambda call: np.concatenate([call.trace.tensor(_numbers(x)) for x in call.x], call.config["axis"]),
    "Dot": _dot,
    "Flatten": _flatten,
    "Reshape": lambda call: call.x.reshape(len(call.x), *_plain(call.config["target_shape"])),
    "Permute": lambda call: call.x.transpose(0, *_plain(call.config["dims"])),
    "RepeatVector": lambda call: np.repeat(call.x[:, None], call.config["n"], axis=1),
    "Cropping1D": _cropping,
}
