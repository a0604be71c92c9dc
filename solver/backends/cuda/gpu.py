"""A GPU as a device: which class does each job there, and the little that is asked of the card and its libraries."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numba import cuda

from solver.backends.cuda.bodies import CudaBodies
from solver.backends.cuda.closure import CudaLoop
from solver.backends.cuda.diffusion import CudaDiffusion
from solver.backends.cuda.dynamic import CudaMeanRatio
from solver.backends.cuda.halo import CudaHalo
from solver.backends.cuda.kernels import CudaAccumulation, CudaReduction, CudaSweep
from solver.backends.cuda.launching import Function, Kernel, Launcher
from solver.backends.cuda.memory import DeviceArray
from solver.backends.cuda.pressure import CudaPoisson, Matrices, Step
from solver.grid.backend import Device
from surrogate_net.arrays import Array

_PARTS = CudaAccumulation, CudaBodies, CudaDiffusion, CudaHalo, CudaLoop, CudaMeanRatio, CudaPoisson, CudaReduction
_INSTEAD: dict[Any, Any] = {part.__base__: part for part in (*_PARTS, CudaSweep)}


def gather(count: int, values: Array, places: Array, found: Array) -> None:
    m = cuda.grid(1)
    if m < count:
        found[m] = values[places[m]]


class Gpu(Device, ABC):
    """Work is queued in order, and only a download waits for it. `memory` is a flat array of the card's library."""

    name = "cuda"

    def build(self, kind: Any, *args: Any, **kwargs: Any) -> Any:
        return _INSTEAD[kind](*args, **kwargs)

    def zeros(self, length: int, dtype: Any = "float64") -> Any:
        return DeviceArray(self, self.allocate(int(length), dtype))

    def array(self, values: Array) -> Any:
        made = DeviceArray(self, self.allocate(values.size, values.dtype), values.shape)
        made[:] = values
        return made

    def fields(self, count: int, length: int, precision: str) -> list[Array]:
        return [self.zeros(length, precision) for _ in range(count)]

    def gather(self, values: DeviceArray, places: Array) -> Array:
        found = self.zeros(places.size, values.dtype)
        if places.size:
            Kernel(self, gather, (places.size,), places.size)(values, self.array(places.astype(np.int64)), found)
        return found.copy().reshape(places.shape)

    @abstractmethod
    def allocate(self, length: int, dtype: Any) -> Any:
        """Memory full of zeros."""

    @abstractmethod
    def download(self, memory: Any) -> Array: ...

    @abstractmethod
    def upload(self, memory: Any, values: Array) -> None: ...

    @abstractmethod
    def launcher(self, function: Function, signature: tuple[str, ...]) -> Launcher: ...

    @abstractmethod
    def fourier(self, values: Matrices, modes: Matrices) -> tuple[Step, Step]:
        """The real transform of each matrix over both axes, and its inverse without the division by their size.

        `modes` lies as `values` does, with real and imaginary parts alternating along each row.
        """

    @abstractmethod
    def product(self, left: Matrices, right: Matrices, out: Matrices) -> Step:
        """What sets each matrix of `out` to the product of the other two."""
