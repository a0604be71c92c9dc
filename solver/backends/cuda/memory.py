"""Arrays in a GPU's memory."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from surrogate_net.arrays import Array

if TYPE_CHECKING:
    from solver.backends.cuda.gpu import Gpu


class DeviceArray:
    """It has no arithmetic. Reading it gives a NumPy copy, and a slice counts its elements as if it were flat."""

    def __init__(self, gpu: Gpu, memory: Any, shape: tuple[int, ...] | None = None) -> None:
        self._gpu, self.memory, self.shape, self.dtype = gpu, memory, shape or memory.shape, memory.dtype

    def __len__(self) -> int:
        return self.shape[0]

    def copy(self) -> Array:
        return self._gpu.download(self.memory).reshape(self.shape)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        """Read-only unless a copy is asked for, so that a write which would be lost fails."""
        values = self.copy().astype(dtype or self.dtype, copy=False)
        values.flags.writeable = bool(copy)
        return values

    def __getitem__(self, places: slice | int | Array) -> Any:
        if isinstance(places, slice):
            return self._gpu.download(self.memory[places])
        if isinstance(places, np.ndarray):
            return self._gpu.gather(self, places)
        return self[places : places + 1][0]

    def __setitem__(self, places: slice, values: ArrayLike) -> None:
        memory = self.memory[places]
        self._gpu.upload(memory, np.ascontiguousarray(np.broadcast_to(np.ravel(values), memory.shape), self.dtype))

    def clear(self) -> None:
        self.memory.fill(0)
