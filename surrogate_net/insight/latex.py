"""Formulas as LaTeX, for amsmath."""

import re
from collections.abc import Sequence

from surrogate_net.symbolic.expr import Expr
from surrogate_net.symbolic.formula import Formula
from surrogate_net.symbolic.printing import ATOM, Printer

_BUILT_IN = ("exp", "log", "sin", "cos", "tanh", "min", "max")
_ESCAPES = {"\\": r"\textbackslash{}", "^": r"\^{}", "~": r"\~{}"} | {mark: f"\\{mark}" for mark in "#$%&_{}"}


def symbol(name: str) -> str:
    if match := re.fullmatch(r"([A-Za-z])_?(\d*)", name):
        return f"{match[1]}_{{{match[2]}}}" if match[2] else match[1]
    return rf"\text{{{''.join(_ESCAPES.get(letter, letter) for letter in ' '.join(name.split()))}}}"


class _Latex(Printer):
    infix = Printer.infix | {"multiply": (r" \cdot ", Printer.infix["multiply"][1])}

    def number(self, value: float) -> str:
        mantissa, _, exponent = super().number(value).partition("e")
        return rf"{mantissa} \times 10^{{{int(exponent)}}}" if exponent else mantissa

    def group(self, text: str) -> str:
        return rf"\left({text}\right)"

    def function(self, name: str, args: Sequence[str]) -> str:
        special = {"sqrt": r"\sqrt{{{}}}", "abs": r"\left|{}\right|", "power": r"\left({}\right)^{{{}}}"}
        if name in special:
            return special[name].format(*args)
        return (f"\\{name}" if name in _BUILT_IN else rf"\operatorname{{{name}}}") + self.group(", ".join(args))

    def _spell(self, node: Expr, printed: dict[Expr, tuple[str, int]]) -> tuple[str, int]:
        if node.op != "divide":
            return super()._spell(node, printed)
        above, below = (self._operand(arg, printed, 0) for arg in node.args)
        return rf"\frac{{{above}}}{{{below}}}", ATOM


def latex(formula: Formula, inputs: Sequence[str], outputs: Sequence[str], digits: int) -> str:
    pairs = formula.definitions(inputs, outputs, _Latex(digits), symbol)
    lines = " \\\\\n".join(f"  {name} &= {value}" for name, value in pairs)
    return f"\\begin{{align*}}\n{lines}\n\\end{{align*}}"
