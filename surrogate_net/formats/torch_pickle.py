"""The parts of PyTorch's pickles that `weights_only` does not read: NumPy arrays, the format before 1.6, TorchScript's.

A pickle gets only the functions here, which build tensors and plain data. None of the names that it gives is imported.
"""

import io
import math
import pickle
import re
import zipfile
from collections import OrderedDict
from typing import Any

import numpy as np
import torch

from surrogate_net.arrays import Array
from surrogate_net.core.model import MAX_BYTES, MAX_WEIGHTS
from surrogate_net.errors import InputError
from surrogate_net.files import require_within

_ELEMENTS = {"Float": torch.float32, "Double": torch.float64, "Half": torch.float16, "BFloat16": torch.bfloat16}
_ELEMENTS |= {"Long": torch.int64, "Int": torch.int32, "Byte": torch.uint8, "Bool": torch.bool}


class _Dtype:
    def __init__(self, code: str, *_: Any) -> None:
        if not re.fullmatch("[fiub][1248]", code):
            raise InputError(f"it holds a NumPy array of {code[:20]}, and not of real numbers; save it without that")
        self.dtype = np.dtype(code)

    def __setstate__(self, state: Any) -> None:
        self.dtype = self.dtype.newbyteorder(state[1])


class _Array:
    """Stands for NumPy's own classes, with which a pickle could build objects from raw addresses."""

    stored_array: Array

    def __init__(self, *_: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        _, shape, kind, is_fortran, data = state
        self.stored_array = np.frombuffer(data, kind.dtype).reshape(shape, order="F" if is_fortran else "C")


NUMPY_NAMES: dict[str, Any] = {"numpy.dtype": _Dtype, "numpy.ndarray": _Array}
for _module in ("numpy.core.multiarray", "numpy._core.multiarray"):  # torch takes each function under one name only
    NUMPY_NAMES[f"{_module}._reconstruct"] = lambda *_: _Array()
    NUMPY_NAMES[f"{_module}.scalar"] = lambda kind, data: np.frombuffer(data, kind.dtype).item()


class ScriptObject:
    """A module of a TorchScript file: the name of its class, and its attributes."""

    kind: str

    def __getstate__(self) -> dict[str, Any]:
        return self.attributes

    def __setstate__(self, attributes: Any) -> None:
        if not isinstance(attributes, dict):
            raise InputError(f"its class {self.kind} restores itself by code of its own, which is not supported")
        self.attributes = attributes


class _Unpickler(pickle.Unpickler):
    """The storages are left empty, by their keys, for the caller to fill."""

    def __init__(self, stream: io.BytesIO) -> None:
        super().__init__(stream, encoding="latin1")
        self.storages: dict[str, torch.Tensor] = {}
        self.tensors: list[torch.Tensor] = []
        self._bytes = self._values = 0

    def find_class(self, module: str, name: str) -> Any:
        match module, name:
            case "collections", "OrderedDict":
                return OrderedDict
            case "_codecs", "encode":
                return lambda text, _: str.encode(text, "latin1")
            case "torch", _ if name.removesuffix("Storage") in _ELEMENTS:
                return _ELEMENTS[name.removesuffix("Storage")]
            case "torch._utils", "_rebuild_tensor" | "_rebuild_tensor_v2":
                return lambda storage, offset, shape, strides, *_: self._view(storage, offset, shape, strides)
            case ("torch._utils", "_rebuild_parameter") | ("torch.jit._pickle", _):  # the latter only note a type
                return lambda value, *_: value
        if module.partition(".")[0] == "__torch__":
            return type("Module", (ScriptObject,), {"kind": f"{module}.{name}"})
        if f"{module}.{name}" not in NUMPY_NAMES:
            raise pickle.UnpicklingError(f"GLOBAL {module}.{name}")
        return NUMPY_NAMES[f"{module}.{name}"]

    def persistent_load(self, description: Any) -> torch.Tensor:
        _, element, key, _, size, *view = description
        if any(view) or size < 0:
            raise pickle.UnpicklingError("a view of a storage")
        if key not in self.storages:
            self._bytes += size * element.itemsize
            require_within(MAX_BYTES, self._bytes, "unpacked, it is ")
            self.storages[key] = torch.zeros(size, dtype=element)
        return self.storages[key]

    def _view(self, storage: torch.Tensor, offset: int, shape: Any, strides: Any) -> torch.Tensor:
        self._values += math.prod(map(int, shape))
        if self._values > 4 * MAX_WEIGHTS:
            raise InputError(f"it holds more than {4 * MAX_WEIGHTS:,} numbers, the limit")
        self.tensors.append(torch.as_strided(storage, shape, strides, offset))
        return self.tensors[-1]


def _fill(storage: torch.Tensor, data: bytes) -> None:
    storage.view(torch.uint8).numpy()[:] = np.frombuffer(data, np.uint8).reshape(storage.nbytes)


def read_legacy(data: bytes) -> Any:
    """Five pickles: a magic number, a version, a description of the machine, the contents, and the storages' keys."""
    stream = io.BytesIO(data)
    readers = [_Unpickler(stream) for _ in range(5)]
    _, _, _, contents, keys = (reader.load() for reader in readers)
    if sorted(keys) != sorted(storages := readers[3].storages):
        raise pickle.UnpicklingError("a storage is missing")
    for key in keys:
        stream.seek(8, io.SEEK_CUR)  # its length
        _fill(storages[key], stream.read(storages[key].nbytes))
    return contents


def read_record(archive: zipfile.ZipFile, stem: str) -> tuple[Any, list[torch.Tensor]]:
    """The contents of a TorchScript archive's STEM.pkl, and the tensors among them."""
    reader = _Unpickler(io.BytesIO(archive.read(f"{stem}.pkl")))
    contents = reader.load()
    for key, storage in reader.storages.items():
        _fill(storage, archive.read(f"{stem}/{key}"))
    return contents, reader.tensors
