"""`load`: a model from a file or from memory. A new format is one row of `_READERS`."""

import logging
import os
from collections.abc import Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from surrogate_net.arrays import Array
from surrogate_net.core.graph import Graph
from surrogate_net.core.model import MAX_BYTES
from surrogate_net.errors import InputError, unknown
from surrogate_net.files import reading, require_within
from surrogate_net.formats import torch_file
from surrogate_net.formats.text_arrays import read_array, read_folder
from surrogate_net.formats.transforms import Scaling, Transform, mentioned, scaled, transformed
from surrogate_net.formats.weights import Weights, assemble, matches
from surrogate_net.network.network import AnyNetwork, GraphNetwork
from surrogate_net.network.surrogate import Surrogate

# suffix: (module, function). Each is imported when it is needed, since onnx and h5py are slow to start.
_READERS = {
    ".json": ("native", "load"),
    ".onnx": ("onnx_file", "load"),
    ".keras": ("keras_file", "load_keras"),
    ".mlp": ("su2", "load"),
    ".npz": ("weights", "read_npz"),
    ".safetensors": ("weights", "read_safetensors"),
    ".zip": ("policies", "read"),
    **dict.fromkeys((".h5", ".hdf5", ".nc", ".nc4", ".cdf"), ("hdf5", "read")),
    **dict.fromkeys((".pt", ".pth", ".ckpt", ".bin", ".tar", ".jit", ".ts"), ("torch_file", "read")),
}
_PICKLES = (".pkl", ".pickle", ".joblib", ".sav", ".pt2")
_LAYERS = ("activations", "order", "layout", "ignore")
_SCALINGS = ("input_mean", "input_std", "output_mean", "output_std")
_TRANSFORMS = ("input_transform", "output_transform")
_File = str | os.PathLike[str]


class Imported(NamedTuple):
    model: AnyNetwork | Surrogate
    kind: str  # the code whose layout the file has, if that is recognised
    options: dict[str, Any]  # all that were applied: the user's, and the layout's
    arrays: dict[str, Array]  # that a formula may name


def load(
    source: Any,
    *,
    activations: Sequence[str] | str = (),
    order: Sequence[str] | None = None,
    layout: str | None = None,
    ignore: Sequence[str] | str = (),
    arrays: Sequence[_File] | _File = (),
    input_transform: Transform = None,
    input_mean: Scaling = None,
    input_std: Scaling = None,
    output_mean: Scaling = None,
    output_std: Scaling = None,
    output_transform: Transform = None,
    inputs: Sequence[str] = (),
    outputs: Sequence[str] = (),
    example: Any = None,
) -> AnyNetwork | Surrogate:
    """A network from a file, a folder, a state dict or a live model, or a saved surrogate. No file is ever run.

    `activations`, `order`, `layout` and `ignore` describe bare weights. The result is
    output_transform(output_std · model((input_transform(x) − input_mean) / input_std) + output_mean). Each of these
    may use the arrays in the file and in the files `arrays`, as in "mean[:9]". `inputs` and `outputs` give names.
    `example` is a batch of inputs for a PyTorch module, as a tensor or a tuple of them, or a list of their widths.
    docs/importing.md has the details.
    """
    return read(**locals()).model


def read(source: Any, example: Any = None, **given: Any) -> Imported:
    """`load`, with an account of what it did."""
    given = {key: value for key, value in given.items() if value is not None and _is_given(value)}
    is_file, ignore = isinstance(source, str | os.PathLike), _listed(given.get("ignore", ()))
    with reading(source if is_file else type(source).__name__):
        found = _converted(_read(Path(source), ignore) if is_file else source, example)
        if isinstance(found, Surrogate):
            if given:
                raise InputError("a surrogate cannot be scaled or renamed; do that to its network, and simplify again")
            return Imported(found, "", {}, {})
        if not isinstance(found, Weights) and given.keys() & _LAYERS:
            raise InputError(
                "it describes its own layers, so `activations`, `order`, `layout` and `ignore` do not apply"
            )
        weights = found if isinstance(found, Weights) else Weights({})
        options, own = weights.options | given, _numeric(weights.arrays)
        arrays = _with_others(own, _listed(given.get("arrays", ())))
        for key in given.keys() & weights.options.keys() & {*_SCALINGS, *_TRANSFORMS}:
            logging.getLogger(__name__).warning(f"{key} replaces the {weights.kind} layout's {weights.options[key]}")
        if isinstance(found, Weights):
            used = weights.spare | mentioned(arrays, map(options.get, (*_SCALINGS, *_TRANSFORMS)))
            found = _chain({k: v for k, v in own.items() if k not in used and not matches(k, ignore)}, options)
        network = _surrounded(found, options, arrays)
        if weights.example and not given.keys() & {*_SCALINGS, *_TRANSFORMS}:
            _check_example(network, *weights.example)
        return Imported(network, weights.kind, options, arrays)


def network_of(model: AnyNetwork | Surrogate) -> AnyNetwork:
    return model.network if isinstance(model, Surrogate) else model


def _is_given(value: Any) -> bool:
    return not isinstance(value, list | tuple | Mapping) or len(value) > 0


def _listed(value: Any) -> list[Any]:
    return [value] if isinstance(value, str | os.PathLike) else list(value)


def _numeric(arrays: Mapping[str, Array]) -> dict[str, Array]:
    """In float64, and without any that hold text."""
    if others := [name for name, array in arrays.items() if array.dtype.kind not in "fiubSUO"]:
        raise InputError(f"{others[0]} must be real numbers, not {arrays[others[0]].dtype}")
    return {name: np.asarray(array, np.float64) for name, array in arrays.items() if array.dtype.kind in "fiub"}


def _with_others(arrays: dict[str, Array], files: Sequence[_File]) -> dict[str, Array]:
    for path in map(Path, files):
        with reading(path):
            is_single = not path.is_dir() and path.suffix.lower() not in (*_READERS, *_PICKLES)
            found = Weights({path.stem: read_array(path)}) if is_single else _read(path, ())
            if not isinstance(found, Weights):
                raise InputError("`arrays` takes files of arrays, and this is a model")
            if twice := arrays.keys() & found.arrays:
                raise InputError(f"another file has an array called {min(twice)} too")
            arrays = arrays | _numeric(found.arrays)
    return arrays


def _chain(arrays: dict[str, Array], options: Mapping[str, Any]) -> AnyNetwork:
    activations = options.get("activations", ())
    names = _split_outside_brackets(activations) if isinstance(activations, str) else activations
    return assemble(arrays, names, options.get("order"), options.get("layout"))


def _split_outside_brackets(text: str) -> list[str]:
    parts: list[str] = []
    for piece in text.split(","):
        is_open = parts and parts[-1].count("(") > parts[-1].count(")")
        parts.append(f"{parts.pop()},{piece}" if is_open else piece)
    return parts


def _surrounded(network: AnyNetwork, options: Mapping[str, Any], arrays: dict[str, Array]) -> AnyNetwork:
    if "inputs" in options or "outputs" in options:
        network = network.with_names(options.get("inputs", ()), options.get("outputs", ()))
    if options.keys() & _SCALINGS:
        network = scaled(network, options, arrays)
    before, after = map(options.get, _TRANSFORMS)
    return transformed(network, before, after, arrays) if before or after else network


def _check_example(network: AnyNetwork, x: Array, y: Array) -> None:
    found, expected = network.predict(x.reshape(1, -1))[0], y.ravel()
    if found.shape != expected.shape or not np.abs(found - expected).max() <= 1e-4 * np.abs(expected).max():
        raise InputError(f"its test inputs should give {expected[:4]}, and give {found[:4]}; check the `activations`")


def _converted(model: Any, example: Any) -> AnyNetwork | Surrogate | Weights:
    from surrogate_net.formats.live import convert

    if example is not None and isinstance(model, Mapping | Graph | AnyNetwork | Surrogate | Weights):
        raise InputError("`example` is only for a PyTorch module or a TorchScript file")
    if isinstance(model, AnyNetwork | Surrogate | Weights):
        return model
    if isinstance(model, Mapping):
        return torch_file.from_state(model)
    return GraphNetwork.of(model) if isinstance(model, Graph) else convert(model, example)


def _read(path: Path, ignore: Sequence[str]) -> Any:
    """A network, a surrogate, weights, or the module that a TorchScript file describes."""
    size, suffix = path.stat().st_size, path.suffix.lower()
    if suffix == ".pb" or (path / "saved_model.pb").exists():
        raise InputError(
            "this is a SavedModel or graph, which only TensorFlow can read; save the model as one .keras or .onnx file"
        )
    if path.is_dir():
        return read_folder(path, ignore)
    if suffix in _PICKLES:
        raise InputError(
            "this kind of file is a pickle, which can run any code. If you trust it, open it in Python and pass the "
            "model to surrogate_net.load, or export that to ONNX or safetensors"
        )
    if suffix not in _READERS:
        raise unknown("kind of model file", suffix, _READERS)
    require_within(MAX_BYTES, size)
    module, function = _READERS[suffix]
    found = getattr(import_module(f"surrogate_net.formats.{module}"), function)(path)
    return Weights(found) if isinstance(found, dict) else found
