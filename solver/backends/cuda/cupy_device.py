"""A real card, through CuPy: memory, launches, cuFFT and cuBLAS."""

import warnings
from functools import cache, partial
from typing import Any

import cupy
import numpy as np

from solver.backends.cuda.backend import CudaDevice
from solver.backends.cuda.compiling import compiled
from solver.backends.cuda.gpu import Function, Launcher, Matrices, Step
from surrogate_net.arrays import Array


@cache
def _loaded(function: Function, signature: tuple[str, ...], capability: tuple[int, int]) -> Launcher:
    return cupy.RawModule(path=str(compiled(function, signature, capability))).get_function(function.__name__)


class CupyDevice(CudaDevice):
    def __init__(self) -> None:
        about = cupy.cuda.runtime.getDeviceProperties(cupy.cuda.runtime.getDevice())
        self.gpu, self._capability = about["name"].decode(), (about["major"], about["minor"])
        self._fft, self._blas = cupy.cuda.cufft, cupy.cuda.cublas  # loaded now, so that a missing one is found now

    def free_bytes(self) -> int:
        """Set-up and output need about as much on the host."""
        cupy.get_default_memory_pool().free_all_blocks()
        return min(cupy.cuda.runtime.memGetInfo()[0], super().free_bytes())

    def synchronise(self) -> None:
        cupy.cuda.runtime.deviceSynchronize()

    def allocate(self, length: int, dtype: Any) -> Any:
        return cupy.zeros(length, dtype)

    def download(self, memory: Any) -> Array:
        return memory.get()

    def upload(self, memory: Any, values: Array) -> None:
        memory.set(values)

    def launcher(self, function: Function, signature: tuple[str, ...]) -> Launcher:
        return _loaded(function, signature, self._capability)

    def fourier(self, values: Matrices, modes: Matrices) -> tuple[Step, Step]:
        fft, skip = self._fft, int(values.rows == 1)
        kinds = (fft.CUFFT_D2Z, fft.CUFFT_Z2D) if values.memory.itemsize == 8 else (fft.CUFFT_R2C, fft.CUFFT_C2R)
        # Each side is its embedding array's shape, the stride within it, and the distance to the next.
        real, pairs = (((values.rows, values.pitch // n)[skip:], 1, values.stride // n) for n in (1, 2))
        shape = (values.rows, values.columns)[skip:]
        with warnings.catch_warnings():  # CuPy's other plans cannot skip the halo
            warnings.filterwarnings("ignore", "Direct instantiation", DeprecationWarning)
            there = fft.PlanNd(shape, *real, *pairs, kinds[0], values.number, "C", -1, None)
            back = fft.PlanNd(shape, *pairs, *real, kinds[1], values.number, "C", -1, None)
        return (
            partial(there.fft, values.memory, modes.memory, fft.CUFFT_FORWARD),
            partial(back.fft, modes.memory, values.memory, fft.CUFFT_INVERSE),
        )

    def product(self, left: Matrices, right: Matrices, out: Matrices) -> Step:
        """cuBLAS counts by columns, so it is asked for the transpose: rightᵀ leftᵀ."""
        blas, handle, scales = self._blas, cupy.cuda.get_cublas_handle(), np.array([1, 0], out.memory.dtype)
        multiply = blas.dgemmStridedBatched if scales.itemsize == 8 else blas.sgemmStridedBatched
        a, b, c = ((m.memory.data.ptr, m.pitch, m.stride) for m in (right, left, out))
        sizes, one, zero = (out.columns, out.rows, left.columns), scales.ctypes.data, scales[1:].ctypes.data

        def step(_kept_alive: object = (left, right, out, scales)) -> None:
            multiply(handle, blas.CUBLAS_OP_N, blas.CUBLAS_OP_N, *sizes, one, *a, *b, zero, *c, out.number)

        return step


first_device = cache(CupyDevice)
