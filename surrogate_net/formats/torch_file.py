"""PyTorch's state dicts and checkpoints. A file can only build tensors and plain data, and runs nothing."""

import io
import math
import re
import warnings
import zipfile
from collections.abc import Iterator, Mapping
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from surrogate_net.arrays import Array
from surrogate_net.core.model import MAX_BYTES, MAX_WEIGHTS
from surrogate_net.errors import InputError, missing_extra
from surrogate_net.files import require_unpacked_within
from surrogate_net.formats.weights import Weights

_SAFE_TORCH = "2.10"  # the first without known ways past `weights_only`: CVE-2025-32434 and CVE-2026-24747
_STATE_KEYS = ("state_dict", "model_state_dict", "model_state", "model", "net")
_TRAINING_KEYS = re.compile(r".*(optim|scheduler|rng_state|random_state).*|callbacks|loops")
_MAX_ENTRIES, _MAX_DEPTH = 100_000, 20  # a pickle's lists can hold themselves


def unpickle(data: bytes) -> Any:
    """What was saved, or a module for TorchScript."""
    try:
        torch = import_module("torch")
    except ImportError as error:
        raise missing_extra("this kind of file needs PyTorch", "torch", error) from None
    if torch.__version__ < _SAFE_TORCH:  # torch's own class, which compares as versions do
        raise InputError(f"PyTorch {torch.__version__} can be made to run a file's code; upgrade to {_SAFE_TORCH}")
    from surrogate_net.formats.torch_pickle import NUMPY_NAMES, read_legacy
    from surrogate_net.formats.torchscript_file import ScriptFile

    try:
        if not data.startswith(b"PK"):
            return read_legacy(data)
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            require_unpacked_within(MAX_BYTES, archive)
            if any(name.endswith(("/constants.pkl", "/model.json")) for name in archive.namelist()):
                return ScriptFile(archive)
        stand_ins = torch.serialization.safe_globals([(function, name) for name, function in NUMPY_NAMES.items()])
        with warnings.catch_warnings(action="ignore"), stand_ins:
            return torch.load(io.BytesIO(data), map_location="cpu", weights_only=True)
    except InputError:
        raise
    except Exception as error:  # a damaged pickle can raise anything
        named = re.search(r"GLOBAL (\S+)", str(error))
        cause = f"it asks for {named[1]}" if named else "it is damaged or holds other objects"
        raise InputError(
            f"this pickle is not weights alone: {cause}, and could run any code. If you trust it, open it in Python "
            "and pass the model or its state dict to surrogate_net.load, or export that to ONNX"
        ) from None


def read(path: Path) -> Any:
    """Weights, or a module."""
    found = unpickle(path.read_bytes())
    return found if hasattr(found, "modules") else from_state(found)


def _is_array(value: Any) -> bool:
    return hasattr(value, "shape") and hasattr(value, "dtype")


def _leaves(value: Any, route: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Each entry with the keys that lead to it, but for the state of training. A list of numbers is one leaf."""
    if len(route) > _MAX_DEPTH:
        raise InputError(f"its entries are nested more than {_MAX_DEPTH} deep")
    yield route, getattr(value, "stored_array", value)  # as torch_pickle gives a NumPy array
    if isinstance(value, Mapping) and "param_groups" not in value:
        for key, inner in value.items():
            if _is_array(inner) or not _TRAINING_KEYS.fullmatch(str(key)):
                yield from _leaves(inner, (*route, str(key)))
    elif isinstance(value, list | tuple) and not _is_numbers(value):
        for number, inner in enumerate(value):
            yield from _leaves(inner, (*route, str(number)))


def _is_numbers(value: Any) -> bool:
    return all(isinstance(each, int | float) for each in (value if isinstance(value, list | tuple) else [value]))


def _array(name: str, value: Any) -> Array:
    if not hasattr(value, "detach"):
        return np.asarray(value)
    try:
        tensor = value.detach().cpu()
        return (tensor.double() if tensor.is_floating_point() else tensor).numpy()
    except (TypeError, RuntimeError) as error:
        raise InputError(f"{name} is not a plain tensor ({error})") from None


def from_state(state: Any) -> Weights:
    """A state dict, or a checkpoint that holds one. A checkpoint's plain numbers, such as its epoch, need no place."""
    wrappers = [key for key in _STATE_KEYS if isinstance(state, Mapping) and isinstance(state.get(key), Mapping)]
    arrays, spare, size, matrices = dict[str, Array](), set[str](), 0, list[str]()
    for count, (route, value) in enumerate(_leaves(state)):
        size += len(value) if isinstance(value, list | tuple) else math.prod(getattr(value, "shape", ()))
        if count > _MAX_ENTRIES or size > 4 * MAX_WEIGHTS:
            raise InputError(f"it holds more than {_MAX_ENTRIES:,} entries or {4 * MAX_WEIGHTS:,} numbers, the limits")
        if _is_array(value) or _is_numbers(value):
            is_wrapped = bool(wrappers) and route[:1] == (wrappers[0],)
            name = ".".join(route[1:] if is_wrapped else route)
            if name in arrays:
                raise InputError(f"two entries are called {name}")
            arrays[name] = _array(name, value)
            if hasattr(value, "detach") and value.ndim > 1:
                matrices.append(name)
            is_note = wrappers and not is_wrapped and (not _is_array(value) or arrays[name].ndim == 0)
            if is_note or name.endswith("rng_state"):
                spare.add(name)
    is_linear = matrices and all(name.endswith("weight") for name in matrices)  # as torch.nn.Linear calls its own
    return Weights(arrays, spare, options={"layout": "out_in"} if is_linear else {})
