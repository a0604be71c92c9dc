"""A function from inputs x0, x1, … to outputs y0, y1, …, held as expressions."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count

import numpy as np

from surrogate_net.arrays import Array
from surrogate_net.errors import InputError
from surrogate_net.symbolic.evaluate import cost, evaluate
from surrogate_net.symbolic.expr import Expr, variable
from surrogate_net.symbolic.parse import parse
from surrogate_net.symbolic.printing import Printer
from surrogate_net.symbolic.shifting import shifted

_CHUNK = 8192  # rows at a time, so that the intermediate arrays stay in cache


def input_variables(inputs: int) -> list[Expr]:
    """The inputs of a formula: variables whose keys are their column numbers."""
    return [variable(column) for column in range(inputs)]


@dataclass(frozen=True)
class Formula:
    inputs: int
    expressions: tuple[Expr, ...]

    @cached_property
    def cost(self) -> float:
        return cost(self.expressions)

    def predict(self, x: Array) -> Array:
        """The outputs for rows of inputs, computed by NumPy in the precision of `x`."""
        y = np.empty((len(x), len(self.expressions)), x.dtype)
        with np.errstate(all="ignore"):
            for start in range(0, len(x), _CHUNK):
                columns = np.ascontiguousarray(x[start : start + _CHUNK].T)
                for output, values in enumerate(evaluate(self.expressions, columns.__getitem__)):
                    y[start : start + _CHUNK, output] = values
        return y

    def shifted(self, offsets: Array) -> Formula:
        """The same function of x − offsets."""
        return Formula(self.inputs, tuple(shifted(self.expressions, offsets.tolist())))

    def definitions(
        self,
        inputs: Sequence[str],
        outputs: Sequence[str],
        printer: Printer,
        named: dict[Expr, str] | None = None,
        prefix: str = "h",
    ) -> list[tuple[str, str]]:
        """(name, value) for the shared values h1, h2, … and then for the outputs. Closures take t1 … t10."""
        spare = (name for n in count(1) if (name := f"{prefix}{n}") not in (*inputs, *outputs))
        steps, results = printer.statements(self.expressions, inputs.__getitem__, spare, named)
        return [*steps, *zip(outputs, results, strict=True)]

    def lines(self, inputs: Sequence[str] = (), outputs: Sequence[str] = (), digits: int | None = None) -> list[str]:
        """Lines of the form "name = value", the outputs last. `from_lines` reads them if given no names."""
        prefix = "h" if inputs else "t"  # the text without names is stored and hashed
        inputs = inputs or [f"x{n}" for n in range(self.inputs)]
        outputs = outputs or [f"y{n}" for n in range(len(self.expressions))]
        return [f"{name} = {value}" for name, value in self.definitions(inputs, outputs, Printer(digits), None, prefix)]

    @classmethod
    def from_lines(cls, lines: Iterable[str], inputs: int, outputs: int) -> Formula:
        names = {f"x{n}": x for n, x in enumerate(input_variables(inputs))}
        for line in lines:
            name, _, value = line.partition("=")
            names[name.strip()] = parse(value, names)
        if missing := [f"y{n}" for n in range(outputs) if f"y{n}" not in names]:
            raise InputError(f"the formula does not define {missing[0]}")
        return cls(inputs, tuple(names[f"y{n}"] for n in range(outputs)))
