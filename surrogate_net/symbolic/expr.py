"""Expression graphs, built by ordinary arithmetic on `Expr` objects.

Equal expressions are the same object, so common subexpressions are shared as they are built. Unlike a
computer-algebra system, this keeps the order of operations, which decides both speed and rounding.
"""

import math
import threading
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from surrogate_net.errors import InputError
from surrogate_net.symbolic.operations import OPERATIONS

_INTERNED: WeakValueDictionary[Hashable, Expr] = WeakValueDictionary()
_INTERNING = threading.Lock()


@dataclass(frozen=True, eq=False)
class Column:
    """One column of a table of numbers, which "lookup" reads at a row."""

    rows: Any
    number: int


class Expr:
    """An operation on `args`, or a leaf: "constant" holds a float in `value`, "column" a Column, "variable" any key."""

    __slots__ = ("__weakref__", "args", "op", "value")
    __array_ufunc__ = None  # so that a NumPy scalar on the left defers to the methods below
    op: str
    args: tuple[Expr, ...]
    value: Any

    def __new__(cls, op: str, args: tuple[Expr, ...] = (), value: Hashable = None) -> Expr:
        node = object.__new__(cls)
        node.op, node.args, node.value = op, args, value
        with _INTERNING:
            return _INTERNED.setdefault((op, args, value), node)

    def __reduce__(self) -> tuple[Any, ...]:
        return Expr, (self.op, self.args, self.value)

    @property
    def is_constant(self) -> bool:
        return self.op == "constant"

    def __add__(self, other: Operand) -> Expr:
        return call("add", self, other)

    def __radd__(self, other: float) -> Expr:
        return call("add", other, self)

    def __sub__(self, other: Operand) -> Expr:
        return call("subtract", self, other)

    def __rsub__(self, other: float) -> Expr:
        return call("subtract", other, self)

    def __mul__(self, other: Operand) -> Expr:
        return call("multiply", self, other)

    def __rmul__(self, other: float) -> Expr:
        return call("multiply", other, self)

    def __truediv__(self, other: Operand) -> Expr:
        return call("divide", self, other)

    def __rtruediv__(self, other: float) -> Expr:
        return call("divide", other, self)

    def __neg__(self) -> Expr:
        return call("negate", self)

    def __abs__(self) -> Expr:
        return call("abs", self)

    def __pow__(self, other: Operand) -> Expr:
        """Whole and half powers become products and square roots, which vectorise."""
        exponent = as_expr(other)
        if self.is_constant or not exponent.is_constant or 2 * exponent.value % 1 or abs(exponent.value) > 64:
            return call("power", self, exponent)
        n = exponent.value
        if n < 0:
            return 1 / self**-n
        if n % 1:
            return self ** (n - 0.5) * call("sqrt", self)
        if n == 0:
            return ONE
        half = self ** (n // 2)
        return half * half * (self if n % 2 else ONE)


Operand = Expr | float
Powers = tuple[int, ...]  # of each input in a monomial


def as_expr(value: Operand) -> Expr:
    return value if isinstance(value, Expr) else Expr("constant", value=float(value))


def variable(key: Hashable) -> Expr:
    return Expr("variable", value=key)


ZERO, ONE = as_expr(0.0), as_expr(1.0)


def call(op: str, *operands: Operand) -> Expr:
    """Apply an operation, folding constants and dropping terms that change nothing."""
    args = tuple(map(as_expr, operands))
    if all(arg.is_constant for arg in args):
        with np.errstate(all="ignore"):
            value = float(OPERATIONS[op].apply(*(arg.value for arg in args)))
        if not math.isfinite(value):
            raise InputError(f"{op}({', '.join(f'{arg.value:g}' for arg in args)}) is not a finite number")
        return as_expr(value)
    a, b = args[0], args[-1]
    if op == "select" and (a.is_constant or args[1] is b):
        return b if a is ZERO else args[1]
    if op == "add" and ZERO in args:
        return a if b is ZERO else b
    if op == "subtract" and (ZERO in args or a is b):
        return ZERO if a is b else a if b is ZERO else -b
    if op == "negate" and a.op == "negate":
        return a.args[0]
    if op == "divide" and (b.is_constant or a is ZERO):
        return ZERO if a is ZERO else a * (1 / b)
    if op in ("min", "max") and a.is_constant:
        args = (b, a)  # with the number last, compiled code needs no test for NaN
    if op == "multiply":
        a, b = (b, a) if b.is_constant else (a, b)
        if a is ZERO or a is ONE:
            return ZERO if a is ZERO else b
        if a.is_constant and b.op == "multiply" and b.args[0].is_constant:
            return a * b.args[0] * b.args[1]
        args = (a, b)
    return Expr(op, args)


def total(terms: Iterable[Operand]) -> Expr:
    return sum(map(as_expr, terms), ZERO)


def clip(x: Expr, low: float, high: float) -> Expr:
    """x held within its limits, either of which may be infinite. NaN stays NaN."""
    x = x if low == -math.inf else call("max", x, low)
    return x if high == math.inf else call("min", x, high)


def horner(x: Expr, coefficients: Iterable[Operand]) -> Expr:
    """Σ coefficients[k] · x**k."""
    result = ZERO
    for coefficient in reversed(list(coefficients)):
        result = coefficient + result * x
    return result


def nested(terms: Mapping[Powers, float], inputs: Sequence[Expr]) -> Expr:
    """Σ coefficient · monomial in Horner's form, one input at a time: about one multiply-add per term."""
    if not inputs or not terms:
        return as_expr(sum(terms.values()))
    groups: dict[int, dict[Powers, float]] = defaultdict(dict)
    for powers, coefficient in terms.items():
        groups[powers[0]][powers[1:]] = coefficient
    return horner(inputs[0], [nested(groups[power], inputs[1:]) for power in range(max(groups) + 1)])


def walk(roots: Iterable[Expr]) -> list[Expr]:
    """Each node once, after its arguments. A loop, since a network's graph is deeper than Python's stack."""
    order: list[Expr] = []
    seen: set[Expr] = set()
    stack = [(root, False) for root in reversed(list(roots))]
    while stack:
        node, ready = stack.pop()
        if ready:
            order.append(node)
        elif node not in seen:
            seen.add(node)
            stack.append((node, True))
            stack.extend((arg, False) for arg in reversed(node.args))
    return order


def variables(roots: Iterable[Expr]) -> list[Any]:
    """The keys of the variables that `roots` depend on, in order of first use."""
    return [node.value for node in walk(roots) if node.op == "variable"]


def parts_before(roots: Sequence[Expr], is_late: Callable[[Expr], bool]) -> list[Expr]:
    """The largest subexpressions of `roots`, constants aside, that depend on no node for which `is_late` holds."""
    late: set[Expr] = set()
    for node in (nodes := walk(roots)):
        if is_late(node) or late.intersection(node.args):
            late.add(node)
    used = [*roots, *(arg for node in nodes if node in late for arg in node.args)]
    return [part for part in dict.fromkeys(used) if part not in late and not part.is_constant]


def rewrite(roots: Sequence[Expr], replace: Callable[[Expr], Expr | None]) -> list[Expr]:
    """Rebuild `roots` with `replace(node)` in place of each node for which that is not None."""
    new: dict[Expr, Expr] = {}
    for node in walk(roots):
        rebuilt = replace(node)
        if rebuilt is None:
            rebuilt = call(node.op, *(new[arg] for arg in node.args)) if node.args else node
        new[node] = rebuilt
    return [new[root] for root in roots]


def substitute(roots: Sequence[Expr], replacements: Mapping[Expr, Expr]) -> list[Expr]:
    return rewrite(roots, replacements.get)
