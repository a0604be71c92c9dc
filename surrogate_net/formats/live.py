"""Models that are in memory: PyTorch modules, scikit-learn estimators and Keras models."""

import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from surrogate_net.arrays import Array
from surrogate_net.core.activations import Activation
from surrogate_net.errors import InputError
from surrogate_net.formats.checking import check_import
from surrogate_net.formats.folding import network_of_graph
from surrogate_net.formats.tracing import Trace, numbers_of, traced
from surrogate_net.network.network import AnyNetwork

# Of a FunctionTransformer
_FUNCTIONS: dict[Any, str] = {None: "a", np.log: "log(a)", np.exp: "exp(a)", np.sqrt: "sqrt(a)", np.square: "a*a"}
_FUNCTIONS |= {np.log1p: "log(1 + a)", np.expm1: "exp(a) - 1", np.log10: "log(a)/log(10)"}


def convert(model: Any, example: Any = None) -> AnyNetwork:
    """`example` is a batch of inputs for a PyTorch module. Whoever holds a framework's object has that framework."""
    frameworks = {kind.__module__.partition(".")[0] for kind in type(model).__mro__}
    is_keras = bool(frameworks & {"keras", "tf_keras"})  # which may be a torch module too
    if not is_keras and "torch" in frameworks and (hasattr(model, "modules") or hasattr(model, "graph_signature")):
        from surrogate_net.formats import live_torch

        return live_torch.convert(model, example)
    if example is not None:
        raise InputError("`example` applies only to a PyTorch module")
    if is_keras:
        return _from_keras(model)
    if "sklearn" in frameworks:
        return _from_sklearn(model)
    raise InputError(f"cannot load a {type(model).__name__}: give a file, or a PyTorch, Keras or scikit-learn model")


def _from_keras(model: Any) -> AnyNetwork:
    """Through its file, which can pass a function or class of the user's for Keras's own of the same name."""
    from surrogate_net.formats.keras_file import read_keras
    from surrogate_net.formats.keras_graph import flattened

    with tempfile.TemporaryDirectory() as folder:
        try:
            model.save(path := Path(folder, "model.keras"))
        except Exception as error:
            raise InputError(f"Keras cannot save this model: {error}") from error
        reading = read_keras(path)
    starts = model.get_config().get("input_layers")

    def predict(tensors: list[Array]) -> list[Array]:
        given = tensors[0] if len(tensors) == 1 else tensors
        named = dict(zip(sorted(starts), tensors, strict=True)) if isinstance(starts, dict) else given
        return flattened(model.predict(named, verbose=0))

    rounding = 2.0**-8 if "bfloat16" in _precisions(model) else 2.0**-11 if "float16" in _precisions(model) else 0.0
    return reading.checked(predict, "its own predict", rounding)


def _precisions(layer: Any) -> set[str]:
    """Those that a Keras layer, and the layers within it, compute in."""
    return {str(layer.compute_dtype)}.union(*map(_precisions, getattr(layer, "layers", ())))


def _from_sklearn(model: Any) -> AnyNetwork:
    if not hasattr(model, "n_features_in_") and not hasattr(model, "steps"):
        raise InputError(f"the {type(model).__name__} has not been fitted")
    steps = _steps(model)
    fitted = [step for step, _ in steps if type(step).__name__ == "MLPRegressor" and hasattr(step, "coefs_")]
    if not fitted:
        raise InputError(f"the {type(model).__name__} holds no fitted MLPRegressor")
    trace = Trace(fitted[0].n_features_in_, rows=1)
    x = traced(0, trace.builder.inputs)
    for step, inverse in steps:
        x = _apply(trace, x, step, inverse)
    network = network_of_graph(trace.builder.graph(numbers_of(x)))
    with warnings.catch_warnings(action="ignore"):  # that the check's columns have no names
        network = check_import(network, lambda x: model.predict(x.astype(np.float64)), "its own predict")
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


def _apply(trace: Trace, x: Array, step: Any, inverse: bool) -> Array:
    match type(step).__name__:
        case "MLPRegressor" if step.out_activation_ in ("identity", "exp"):
            hidden = {"logistic": "sigmoid"}.get(step.activation, step.activation)
            for number, (weights, bias) in enumerate(zip(step.coefs_, step.intercepts_, strict=True)):
                x = trace.dense(trace.activate(x, hidden) if number else x, weights.astype(np.float64)[None], bias)
            return trace.activate(x, step.out_activation_)
        case "FunctionTransformer" if (function := step.inverse_func if inverse else step.func) in _FUNCTIONS:
            return trace.formula(_FUNCTIONS[function], a=x)
        case "PowerTransformer":
            return _power_transform(trace, x, step, inverse)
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
                f"this {name} is not supported: eddyfold reads an MLPRegressor between scalers, power transforms, "
                "and NumPy's logarithms, exponentials and roots. Load that part, and give the rest as formulas"
            )
    if inverse:
        return trace.scale(x, deviation, mean)
    x, limits = trace.standardise(x, mean, deviation), getattr(step, "feature_range", (-1, 1))
    return trace.activate(x, Activation.clip(*limits)) if getattr(step, "clip", False) else x


def _power_transform(trace: Trace, x: Array, step: Any, inverse: bool) -> Array:
    """Box–Cox's, or Yeo–Johnson's, which is Box–Cox's of 1 + |x| with the power p or 2 − p."""
    scaler = step._scaler if step.standardize else None  # it has no public name
    x = _apply(trace, x, scaler, inverse) if scaler and inverse else x
    power: Array = step.lambdas_.astype(np.float64)
    if step.method == "box-cox":
        x = _box_cox(trace, x, power, inverse)
    else:
        sides = []
        for sign, p in ((1, power), (-1, 2 - power)):
            side = trace.formula("max(sign*x, 0) + shift", sign=sign, x=x, shift=0 if inverse else 1)
            sides.append(_box_cox(trace, side, p, inverse))
        x = trace.formula("a - b", a=sides[0], b=sides[1])
    return _apply(trace, x, scaler, inverse) if scaler and not inverse else x


def _box_cox(trace: Trace, x: Array, power: Array, inverse: bool) -> Array:
    is_log, y = np.abs(power) < 1e-8, x.copy()
    y[is_log] = trace.formula("exp(x)" if inverse else "log(x)", x=x[is_log])
    y[~is_log] = trace.formula("(1 + p*x)**(1/p)" if inverse else "(x**p - 1)/p", x=x[~is_log], p=power[~is_log])
    return y
