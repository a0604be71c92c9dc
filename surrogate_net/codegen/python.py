"""Expressions as numba source over vectors. Networks, surrogates and the solver's stencils all pass through here."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from surrogate_net.codegen.elementary import LIBRARY, VECTOR
from surrogate_net.symbolic.expr import Column, Expr, variable
from surrogate_net.symbolic.printing import Printer

HEADER = """\
from math import cos, erf, exp, floor, log, log1p, pow, sin, sqrt, tanh

from numpy import float32, float64, int32

from surrogate_net.codegen.runtime import at, convert, kernel, load, load_column, lookup, loop
from surrogate_net.codegen.runtime import max_or_first, maximum, min_or_first, minimum, nearest, point, prefetch
from surrogate_net.codegen.runtime import select, broadcast, store, two_to_nearest"""

_SPELLING = {"max": "maximum", "min": "minimum", "power": "pow"}


def block(opening: str, body: Iterable[str]) -> list[str]:
    return [f"{opening}:", *(f"    {line}" for line in body)]


def define(decorator: str, name: str, arguments: Iterable[str], body: Iterable[str]) -> str:
    return "\n".join([f"@{decorator}", *block(f"def {name}({', '.join(arguments)})", body)])


class NumbaPrinter(Printer):
    """Prints code of one precision, and collects the helper functions that the code calls."""

    def __init__(self, precision: str, libm: bool = False) -> None:
        super().__init__()
        self.precision, self.libm = precision, libm
        self._helpers: dict[str, str] = {}

    def function(self, name: str, args: Sequence[str]) -> str:
        composed = LIBRARY if self.libm else VECTOR
        if name in composed and name not in self._helpers:
            formula = composed[name](variable("x"), self.precision)
            self._helpers[name] = self.point_function(name, ["x"], [formula], lanes=0)
        if name == "convert":
            args = [*args, f"{self.precision}(0)"]
        return f"{_SPELLING.get(name, name)}({', '.join(args)})"

    def column(self, column: Column) -> str:
        """A table's rows lie at the start of `weights`."""
        return f"weights, {column.number}, {column.rows.shape[1]}"

    def broadcast(self, number: str, lanes: int) -> str:
        return f"broadcast({self.precision}({number}), {lanes})"

    def vectors(
        self, roots: Sequence[Expr], leaf: Callable[[Any], str], lanes: int, labels: Mapping[Expr, str] | None = None
    ) -> tuple[list[str], list[str]]:
        """The lines that must come first, and the text of each root as a vector."""
        steps, values = self.statements(roots, leaf, labels=labels)
        pairs = zip(roots, values, strict=True)
        return (
            [f"{name} = {value}" for name, value in steps],
            [self.broadcast(value, lanes) if root.is_constant else value for root, value in pairs],
        )

    def point_function(
        self,
        name: str,
        arguments: Sequence[str],
        results: Sequence[Expr],
        lanes: int,
        leaf: Callable[[Any], str] = str,
    ) -> str:
        lines, values = self.vectors(results, leaf, lanes)
        return define("point", name, arguments, [*lines, f"return {', '.join(values)}"])

    def module(self, title: str, parts: Iterable[str], imports: Iterable[str] = ()) -> str:
        """A whole module. `parts` must be printed already, so that their helpers are known."""
        header = "\n".join([f'"""{title}"""', "", HEADER, *imports])
        return "\n\n\n".join([header, *self._helpers.values(), *parts]) + "\n"
