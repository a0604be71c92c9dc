"""A model's layers or steps as they stand in its file. `formats.native_graph` reads them."""

from typing import Any

from surrogate_net.arrays import to_base64
from surrogate_net.core.model import Layer
from surrogate_net.core.perceptron import ChainOrGraph, Perceptron
from surrogate_net.core.steps import Dense, Elementwise, Step
from surrogate_net.symbolic.formula import Formula


def model_record(model: ChainOrGraph) -> dict[str, Any]:
    if isinstance(model, Perceptron):
        return {"layers": list(map(_layer_record, model.layers))}
    return {"graph": {"steps": list(map(_step_record, model.steps)), "results": model.results.tolist()}}


def _layer_record(layer: Layer) -> dict[str, Any]:
    return {"activation": str(layer.activation), "weights": layer.weights.tolist(), "bias": layer.bias.tolist()}


def _step_record(step: Step) -> dict[str, Any]:
    sources = {"sources": step.sources.tolist()}
    if isinstance(step, Dense):
        return {"kind": "dense", **sources, **_layer_record(step.layer)}
    if isinstance(step, Elementwise):
        lines = Formula(len(step.sources) + len(step.constants), (step.expression,)).lines()
        return {
            "kind": "elementwise",
            **sources,
            "constants": step.constants.tolist(),
            "width": step.width,
            "formula": lines,
        }
    numbers = {key: getattr(step, key).tolist() for key in ("gain", "zero", "scale", "bias")}
    integers = to_base64(step.integers.astype("<i2"))
    return {
        "kind": "integer",
        **sources,
        "activation": str(step.activation),
        "bits": step.bits,
        "integers": integers,
        **numbers,
    }
