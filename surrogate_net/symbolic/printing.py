"""Expression graphs as lines of text. A subclass for each language spells numbers and calls its own way."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import count
from typing import Any, ClassVar

from surrogate_net.symbolic.evaluate import use_counts
from surrogate_net.symbolic.expr import Column, Expr, walk

_COMPARISON, _SUM, _PRODUCT, ATOM = range(4)
_MAX_DEPTH, _MAX_LENGTH = 40, 1500  # a deeper or longer expression is split, for parsers and compilers


class Printer:
    """Prints the text that `parse` reads. Numbers keep `digits` figures, or every bit if that is None."""

    infix: ClassVar[dict[str, tuple[str, int]]] = {
        "add": (" + ", _SUM),
        "subtract": (" - ", _SUM),
        "multiply": ("*", _PRODUCT),
        "divide": ("/", _PRODUCT),
        "less": (" < ", _COMPARISON),
        "equal": (" == ", _COMPARISON),
    }

    def __init__(self, digits: int | None = None) -> None:
        self.digits = digits

    def number(self, value: float) -> str:
        """A number that is not negative."""
        return repr(value) if self.digits is None else f"{value:.{self.digits}g}"

    def function(self, name: str, args: Sequence[str]) -> str:
        return f"{name}({', '.join(args)})"

    def column(self, column: Column) -> str:
        """The first argument of "lookup"."""
        return f"column_{column.number}"

    def group(self, text: str) -> str:
        return f"({text})"

    def statements(
        self,
        roots: Sequence[Expr],
        leaf: Callable[[Any], str] = str,
        names: Iterator[str] | None = None,
        named: dict[Expr, str] | None = None,
        labels: Mapping[Expr, str] | None = None,
    ) -> tuple[list[tuple[str, str]], list[str]]:
        """(name, value) for each shared subexpression in order, and the text of each root in those names.

        `named` is filled with the name of each such subexpression. One in `labels` has that name, and a line even
        if it is used once, unless it is a variable.
        """
        names = names or (f"t{n}" for n in count(1))
        uses, labels = use_counts(roots), labels or {}
        lines: list[tuple[str, str]] = []
        printed: dict[Expr, tuple[str, int]] = {}
        depth: dict[Expr, int] = {}
        for node in walk(roots):
            depth[node] = 1 + max((depth[arg] for arg in node.args), default=0)
            if node.op == "variable":
                printed[node] = leaf(node.value), ATOM
            elif node.op == "column":
                printed[node] = self.column(node.value), ATOM
            elif node.args:
                printed[node] = self._spell(node, printed)
            else:
                continue
            text, binds = printed[node]
            due = uses[node] > 1 or depth[node] > _MAX_DEPTH or len(text) > _MAX_LENGTH
            due = due or (node in labels and bool(node.args))
            if due and binds > _COMPARISON and (node.args or text.endswith(")")):  # only numbers get names
                lines.append((labels.get(node) or next(names), text))
                printed[node], depth[node] = (lines[-1][0], ATOM), 1
                if named is not None:
                    named[node] = lines[-1][0]
        return lines, [self._operand(root, printed, _COMPARISON) for root in roots]

    def inline(self, root: Expr, leaf: Callable[[Any], str]) -> str:
        """A small expression on one line."""
        printed: dict[Expr, tuple[str, int]] = {}
        for node in walk([root]):
            if not node.is_constant:
                printed[node] = self._spell(node, printed) if node.args else (leaf(node.value), ATOM)
        return self._operand(root, printed, _COMPARISON)

    def _operand(self, node: Expr, printed: dict[Expr, tuple[str, int]], needs: int) -> str:
        if node.is_constant:
            text, binds = self.number(abs(node.value)), ATOM
            if node.value < 0:
                text, binds = f"-{text}", _SUM
        else:
            text, binds = printed[node]
        return text if binds >= needs else self.group(text)

    def _spell(self, node: Expr, printed: dict[Expr, tuple[str, int]]) -> tuple[str, int]:
        """The text of one operation and how tightly it binds. Brackets keep the order of evaluation."""

        def operand(arg: Expr, needs: int) -> str:
            return self._operand(arg, printed, needs)

        if node.op == "negate":
            return f"-{operand(node.args[0], ATOM)}", _SUM
        if node.op not in self.infix:
            return self.function(node.op, [operand(arg, _COMPARISON) for arg in node.args]), ATOM
        (sign, binds), (left, right) = self.infix[node.op], node.args
        if binds == _PRODUCT and left.is_constant and left.value < 0:
            return f"{operand(left, _COMPARISON)}{sign}{operand(right, ATOM)}", _SUM
        if node.op == "add" and _leads_with_minus(right) and (text := operand(right, _COMPARISON)).startswith("-"):
            return f"{operand(left, _SUM)} - {text[1:]}", _SUM
        return f"{operand(left, binds)}{sign}{operand(right, binds + 1)}", binds


def _leads_with_minus(node: Expr) -> bool:
    """Whether `node` is a negative number, or one times something: a + (−2*b) reads better as a − 2*b."""
    first = node.args[0] if node.op == "multiply" else node
    return first.is_constant and first.value < 0
