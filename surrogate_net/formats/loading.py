"""`load`: a model from a file or from memory. A new format is one row of `_READERS`."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from surrogate_net.arrays import Array
from surrogate_net.core.graph import Graph
from surrogate_net.core.model import MAX_BYTES
from surrogate_net.errors import InputError, unknown
from surrogate_net.files import reading, require_within
from surrogate_net.formats.stack import Stack
from surrogate_net.network.network import AnyNetwork, GraphNetwork, chain_of
from surrogate_net.network.surrogate import Surrogate

# suffix: (module, function). Each is imported when it is needed, since onnx and h5py are slow to start.
_READERS = {
    ".json": ("native", "load"),
    ".onnx": ("onnx_file", "load"),
    ".keras": ("keras_file", "load_keras"),
    ".h5": ("keras_file", "load_h5"),
    ".hdf5": ("keras_file", "load_h5"),
    ".npz": ("weights", "read_npz"),
    ".safetensors": ("weights", "read_safetensors"),
}
_PICKLES = (".pt", ".pth", ".ckpt", ".pkl", ".pickle", ".joblib", ".sav", ".bin")
Scaling = ArrayLike | str | None


def load(
    source: Any,
    *,
    activations: Sequence[str] | str = (),
    order: Sequence[str] | None = None,
    layout: str | None = None,
    input_mean: Scaling = None,
    input_std: Scaling = None,
    output_mean: Scaling = None,
    output_std: Scaling = None,
    inputs: Sequence[str] = (),
    outputs: Sequence[str] = (),
) -> AnyNetwork | Surrogate:
    """A network from a file or a live model, or a saved surrogate. Nothing in a file is ever run.

    `activations`, `order` and `layout` describe bare weights. With scaling, the result is
    output_std · model((x − input_mean) / input_std) + output_mean; each may name an array in the file, as in
    "mean[:9]". `inputs` and `outputs` give names. docs/importing.md has the details.
    """
    is_file = isinstance(source, str | os.PathLike)
    with reading(source if is_file else type(source).__name__):
        model = _read(Path(source)) if is_file else _live(source)
        arrays, used = model if isinstance(model, dict) else {}, set[str]()
        scaling = [_scaling(value, arrays, used) for value in (input_mean, input_std, output_mean, output_std)]
        if isinstance(model, dict):
            from surrogate_net.formats.weights import assemble

            names = re.split(r",(?![^(]*\))", activations) if isinstance(activations, str) else activations
            model = assemble({k: v for k, v in arrays.items() if k not in used}, names, order, layout)
        elif activations or order or layout:
            raise InputError("it describes its own layers, so `activations`, `order` and `layout` do not apply")
        scaled = any(value is not None for value in scaling)
        if isinstance(model, Surrogate):
            if scaled or inputs or outputs:
                raise InputError("a surrogate cannot be scaled or renamed; do that to its network, and simplify again")
            return model
        if scaled:
            mean, std, out_mean, out_std = (d if v is None else v for v, d in zip(scaling, (0, 1, 0, 1), strict=True))
            stack = Stack(model.inputs).standardise(mean, std).then(chain_of(model, "scaling")).scale(out_std, out_mean)
            model = stack.network().with_names(model.input_names, model.output_names)
        return model.with_names(inputs, outputs) if inputs or outputs else model


def network_of(model: AnyNetwork | Surrogate) -> AnyNetwork:
    return model.network if isinstance(model, Surrogate) else model


def _live(model: Any) -> AnyNetwork | Surrogate:
    from surrogate_net.formats.live import convert

    if isinstance(model, AnyNetwork | Surrogate):
        return model
    return GraphNetwork.of(model) if isinstance(model, Graph) else convert(model)


def _read(path: Path) -> AnyNetwork | Surrogate | dict[str, Array]:
    size, suffix = path.stat().st_size, path.suffix.lower()
    if path.is_dir() or suffix == ".pb":
        saved = suffix == ".pb" or (path / "saved_model.pb").exists()
        what = "a SavedModel or graph, which only TensorFlow can read" if saved else "a folder"
        raise InputError(f"this is {what}; save the model as one .keras or .onnx file")
    if suffix in _PICKLES:
        raise InputError(
            "this kind of file is a pickle, which can run any code. If you trust it, open it in Python and pass the "
            "model to surrogate_net.load, or export that to ONNX or safetensors"
        )
    if suffix not in _READERS:
        raise unknown("kind of model file", suffix, _READERS)
    require_within(MAX_BYTES, size)
    module, function = _READERS[suffix]
    return getattr(import_module(f"surrogate_net.formats.{module}"), function)(path)


def _scaling(value: Scaling, arrays: dict[str, Array], used: set[str]) -> ArrayLike | None:
    """Numbers as they are or in text, or an array of the file by name, with any index or slice."""
    if not isinstance(value, str):
        return value
    match = re.fullmatch(r"\s*(.*?)(?:\[(-?\d*)(:?)(-?\d*)\])?\s*", value)
    if match and match[1] in arrays:
        used.add(match[1])
        first, last = (int(match[n]) if match[n] else None for n in (2, 4))
        return np.ravel(arrays[match[1]])[first : last if match[3] or first is None else (first + 1 or None)]
    try:
        return [float(number) for number in value.split(",")]
    except ValueError:
        raise InputError(f"the scaling {value!r} is neither numbers with commas nor an array in the file") from None
