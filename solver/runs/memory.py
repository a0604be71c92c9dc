"""The memory that a case needs, checked before any is taken. The counts are measured peaks, rounded up."""

from solver.backends.cpu.thread_pool import default_threads
from solver.backends.machine import free_address_space
from solver.case.case import Case
from solver.grid.backend import Device
from solver.grid.grid import AXES, Grid
from solver.physics.closures.definition import Closure
from solver.physics.fields import FIELDS
from solver.physics.homogeneity import homogeneous_axes
from solver.physics.step import needed_fields
from surrogate_net.errors import InputError

_MORE_FIELDS = 10  # the pressure solve's pivots, the distance to bodies, a copy to retake a step from, and set-up
# Planes of float64, which outweigh the fields of a thin grid: boundary values and the tables of the pressure solve,
# and the fluxes that each thread keeps.
_PLANES, _PLANES_PER_THREAD = 32, 10
_SUMS, _MEANS = 22, 34  # arrays of float64 for statistics: with a field's padding, and without it
_SCALAR_SUMS = 8
_PROFILES = 5000  # that the batches of all the profiles take, while their sampling errors are estimated
_MATRICES = 8  # of float64, while the eigenvectors of an axis are found
# For each cell along a transformed axis, if that goes by a convolution: the weights, and each thread's buffers.
_LINE_BYTES, _LINE_BYTES_PER_THREAD = 640, 832


def _statistics_bytes(case: Case, grid: Grid) -> int:
    if case.statistics.start is None:
        return 0
    planes, rows, columns, _, pitch, _ = grid.layout.tolist()
    kept = sorted(set(AXES) - set(homogeneous_axes(case)))
    more = _SCALAR_SUMS * len(case.scalars)
    sums = planes * (rows if grid.order[1] in kept else 1) * ((_SUMS + more) * pitch + (_MEANS + 2 * more) * columns)
    return 8 * (sums + (_PROFILES * grid.whole.cells[kept[0]] if len(kept) == 1 else 0))


def _transform_bytes(grid: Grid, threads: int, device: Device) -> int:
    _, middle, fast = grid.order
    cells = grid.whole.cells
    lines = (_LINE_BYTES + _LINE_BYTES_PER_THREAD * threads) * (cells[middle] + cells[fast])
    return lines + 8 * _MATRICES * sum(cells[axis] ** 2 for axis in device.dense_axes(grid))


def needed_bytes(case: Case, grid: Grid, closure: Closure, device: Device) -> int:
    """By one rank, from set-up to output."""
    fields = len(needed_fields(case, grid, closure)) + _MORE_FIELDS + device.working_fields
    own = closure.fields(case.closure.update)
    fields += 2 * sum(FIELDS[name].is_saved for name in own)  # in that copy, and in the output
    fields += 3 * len(case.scalars)  # likewise, with any wall diffusivity
    threads = min(default_threads(grid.count, grid.ranks.on_cores), grid.shape[0])
    planes = 8 * (_PLANES + _PLANES_PER_THREAD * threads) * int(grid.layout[3])
    return fields * grid.field_bytes + planes + _statistics_bytes(case, grid) + _transform_bytes(grid, threads, device)


def require_memory(case: Case, grid: Grid, closure: Closure, device: Device) -> None:
    own = needed_bytes(case, grid, closure, device)
    for needed, free in ((own * grid.ranks.on_machine, device.free_bytes()), (own, free_address_space())):
        if needed > free:
            cells = list(grid.whole.cells)
            raise InputError(
                f"grid.cells = {cells} needs {needed / 1e9:,.2f} GB of memory, and {free / 1e9:.2f} GB is free"
            )
