"""A Python module that needs only NumPy and numba."""

import builtins
import keyword
from collections.abc import Sequence
from itertools import batched

from surrogate_net.arrays import Array
from surrogate_net.exporting.language import LINE_BYTES, Interface, Language, Lines, Routine, indented

_HEAD = """\
import numba
import numpy as np

real = np.{precision}
options = {{"error_model": "numpy", "fastmath": {{"contract"}}, "nogil": True}}
compiled, inlined = numba.njit(**options), numba.njit(inline="always", **options)


@compiled
def {name}_max_or_first(a, b):
    return b if a < b else a


@compiled
def {name}_min_or_first(a, b):
    return b if b < a else a


@compiled
def {name}_or_nan(a, b):
    return a if b == b else b


@compiled
def {name}_not_finite(a):
    return np.int32(not np.isfinite(a))


@compiled
def {name}_two_to(n):
    return np.int{bits}((n + {bias}) << {mantissa}).view(real)"""

_PUBLIC = '''\
@compiled
def {name}_point(x, y):
    """One row. Returns 1 if the exact network gave the answer in place of a surrogate."""
    fallen = np.zeros(1, np.intp)
    {point}(x, y, fallen)
    return fallen[0]


@compiled
def {name}_count(x, y):
    """Fill y from x, both tables in C order. Returns how many rows fell back to the exact network."""
    if x.shape[1] != {inputs} or y.shape != (len(x), {outputs}):
        raise ValueError("x must be shaped (n, {inputs}), and y (n, {outputs})")
    fallen = np.zeros(1, np.intp)
    {rows}(len(x), x.reshape(-1), y.reshape(-1), fallen)
    return fallen[0]


def {name}(x):
    """(n, {inputs}) -> (n, {outputs})"""
    x = np.ascontiguousarray(np.atleast_2d(x), real)
    y = np.empty((len(x), {outputs}), real)
    {name}_count(x, y)
    return y'''


class Python(Language):
    reserved = frozenset([*keyword.kwlist, *dir(builtins)])
    compiles_on_use = True
    comments = r'(?s)""".*?"""|"[^"\n]*"'

    def number(self, value: float) -> str:
        return self.figure(value) if self.precision == "float64" else f"real({self.figure(value)})"

    def spell(self, name: str, args: Sequence[str]) -> str:
        match name:
            case "or_nan" | "max_or_first" | "min_or_first":
                return f"{self.name}_{name}({', '.join(args)})"
            case "select":
                return f"({args[1]} if {args[0]} else {args[2]})"
            case "nearest":
                return f"np.rint({args[0]})"
            case "two_to_nearest":
                return f"{self.name}_two_to(np.int32(np.rint({args[0]})))"
            case "whole":
                name = "int32"
            case "real":
                return f"real({args[0]})"
        return f"np.{name}({', '.join(args)})"

    def item(self, array: str, index: str | int) -> str:
        """An unsigned index spares the test for a negative one, which would stop a loop from vectorising."""
        return f"{array}[{index if str(index).isalnum() else f'np.uintp({index})'}]"

    def tail(self, array: str, index: str | int) -> str:
        return f"{array}[{index} :]"

    def held(self, value: str, last: int) -> str:
        return f"np.int32({self.name}_min_or_first({self.name}_max_or_first(real(0), {value}), real({last})))"

    def choose(self, condition: str, a: str, b: str) -> str:
        return f"({a} if {condition} else {b})"

    def least(self, a: str, b: str | int) -> str:
        return f"min({a}, {b})"

    def gap(self, array: str) -> str:
        return f"-np.intp({array}.ctypes.data) % {LINE_BYTES} // {array}.itemsize"

    def loop(self, index: str, count: str | int, body: Lines, step: str | int = 1, first: str | int = 0) -> Lines:
        bounds = count if (first, step) == (0, 1) else f"{first}, {count}, {step}"
        return [f"for {index} in range({bounds}):", *indented(body)]

    def when(self, condition: str, body: Lines, otherwise: Sequence[str] = ()) -> Lines:
        return [f"if {condition}:", *indented(body), *(["else:", *indented(otherwise)] if otherwise else [])]

    def _routine(self, routine: Routine, code: str) -> Lines:
        """numba optimises all the callees again at each level of calls, so a level with one caller is inlined."""
        is_level = any(line.lstrip().startswith(f"{self.name}_") for line in routine.body)
        decorator = "@inlined" if is_level and code.count(f"{routine.name}(") <= 1 else "@compiled"
        types = {"real": "real", "index": "np.intp", "int32": "np.int32"}
        arrays = [f"{name} = np.empty({size}, {types[kind]})" for name, (kind, size) in routine.arrays.items()]
        return [decorator, f"def {routine.name}({', '.join(routine.arguments)}):", *indented(arrays + routine.body)]

    def _constant(self, name: str, values: Array) -> Lines:
        real = values.dtype.kind == "f"
        items = self.figures(values) if real else list(map(str, values.tolist()))
        rows = (", ".join(row) + "," for row in batched(items, 8, strict=False))
        return [f"{name} = np.array([", *indented(rows), f"], {'real' if real else 'np.int32'})"]

    def files(self, interface: Interface, data: dict[str, Array], routines: Sequence[Routine]) -> list[str]:
        (point, rows), info = routines[-2:], self.info
        sizes = {"precision": self.precision, "bits": info.bits, "mantissa": info.nmant, "bias": self.bias}
        code = "".join(line for routine in routines for line in routine.body)
        parts = [
            "\n".join(['"""', *interface.about, '"""', "", _HEAD.format(name=self.name, **sizes)]),
            *("\n".join(self._constant(*item)) for item in data.items()),
            *("\n".join(self._routine(routine, code)) for routine in routines),
            _PUBLIC.format(name=self.name, point=point.name, rows=rows.name, **interface._asdict()),
        ]
        return ["\n\n\n".join(parts) + "\n"]
