"""A GPU's memory, and the launching of kernels on it."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import cuda
from numpy.typing import ArrayLike, DTypeLike

from surrogate_net.arrays import Array

Extents = tuple[int, ...]
Function = Callable[..., None]
Launcher = Callable[[Extents, Extents, tuple[Any, ...]], None]  # takes the blocks, the threads of each, and arguments

_BLOCK, _LINE_BLOCK = (32, 4, 2), 64
_MOST_THREADS = 256
Step = Callable[[], object]


class Matrices(NamedTuple):
    """A `number` of them, `stride` elements apart, each with its rows `pitch` apart."""

    memory: Any
    rows: int
    columns: int
    pitch: int
    number: int = 1
    stride: int = 0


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


def _block(extents: Extents) -> Extents:
    """A small brick, whose threads share their neighbours in cache. Rows that a flat grid lacks go to planes."""
    if len(extents) == 1:
        return (min(extents[0], _LINE_BLOCK),)
    wide, high = min(extents[0], _BLOCK[0]), min(extents[1], _BLOCK[1])
    return (wide, high, min(extents[-1], _MOST_THREADS // (_BLOCK[0] * high)))[: len(extents)]


class Launch:
    """A launch covers `extents` with threads, and perhaps more. The `fixed` arguments, arrays and integers, go first.

    The kernel sees each array as a bare pointer, and each number of a call as a float64.
    """

    def __init__(self, gpu: Gpu, function: Function, extents: Extents, *fixed: Any) -> None:
        self._gpu, self._function, self._threads = gpu, function, _block(extents)
        self._blocks = tuple(-(-int(size) // threads) for size, threads in zip(extents, self._threads, strict=True))
        self._fixed = tuple(value.memory if type(value) is DeviceArray else int(value) for value in fixed)
        self._launch: Launcher | None = None

    def __call__(self, *arguments: Any) -> None:
        given = self._fixed + tuple([a.memory if type(a) is DeviceArray else float(a) for a in arguments])
        if self._launch is None:
            self._launch = self._gpu.launcher(self._function, signature_of(given))
        self._launch(self._blocks, self._threads, given)


def signature_of(arguments: tuple[Any, ...]) -> tuple[str, ...]:
    return tuple({int: "int64", float: "float64"}.get(type(a)) or f"{a.dtype}*" for a in arguments)


def gather(count: int, values: Array, places: Array, found: Array) -> None:
    m = cuda.grid(1)
    if m < count:
        found[m] = values[places[m]]


class Gpu(ABC):
    """The little that is asked of a card and its libraries. `memory` is a flat array of the card's library."""

    def zeros(self, length: int, dtype: Any = "float64") -> Any:
        return DeviceArray(self, self.allocate(int(length), dtype))

    def array(self, values: Array) -> Any:
        made = DeviceArray(self, self.allocate(values.size, values.dtype), values.shape)
        made[:] = values
        return made

    def gather(self, values: DeviceArray, places: Array) -> Array:
        found = self.zeros(places.size, values.dtype)
        if places.size:
            Launch(self, gather, (places.size,), places.size)(values, self.array(places.astype(np.int64)), found)
        return found.copy().reshape(places.shape)

    @abstractmethod
    def synchronise(self) -> None: ...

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
