"""How a pool's threads run a program of kernels, with no Python between them."""

import ctypes
import sys
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from surrogate_net.arrays import Array
from surrogate_net.codegen.numba_internals import populate_array
from surrogate_net.codegen.runtime import at, invoke, kernel, loop, point

# The columns of a program. Each row is a routine, and a chain of them starts at each whose lag is NEW_CHAIN.
ADDRESS, OWN, OWN_STRIDE, GIVEN, COUNT, BATCH, LAG, PARTS = range(8)
NEW_CHAIN = -1
FRONT, ENDS = 1, 2  # the parts of a routine's work that a program may ask for
# The columns of a pool's table, which has a row for each thread. Those after LOCK are used in the first row alone:
# the program in hand, how often a thread yields its core before it sleeps, and two counts that threads wait on.
_ASLEEP, LOCK, _PROGRAM, _LENGTH, _WIDTH, YIELDS, _POSTED, _ARRIVED = range(8)
ROW = 16  # so that no two threads share a cache line

if sys.platform == "win32":
    _GIVE_WAY = ctypes.windll.kernel32.SwitchToThread
else:
    _GIVE_WAY = ctypes.CDLL(None).sched_yield
# The addresses of what gives a core to another thread, and of what takes and frees one of the interpreter's bare locks.
SYSTEM = tuple(
    ctypes.cast(function, ctypes.c_void_p).value
    for function in (_GIVE_WAY, ctypes.pythonapi.PyThread_acquire_lock, ctypes.pythonapi.PyThread_release_lock)
)
_System = tuple[int, int, int]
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


def _atomic(operation: str) -> Any:
    """Change an entry and return what it was, in order with all that this thread reads and writes."""

    @intrinsic
    def change(_: Any, table: Any, thread_id: Any, column: Any, operand: Any) -> Any:
        def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            index = builder.add(builder.mul(args[1], args[1].type(ROW)), args[2])
            place = builder.gep(context.make_array(table)(context, builder, args[0]).data, [index])
            return builder.atomic_rmw(operation, place, args[3], "seq_cst")

        return types.int64(table, types.intp, types.intp, types.int64), lower

    return change


_add, _swap = _atomic("add"), _atomic("xchg")


@loop
def _wait(thread_id: int, table: Array, column: int, count: int, system: _System) -> None:
    """Until a shared count has reached `count`. Whoever else clears a thread's _ASLEEP frees its lock, once."""
    yields = 0
    while _add(table, 0, column, 0) < count:
        if yields < table[0, YIELDS]:
            invoke(system[0], (0,))
            yields += 1
        else:
            _swap(table, thread_id, _ASLEEP, 1)
            if _add(table, 0, column, 0) < count or not _swap(table, thread_id, _ASLEEP, 0):
                invoke(system[1], (table[thread_id, LOCK], 1))


@loop
def _wake(table: Array, system: _System) -> None:
    for thread_id in range(len(table)):
        if _add(table, thread_id, _ASLEEP, 0) and _swap(table, thread_id, _ASLEEP, 0):
            invoke(system[2], (table[thread_id, LOCK],))


@loop
def _meet(thread_id: int, table: Array, system: _System) -> None:
    """A barrier. The last thread to arrive wakes those that have gone to sleep."""
    arrived = _add(table, 0, _ARRIVED, 1) + 1
    missing = -arrived % len(table)
    if missing:
        _wait(thread_id, table, _ARRIVED, arrived + missing, system)
    else:
        _wake(table, system)


@point
def _call(routine: Array, thread_id: int, first: int, last: int, follows: bool) -> None:
    if first < last:
        own = routine[OWN] + thread_id * routine[OWN_STRIDE]
        invoke(routine[ADDRESS], (thread_id, first, last, int(follows), own, routine[GIVEN]))


@loop
def _work(thread_id: int, program: Array, table: Array, system: _System) -> None:
    """One thread's part of a program.

    A chain passes over the thread's planes as a front, with each routine `lag` planes behind the first, so that they
    are still in the cache. That leaves out `lag` planes at either end, which need a neighbour's results and come later.
    """
    threads, start = len(table), 0
    while start < len(program):
        end = start + 1
        while end < len(program) and program[end, LAG] != NEW_CHAIN:
            end += 1
        count = program[start, COUNT]
        low, high = count * thread_id // threads, count * (thread_id + 1) // threads
        batch = program[start, BATCH] if end > start + 1 else count
        for front in range(low, high, batch):
            for n in range(start, end):
                lag = max(program[n, LAG], 0)
                first, last = max(front - lag, low + lag), min(front + batch, high) - lag
                if program[n, PARTS] & FRONT:
                    _call(program[at(n)], thread_id, first, last, first > low + lag)
        for n in range(start, end):
            lag = program[n, LAG]
            if lag > 0 and program[n, PARTS] & ENDS:
                _meet(thread_id, table, system)
                _call(program[at(n)], thread_id, low, min(low + lag, high), False)
                _call(program[at(n)], thread_id, max(high - lag, low + lag), high, False)
        _meet(thread_id, table, system)
        start = end


@kernel
def lead(program: Array, table: Array, system: _System) -> None:
    """Run a program with the whole pool. An empty one ends the workers."""
    table[0, _PROGRAM], table[0, _LENGTH], table[0, _WIDTH] = program.ctypes.data, len(program), PARTS + 1
    _add(table, 0, _POSTED, 1)
    _wake(table, system)
    _work(0, program, table, system)


@kernel
def serve(thread_id: int, table: Array, system: _System) -> None:
    """A worker's life."""
    done = 0
    while True:
        _wait(thread_id, table, _POSTED, done + 1, system)
        if not table[0, _LENGTH]:
            return
        _work(thread_id, unpack(table[0].ctypes, _PROGRAM, _PROGRAM_TYPE), table, system)
        done += 1
