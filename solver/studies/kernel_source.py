"""`kernel`: the closure's loop, as it is compiled for a case."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, cast

from solver.backends.cpu.network_kernel import CpuNetworkKernel
from solver.case.case import Case, load_case
from solver.runs.progress import Bars
from solver.runs.simulation import Simulation
from solver.runs.surrogates import ready_closure
from surrogate_net.errors import InputError


def kernel(
    case: Case | str | Path,
    mode: str | None = None,
    *,
    closure: str | Path | None = None,
    settings: Mapping[str, Any] | None = None,
    progress: bool = False,
) -> str:
    """The Python source that numba compiles for the CPU: the loop over the grid, and then the network that it calls."""
    case = load_case(case, settings, closure=closure, mode=mode)
    model = Simulation(case, 1, ready_closure(case, None, Bars(progress))).closure
    if not model.kernels:
        raise InputError(f"the closure {model.closure.name!r} is zero, so it has no loop; name another with --closure")
    loops = filter(None, [*model.kernels, model.kernel_within_step])
    return "\n\n".join(cast(CpuNetworkKernel, loop).source for loop in loops)
