"""What a long job of many runs may use."""

from __future__ import annotations

from typing import NamedTuple

from solver.kernels.device import open_device
from solver.kernels.team import check_threads
from solver.runs.progress import Bars


class Means(NamedTuple):
    threads: int | None
    device: str
    bars: Bars

    @classmethod
    def checked(cls, threads: int | None = None, device: str = "cpu", progress: bool = False) -> Means:
        open_device(device)
        return cls(None if threads is None else check_threads(threads), device, Bars(progress))
