"""Where a simulation's fields live, and where its loops run."""

from __future__ import annotations

from collections.abc import Callable
from typing import ParamSpec, TypeVar

from solver.backends.machine import free_memory
from surrogate_net.arrays import Array, aligned_zeros
from surrogate_net.errors import missing_extra, unknown

_Arguments = ParamSpec("_Arguments")
_Part = TypeVar("_Part")


class Device:
    """The CPU, whose arrays are NumPy's. Another device's arrays are read with `np.asarray` or by index."""

    name = "cpu"
    gpu: str | None = None  # the card's name

    def build(self, kind: Callable[_Arguments, _Part], *args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Part:
        """An object of the class `kind`, or of the class that does its job on this device."""
        return kind(*args, **kwargs)

    def array(self, values: Array) -> Array:
        return values

    def fields(self, count: int, length: int, precision: str) -> list[Array]:
        return list(aligned_zeros(count * length, precision).reshape(count, length))

    def free_bytes(self) -> int:
        return free_memory()

    def wait(self) -> None:
        """Return once all the work that was asked for is done."""


CPU = Device()


def open_device(device: str | Device) -> Device:
    if isinstance(device, Device):
        return device
    if device not in ("cpu", "cuda"):
        raise unknown("device", device, ("cpu", "cuda"))
    if device == "cpu":
        return CPU
    try:
        from solver.backends.cuda.device import first_device

        return first_device()
    except (ImportError, RuntimeError) as error:
        raise missing_extra("the device 'cuda' needs an NVIDIA GPU with a driver for CUDA 13", "cuda", error) from None
