"""The memory that a case needs, checked before any is taken."""

from __future__ import annotations

from solver.closures.definition import Closure
from solver.kernels.grid import Grid
from solver.setup.case import Case
from surrogate_net.errors import InputError

FIELDS = 11  # three sets of velocity, ν_t and the pressure's potential
_MORE_FIELDS = 7  # the pressure, its pivots, the distance to bodies, and what set-up and messages between ranks take
_DYNAMIC_FIELDS, _AVERAGED_FIELDS = 15, 42


def require_memory(case: Case, grid: Grid, closure: Closure) -> None:
    needed = (FIELDS + _MORE_FIELDS + _DYNAMIC_FIELDS * closure.is_dynamic + 3 * closure.more_fields) * grid.field_bytes
    if case.statistics.start is not None:
        rows_kept = grid.order[1] in grid.bounded or case.bodies
        needed += _AVERAGED_FIELDS * 8 * grid.count // (1 if rows_kept else grid.shape[1])
    if (needed := needed * grid.ranks.on_machine) > (free := grid.device.free_bytes()):
        cells = list(grid.whole.cells)
        raise InputError(
            f"grid.cells = {cells} needs {needed / 1e9:,.1f} GB of memory, and {free / 1e9:.1f} GB is free"
        )
