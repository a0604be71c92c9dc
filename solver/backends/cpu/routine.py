"""A kernel as a thread pool runs it: compiled for the types of its first call, and then called by its address."""

import inspect
import sys
from collections.abc import Callable, Mapping, Sequence
from itertools import compress
from types import ModuleType
from typing import Any

import numpy as np

from solver.backends.cpu import scheduler
from surrogate_net.arrays import Array
from surrogate_net.codegen.cache import load_module
from surrogate_net.codegen.python import define

# `follows` is 1 where this thread's last call ended at `first`, and nothing that it read has changed since.
RANGE = ("thread_id", "first", "last", "follows")
_MOST_SEEN = 16
_DECORATOR = "cfunc('void(intp, intp, intp, intp, CPointer(int64), CPointer(int64))')"
_IMPORTS = [
    "from numba import types",
    "from solver.backends.cpu.scheduler import unpack",
    "from surrogate_net.codegen.runtime import cfunc",
]


def _kind(value: Array | float) -> tuple[Any, int] | None:
    if not isinstance(value, np.ndarray):
        return None
    if not value.flags.c_contiguous:
        raise TypeError("a kernel's arrays must be contiguous")
    return value.dtype, value.ndim


class _Slots:
    """Named arrays and float64 numbers, as `scheduler.unpack` reads them. The arrays live while they are in here."""

    def __init__(self, names: Sequence[str], values: Sequence[Any]) -> None:
        self._names, self._kinds = names, list(map(_kind, values))
        self._starts = np.cumsum([0, *(1 + kind[1] if kind else 1 for kind in self._kinds)]).tolist()
        self.table = np.zeros(self._starts[-1], np.int64)
        self._words, self._numbers, self.address = self.table.data, self.table.view(float).data, self.table.ctypes.data
        self._number_places = [(n, self._starts[n]) for n, kind in enumerate(self._kinds) if not kind]
        # Fields take turns, and describing them is slow. So each set of arrays is kept, with its table, by their ids.
        self._seen: dict[tuple[int, ...], tuple[Sequence[Any], memoryview]] = {}
        self.fill(values)

    def fill(self, values: Sequence[Any]) -> None:
        if len(values) != len(self._kinds):
            raise TypeError(f"the kernel takes {len(self._kinds)} arguments, not {len(values)}")
        key = tuple(map(id, compress(values, self._kinds)))
        self._words[:] = (self._seen.get(key) or self._describe(key, values))[1]
        for n, start in self._number_places:
            self._numbers[start] = values[n]

    def _describe(self, key: tuple[int, ...], values: Sequence[Any]) -> tuple[Sequence[Any], memoryview]:
        words = []
        for name, kind, value in zip(self._names, self._kinds, values, strict=True):
            if _kind(value) != kind:
                raise TypeError(f"the kernel's argument {name} has changed its type")
            words += [value.ctypes.data, *value.shape] if kind else [0]
        if len(self._seen) >= _MOST_SEEN:
            self._seen.clear()
        self._seen[key] = found = tuple(values), np.array(words, np.int64).data
        return found

    def reading(self, table: str) -> tuple[list[str], list[str]]:
        """The module's lines that name the types, and the function's lines that name the values."""
        kinds = [f"types.Array(types.{kind[0]}, {kind[1]}, 'C')" if kind else "types.float64" for kind in self._kinds]
        return (
            [f"{name}_type = {kind}" for name, kind in zip(self._names, kinds, strict=True)],
            [f"{name} = unpack({table}, {n}, {name}_type)" for name, n in zip(self._names, self._starts, strict=False)],
        )


class Routine:
    """`body` deals with the items from `first` to `last` − 1, of `count`.

    `fixed` holds the arguments that never change; a list has a value for each thread of the pool. `module` makes the
    source from a function and some imports. `callees` hold the compiled functions that it calls.
    """

    def __init__(
        self,
        name: str,
        count: int,
        fixed: Mapping[str, Any],
        arguments: Sequence[str],
        body: list[str],
        module: Callable[[str, list[str]], str],
        callees: Sequence[ModuleType],
    ) -> None:
        self.count, self._name, self._arguments, self._body = count, name, arguments, body
        self._module, self._callees = module, callees
        self._given: _Slots | None = None
        threads = max((len(value) for value in fixed.values() if isinstance(value, list)), default=1)
        self._own = [
            _Slots(list(fixed), [value[thread_id] if isinstance(value, list) else value for value in fixed.values()])
            for thread_id in range(threads)
        ]
        self._tables, self.source = np.array([slots.table for slots in self._own]), ""
        self._row: list[int] = []

    @classmethod
    def of(cls, function: Any, count: int, *callees: ModuleType, **fixed: Any) -> Routine:
        """For a compiled function. Its other parameters are those in RANGE, and then the arguments of each call."""
        name, names, home = function.__name__, list(inspect.signature(function.py_func).parameters), function.__module__

        def module(text: str, imports: list[str]) -> str:
            return "\n".join([f"from {home} import {name}", *imports, "", "", text, ""])

        arguments = [one for one in names if one not in (*RANGE, *fixed)]
        body = [f"{name}({', '.join(names)})"]
        return cls(name.strip("_"), count, fixed, arguments, body, module, [sys.modules[home], *callees])

    def bound(self, values: Sequence[Array | float]) -> list[int]:
        """Compile on first use, and return the function and argument pointers. They hold until the next call."""
        if self._given:
            self._given.fill(values)
            return self._row
        given = _Slots(self._arguments, values)
        (own_types, own), (given_types, others) = self._own[0].reading("own_slots"), given.reading("slots")
        function = define(_DECORATOR, "run", [*RANGE, "own_slots", "slots"], own + others + self._body)
        self.source = self._module(function, [*_IMPORTS, "", *own_types, *given_types])
        address = load_module(self._name, self.source, scheduler, *self._callees).run.address
        self._row = [address, self._tables.ctypes.data, self._tables.strides[0] * (len(self._own) > 1), given.address]
        self._given = given
        return self._row
