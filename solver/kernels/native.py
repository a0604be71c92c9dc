"""How a team's threads run a program of kernels, with no Python between them."""

from __future__ import annotations

import ctypes
import sys
from typing import Any

from llvmlite import ir
from numba.core import types
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

from surrogate_net.arrays import Array
from surrogate_net.codegen.runtime import at, invoke, kernel, loop, point

# The columns of a program. Each row is a routine, and a chain of them starts at each whose lag is NEW_CHAIN.
ADDRESS, OWN, OWN_STRIDE, GIVEN, COUNT, BATCH, LAG, PARTS = range(8)
NEW_CHAIN = -1
FRONT, ENDS = 1, 2  # the parts of a routine's work that a program may ask for
# The columns of a team's table, which has a row for each thread. The first row holds the program in hand.
_ARRIVED, _POSTED, LOCK, _PROGRAM, _LENGTH = range(5)
ROW = 16  # so that no two threads share a cache line
_PATIENCE = 20_000  # a worker gives way so many times, a few milliseconds, before it sleeps

if sys.platform == "win32":
    _GIVE_WAY = ctypes.windll.kernel32.SwitchToThread
else:
    _GIVE_WAY = ctypes.CDLL(None).sched_yield
# The addresses of what gives a core to another thread, and of what takes and frees one of the interpreter's bare locks.
SYSTEM = tuple(
    ctypes.cast(function, ctypes.c_void_p).value
    for function in (_GIVE_WAY, ctypes.pythonapi.PyThread_acquire_lock, ctypes.pythonapi.PyThread_release_lock)
)
_PROGRAM_TYPE = types.Array(types.int64, 2, "C")


@intrinsic
def unpack(_: Any, slots: Any, first: Any, kind: Any) -> Any:
    """The value of this type that starts at slots[first]: a number's bits, or an array's address and then its shape."""
    wanted = kind.instance_type

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        start = builder.extract_value(args[0], 0) if isinstance(slots, types.ArrayCTypes) else args[0]

        def slot(n: int) -> Any:
            return builder.load(builder.gep(start, [builder.add(args[1], args[1].type(n))]))

        if not isinstance(wanted, types.Array):
            return builder.bitcast(slot(0), context.get_value_type(wanted))
        array, shape = context.make_array(wanted)(context, builder), [slot(1 + n) for n in range(wanted.ndim)]
        strides = [ir.IntType(64)(wanted.dtype.bitwidth // 8)]
        for extent in reversed(shape[1:]):
            strides.insert(0, builder.mul(strides[0], extent))
        populate_array(array, builder.inttoptr(slot(0), array.data.type), shape, strides, strides[-1], None)
        return array._getvalue()

    return wanted(slots, types.intp, kind), lower


@intrinsic
def _add(_: Any, table: Any, member: Any, column: Any, amount: Any) -> Any:
    """Add to an entry and return it, in order with all that this thread reads and writes."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        index = builder.add(builder.mul(args[1], args[1].type(ROW)), args[2])
        place = builder.gep(context.make_array(table)(context, builder, args[0]).data, [index])
        return builder.add(builder.atomic_rmw("add", place, args[3], "seq_cst"), args[3])

    return types.int64(table, types.intp, types.intp, types.int64), lower


@point
def _meet(member: int, table: Array, give_way: int) -> None:
    """A thread that waits gives its core away, in case there are more threads than cores."""
    count = _add(table, member, _ARRIVED, 1)
    for other in range(len(table)):
        while _add(table, other, _ARRIVED, 0) < count:
            invoke(give_way, (0,))


@point
def _call(routine: Array, member: int, first: int, last: int, follows: bool) -> None:
    if first < last:
        own = routine[OWN] + member * routine[OWN_STRIDE]
        invoke(routine[ADDRESS], (member, first, last, int(follows), own, routine[GIVEN]))


@loop
def _work(member: int, program: Array, table: Array, give_way: int) -> None:
    """One thread's part of a program.

    A chain passes over the thread's planes as a front, with each routine `lag` planes behind the first, so that they
    are still in the cache. That leaves out `lag` planes at either end, which need a neighbour's results and come later.
    """
    members, start = len(table), 0
    while start < len(program):
        end = start + 1
        while end < len(program) and program[end, LAG] != NEW_CHAIN:
            end += 1
        count = program[start, COUNT]
        low, high = count * member // members, count * (member + 1) // members
        batch = program[start, BATCH] if end > start + 1 else count
        for front in range(low, high, batch):
            for n in range(start, end):
                lag = max(program[n, LAG], 0)
                first, last = max(front - lag, low + lag), min(front + batch, high) - lag
                if program[n, PARTS] & FRONT:
                    _call(program[at(n)], member, first, last, first > low + lag)
        for n in range(start, end):
            lag = program[n, LAG]
            if lag > 0 and program[n, PARTS] & ENDS:
                _meet(member, table, give_way)
                _call(program[at(n)], member, low, min(low + lag, high), False)
                _call(program[at(n)], member, max(high - lag, low + lag), high, False)
        _meet(member, table, give_way)
        start = end


@kernel
def lead(program: Array, table: Array, system: tuple[int, int, int]) -> None:
    """Run a program with the whole team. An empty one ends the workers."""
    table[0, _PROGRAM], table[0, _LENGTH], table[0, _LENGTH + 1] = program.ctypes.data, len(program), PARTS + 1
    for member in range(1, len(table)):
        if _add(table, member, _POSTED, 2) & 1:
            _add(table, member, _POSTED, -1)
            invoke(system[2], (table[member, LOCK],))
    _work(0, program, table, system[0])


@kernel
def serve(member: int, table: Array, system: tuple[int, int, int]) -> None:
    """A worker's life. Each program adds 2 to its count of those posted, which is odd while it sleeps.

    It stays awake between the programs of a run. A thread that is woken starts late, and often on the waker's own core.
    """
    done = 0
    while True:
        waited = 0
        while _add(table, member, _POSTED, 0) == done and waited < _PATIENCE:
            invoke(system[0], (0,))
            waited += 1
        if waited == _PATIENCE:
            if _add(table, member, _POSTED, 1) == done + 1:
                invoke(system[1], (table[member, LOCK], 1))
            else:
                _add(table, member, _POSTED, -1)
        done += 2
        if not table[0, _LENGTH]:
            return
        _work(member, unpack(table[0].ctypes, _PROGRAM, _PROGRAM_TYPE), table, system[0])
