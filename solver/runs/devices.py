"""The choice of a back end: the device that `--device` names, and the ranks that share a run."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from solver.grid.backend import Device
from solver.grid.ranks import Ranks
from surrogate_net.errors import missing_extra, unknown


def open_device(device: str | Device) -> Device:
    if isinstance(device, Device):
        return device
    if device == "cpu":
        from solver.backends.cpu.backend import Cpu

        return Cpu()
    if device == "numpy":
        from solver.backends.numpy.backend import Numpy

        return Numpy()
    if device != "cuda":
        raise unknown("device", device, ("cpu", "cuda", "numpy"))
    try:
        from solver.backends.cuda.cupy_device import first_device

        return first_device()
    except (ImportError, RuntimeError) as error:
        raise missing_extra("the device 'cuda' needs an NVIDIA GPU with a driver for CUDA 13", "cuda", error) from None


@contextmanager
def open_ranks(comm: Any, split: tuple[int, int] | None) -> Iterator[Ranks]:
    """From an mpi4py communicator, or None."""
    if comm is None:
        ranks = Ranks()
    else:
        from solver.backends.mpi.communicator import MpiRanks

        ranks = MpiRanks(comm.Dup())  # so that no message meets one of the caller's
    ranks.split = split
    yield ranks
    ranks.close()  # not after an error, when messages may be under way
