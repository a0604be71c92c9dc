"""The solves of `backends.tridiagonal`, with a thread for each line."""

import operator
from typing import Any

from llvmlite import ir
from numba import cuda, types
from numba.cuda.extending import lower_builtin, type_callable
from numpy import float64

from solver.backends import tridiagonal
from surrogate_net.arrays import Array

_AHEAD = 8  # planes, since there are too few threads to hide the wait for each
_inlined = cuda.jit(device=True, inline="always")


def _prefetch(array: Array, index: int) -> None:
    """Ask for array[index] to be brought into the cache."""


@lower_builtin(_prefetch, types.CPointer, types.intp)
def _lower_prefetch(context: Any, builder: Any, signature: Any, args: Any) -> None:
    address = builder.ptrtoint(builder.gep(args[0], [args[1]]), ir.IntType(64))
    builder.asm(ir.FunctionType(ir.VoidType(), [address.type]), "prefetch.L1 [$0];", "l", [address], True)


type_callable(_prefetch)(lambda _: lambda array, index: types.void)
_load = _inlined(lambda array, index, lanes: array[index])
_thomas = _inlined(tridiagonal.thomas(_prefetch, _AHEAD, shares_pivots=False))
_add_up, _solve_mean = _inlined(tridiagonal.cyclic_sums(_prefetch, _AHEAD)), _inlined(tridiagonal.solve_mean)
_recur = _inlined(tridiagonal.cyclic_recursions(_load, operator.setitem, _prefetch, 1, _AHEAD))


# fmt: off
def thomas(
    planes: int, rows: int, width: int, plane: int, pitch: int, origin: int,
    bottom: int, factors: Array, pivots: Array, pivot_plane: int, pivot_line: int, field: Array,
) -> None:
    # fmt: on
    m = cuda.grid(1)
    if m < rows * width:
        line = origin + m // width * pitch + m % width, 1, planes, plane
        _thomas(field, line, bottom, factors, pivots, m * pivot_line, pivot_plane)


def cyclic(
    planes: int, rows: int, width: int, plane: int, pitch: int, origin: int, tables: Array, field: Array
) -> None:
    m = cuda.grid(1)
    if m < rows * width:
        line, sums = (origin + m // width * pitch + m % width, 1, planes, plane), cuda.local.array((2, 1), float64)
        _add_up(field, line, tables, m, sums)
        _recur(field, line, 0, tables, m, rows * width, sums, False)
        if tables[m] == 0:
            _solve_mean(field, line[0], planes, plane)
