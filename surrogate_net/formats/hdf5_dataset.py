"""One array of an HDF5 file, for Keras's files and for bare weights."""

from typing import Any

import numpy as np

from surrogate_net.arrays import Array
from surrogate_net.core.model import MAX_WEIGHTS
from surrogate_net.errors import InputError


def read_dataset(dataset: Any) -> Array:
    if dataset.size > MAX_WEIGHTS or dataset.external or dataset.is_virtual:
        raise InputError(f"{dataset.name} is stored in another file, or is past the limit of {MAX_WEIGHTS:,} weights")
    values = np.asarray(dataset[()])
    if values.dtype == "V2":  # bfloat16, which HDF5 lacks, is the upper half of a float32
        return (values.view("<u2").astype(np.uint32) << 16).view(np.float32)
    return values
