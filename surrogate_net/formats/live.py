"""Models that are in memory: PyTorch modules, scikit-learn estimators and Keras models."""

from __future__ import annotations

import copy
import math
import sys
import tempfile
import warnings
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from surrogate_net.arrays import Array
from surrogate_net.core.activations import Activation
from surrogate_net.errors import InputError
from surrogate_net.formats.checking import check_import
from surrogate_net.formats.stack import Stack
from surrogate_net.network.network import AnyNetwork


def convert(model: Any) -> AnyNetwork:
    """A framework is never imported here: whoever holds one of its objects has done that."""
    frameworks = {kind.__module__.partition(".")[0] for kind in type(model).__mro__}
    if frameworks & {"keras", "tf_keras"}:
        return _from_keras(model)
    if "torch" in frameworks and hasattr(model, "modules"):
        return _from_torch(model)
    if "sklearn" in frameworks:
        return _from_sklearn(model)
    raise InputError(f"cannot load a {type(model).__name__}: give a file, or a PyTorch, Keras or scikit-learn model")


def _from_keras(model: Any) -> AnyNetwork:
    """Through its file, which can pass a function or class of the user's for Keras's own of the same name."""
    from surrogate_net.formats.keras_file import load_keras
    from surrogate_net.formats.keras_layers import input_shape

    with tempfile.TemporaryDirectory() as folder:
        try:
            model.save(path := Path(folder, "model.keras"))
        except Exception as error:
            raise InputError(f"Keras cannot save this model: {error}") from error
        network = load_keras(path)
    config = {"config": model.get_config()}
    *leading, last = input_shape(config) or (network.inputs,)
    shape = [size or 1 for size in leading] + [last or network.inputs]

    def predict(x: Array) -> Array:
        examples = np.resize(x, (math.ceil(x.size / math.prod(shape)), *shape))
        return np.asarray(model.predict(examples, verbose=0), np.float64).ravel()[: len(x) * network.outputs]

    rounding = 2.0**-8 if "bfloat16" in _precisions(model) else 2.0**-11 if "float16" in _precisions(model) else 0.0
    return check_import(network, predict, "its own predict", rounding)


def _precisions(layer: Any) -> set[str]:
    """Those that a Keras layer, and the layers within it, compute in."""
    return {str(layer.compute_dtype)}.union(*map(_precisions, getattr(layer, "layers", ())))


def _from_torch(original: Any) -> AnyNetwork:
    """Through torch's own ONNX exporter, which follows any `forward`. The user's module is left as it was."""
    from surrogate_net.formats import onnx_file

    # weight_norm and pruning keep a weight that is computed from others, which deepcopy refuses.
    torch, held = sys.modules["torch"], [value for part in original.modules() for value in vars(part).values()]
    computed = {id(value): value.detach().clone() for value in held if torch.is_tensor(value) and not value.is_leaf}
    module = copy.deepcopy(original, computed).cpu().eval()
    layers = [layer for layer in module.modules() if isinstance(layer, torch.nn.Linear)]
    if not layers:
        raise InputError("the module has no Linear layer to take its number of inputs from; export it to ONNX")
    precision = torch.float64 if layers[0].weight.dtype == torch.float64 else torch.float32
    module = module.to(precision)

    def run(x: Array) -> Any:
        with torch.no_grad():
            return module(torch.as_tensor(x, dtype=precision))

    for width in dict.fromkeys(layer.in_features for layer in layers):  # they need not be listed in order of use
        try:
            run(np.ones((2, width)))
            break
        except RuntimeError:
            continue
    else:
        raise InputError("the module takes no table of rows as wide as one of its layers; export it to ONNX")
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        warnings.simplefilter("error", torch.jit.TracerWarning)  # the trace would hold one branch of an `if`
        path, example = Path(folder, "model.onnx"), torch.ones(2, width, dtype=precision)
        try:
            torch.onnx.export(module, (example,), path, dynamo=find_spec("onnxscript") is not None, verbose=False)
        except Exception as error:
            raise InputError(f"torch cannot export this module as a fixed graph: {error}") from error
        return check_import(onnx_file.load(path), lambda x: run(x).numpy(), "the module itself")


def _from_sklearn(model: Any) -> AnyNetwork:
    if not hasattr(model, "n_features_in_") and not hasattr(model, "steps"):
        raise InputError(f"the {type(model).__name__} has not been fitted")
    steps = _steps(model)
    fitted = [step for step, _ in steps if type(step).__name__ == "MLPRegressor" and hasattr(step, "coefs_")]
    if not fitted:
        raise InputError(f"the {type(model).__name__} holds no fitted MLPRegressor")
    stack = Stack(fitted[0].n_features_in_)
    for step, inverse in steps:
        stack = _apply(stack, step, inverse)
    with warnings.catch_warnings(action="ignore"):  # that the check's columns have no names
        network = check_import(stack.network(), lambda x: model.predict(x.astype(np.float64)), "its own predict")
    return network.with_names(list(getattr(model, "feature_names_in_", ())))


def _steps(model: Any, inverse: bool = False) -> list[tuple[Any, bool]]:
    """The plain estimators in the order that they act, and whether each is undone."""
    if model is None or model == "passthrough":
        return []
    if hasattr(model, "best_estimator_"):
        return _steps(model.best_estimator_, inverse)
    if type(model).__name__ == "Pipeline":
        return [step for _, part in model.steps[:: -1 if inverse else 1] for step in _steps(part, inverse)]
    if type(model).__name__ == "TransformedTargetRegressor" and hasattr(model, "regressor_"):
        return _steps(model.regressor_) + _steps(model.transformer_, inverse=True)
    return [(model, inverse)]


def _apply(stack: Stack, step: Any, inverse: bool) -> Stack:
    match type(step).__name__:
        case "MLPRegressor" if step.out_activation_ == "identity":
            hidden = {"logistic": "sigmoid"}.get(step.activation, step.activation)
            for number, (weights, bias) in enumerate(zip(step.coefs_, step.intercepts_, strict=True)):
                stack = (stack.activate(hidden) if number else stack).dense(weights.T, bias)
            return stack
        case "FunctionTransformer" if step.func is None and step.inverse_func is None:
            return stack
        case "StandardScaler":
            mean, deviation = step.mean_ if step.with_mean else 0.0, step.scale_ if step.with_std else 1.0
        case "RobustScaler":
            mean, deviation = step.center_ if step.with_centering else 0.0, step.scale_ if step.with_scaling else 1.0
        case "MaxAbsScaler":
            mean, deviation = 0.0, step.scale_
        case "MinMaxScaler":
            mean, deviation = -step.min_ / step.scale_, 1 / step.scale_
        case name:
            raise InputError(
                f"this {name} is not supported: eddyfold reads an MLPRegressor with a linear output between linear "
                "scalers. Load that part, and put the rest in the closure's formulas"
            )
    if inverse:
        return stack.scale(deviation, mean)
    stack = stack.standardise(mean, deviation)
    clipped = getattr(step, "clip", False)
    return stack.activate(Activation.clip(*getattr(step, "feature_range", (-1, 1)))) if clipped else stack
