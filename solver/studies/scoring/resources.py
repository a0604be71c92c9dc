"""The threads, device and progress bars that a job of many runs uses."""

from typing import NamedTuple

from solver.backends.cpu.thread_pool import check_threads
from solver.runs.devices import open_device
from solver.runs.progress import Bars


class Resources(NamedTuple):
    threads: int | None
    device: str
    bars: Bars

    @classmethod
    def checked(cls, threads: int | None = None, device: str = "cpu", progress: bool = False) -> Resources:
        open_device(device)
        return cls(None if threads is None else check_threads(threads), device, Bars(progress))
