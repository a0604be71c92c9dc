"""Arrays in HDF5 and netCDF files. netCDF-4 is HDF5, and classic netCDF is a format of its own."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from surrogate_net.arrays import Array
from surrogate_net.core.model import MAX_BYTES
from surrogate_net.errors import InputError
from surrogate_net.files import require_within
from surrogate_net.formats.hdf5_dataset import read_dataset
from surrogate_net.formats.layouts import recognised
from surrogate_net.formats.weights import Weights
from surrogate_net.network.network import AnyNetwork

_DEFAULT_FILL = 9.969209968386869e36  # what netCDF gives for a real number that was never written


def _decoded(values: Array, attributes: Mapping[str, Any]) -> Array:
    """By the CF conventions: packed numbers are unpacked, and missing ones are NaN."""
    if values.dtype.kind not in "fiu":
        return values
    numbers = values.astype(np.float64)
    missing = (numbers == _DEFAULT_FILL) | (numbers == attributes.get("_FillValue", np.nan))
    unpacked = np.where(missing, np.nan, numbers) * attributes.get("scale_factor", 1) + attributes.get("add_offset", 0)
    return np.reshape(unpacked, values.shape)


def read(path: Path) -> Weights | AnyNetwork:
    with path.open("rb") as file:
        start = file.read(4)
    if start == b"CDF\x05":
        raise InputError("this is netCDF's CDF-5 form; convert it with nccopy -k nc4")
    try:
        found = _classic(path) if start.startswith(b"CDF") else _hdf5(path)
    except InputError:
        raise
    except (OSError, ValueError, TypeError, LookupError, RuntimeError, OverflowError, MemoryError) as error:
        raise InputError(f"not a whole HDF5 or netCDF file ({error})") from None
    if found is None:
        from surrogate_net.formats.keras_file import load_h5

        return load_h5(path)
    return recognised(found)


def _classic(path: Path) -> Weights:
    from scipy.io import netcdf_file

    with netcdf_file(path, mmap=False) as file:
        arrays = {name: _decoded(each.data, each._attributes) for name, each in file.variables.items()}
        return Weights(arrays, set(file.dimensions))


def _hdf5(path: Path) -> Weights | None:
    """None for a whole Keras model. Links to other files are not followed."""
    with h5py.File(path) as file:
        if "model_config" in file.attrs:
            return None
        items: list[tuple[str, Any]] = []
        file.visititems(lambda name, item: items.append((name.replace("\\", "/"), item)))
        datasets = {
            _keras_name(name): item
            for name, item in items
            if isinstance(item, h5py.Dataset) and item.size and not item.is_scale and not name.startswith("optimizer/")
        }
        require_within(MAX_BYTES, sum(item.nbytes for item in datasets.values()), "unpacked, it is ")
        return Weights({name: _decoded(read_dataset(item), item.attrs) for name, item in datasets.items()})


def _keras_name(name: str) -> str:
    """dense_0/kernel, for what Keras's `save_weights` calls layers/dense/vars/0 or dense/dense/kernel:0."""
    match = re.fullmatch(r"(?:layers|_layer_checkpoint_dependencies)/dense(_\d+)?/vars/([01])", name)
    match = match or re.fullmatch(r"dense(_\d+)?/(?:[^/]+/)+(kernel|bias)(?::0)?", name)
    return f"dense{match[1] or '_0'}/{'kernel' if match[2] in ('0', 'kernel') else 'bias'}" if match else name
