"""Kernels, bound to their threads and to the arguments that never change."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, cast

from solver.backends.cuda.memory import DeviceArray
from solver.grid.grid import Grid

if TYPE_CHECKING:
    from solver.backends.cuda.gpu import Gpu

Extents = tuple[int, ...]
Function = Callable[..., None]
Launcher = Callable[[Extents, Extents, tuple[Any, ...]], None]  # takes the blocks, the threads of each, and arguments

_BLOCK, _LINE_BLOCK = (32, 4, 2), 64
_MOST_THREADS = 256


def gpu_of(grid: Grid) -> Gpu:
    return cast("Gpu", grid.device)


def _block(extents: Extents) -> Extents:
    """A small brick, whose threads share their neighbours in cache. Rows that a flat grid lacks go to planes."""
    if len(extents) == 1:
        return (min(extents[0], _LINE_BLOCK),)
    wide, high = min(extents[0], _BLOCK[0]), min(extents[1], _BLOCK[1])
    return (wide, high, min(extents[-1], _MOST_THREADS // (_BLOCK[0] * high)))[: len(extents)]


class Kernel:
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
