import warnings

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

pytest.importorskip("numba_cuda")

from numba.cuda.dispatcher import CUDADispatcher
from numba.cuda.simulator.cudadrv.devicearray import FakeCUDAArray
from numba.cuda.simulator.kernel import FakeCUDAKernel

from solver.backends.cuda import kernels, totals
from solver.backends.cuda.backend import CudaDevice
from solver.backends.cuda.compiling import compiled


def as_array(matrices):
    memory, rows, columns, pitch, number, stride = matrices
    assert (number - 1) * stride + (rows - 1) * pitch + columns <= len(memory)
    return as_strided(memory, (number, rows, columns), np.array([stride, pitch, 1]) * memory.itemsize)


class Simulator(CudaDevice):
    """Each kernel runs in numba's simulator, and is also compiled for an H100, since the simulator checks no types.

    NumPy stands in for cuFFT and cuBLAS.
    """

    gpu = "numba's simulator"

    def synchronise(self):
        pass

    def allocate(self, length, dtype):
        return np.zeros(length, dtype)

    def download(self, memory):
        return memory.copy()

    def upload(self, memory, values):
        memory[:] = values

    def compile(self, function, signature):
        assert compiled(function, signature, (9, 0)).read_bytes().startswith(b"\x7fELF")

    def launcher(self, function, signature):
        self.compile(function, signature)

        def launch(blocks, threads, arguments):
            # The simulator would copy bare arrays, and so part two arguments that share their memory.
            arguments = [FakeCUDAArray(a) if isinstance(a, np.ndarray) else a for a in arguments]
            # A choice without a branch also works out the value that it drops, which may be 0/0.
            with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
                FakeCUDAKernel(function, device=False)[blocks, threads](*arguments)

        return launch

    def fourier(self, values, modes):
        real, pairs = as_array(values), as_array(modes).view(np.result_type(modes.memory, 1j))
        return (
            lambda: np.copyto(pairs, np.fft.rfft2(real)),
            lambda: np.copyto(real, np.fft.irfft2(pairs, real.shape[1:], norm="forward")),
        )

    def product(self, left, right, out):
        return lambda: np.copyto(as_array(out), as_array(left) @ as_array(right))


class Idle(Simulator):
    """It compiles each kernel and runs none, so a grid may have its full size."""

    def __init__(self):
        self.compiled = set()

    def launcher(self, function, signature):
        self.compile(function, signature)
        self.compiled.add(function.__name__)
        return lambda *_: None

    def fourier(self, values, modes):
        return (lambda: None,) * 2

    def product(self, left, right, out):
        return lambda: None


@pytest.fixture
def idle_gpu():
    return Idle()


@pytest.fixture
def gpu(monkeypatch):
    """Its reductions take several passes even on a tiny grid."""
    monkeypatch.setattr(CUDADispatcher, "__call__", lambda inlined, *arguments: inlined.py_func(*arguments))
    monkeypatch.setattr(totals, "SHORT", 8)
    monkeypatch.setattr(totals, "FOLD", 4)
    monkeypatch.setattr(kernels, "REDUCING_THREADS", 30)
    return Simulator()
