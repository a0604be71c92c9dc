"""Formulas from text. Only numbers, known names, arithmetic and listed functions pass: nothing is run."""

import ast
import math
import operator
import re
import warnings
from collections.abc import Callable, Iterable, Mapping

from surrogate_net.errors import InputError, unknown
from surrogate_net.symbolic.expr import Expr, as_expr, call
from surrogate_net.symbolic.operations import FUNCTIONS

MAX_LENGTH = 10_000
MAX_DEPTH = 200
_COMMA = "a comma can only part a function's arguments; write decimals with a point"

_BINARY: dict[type[ast.operator], Callable[[Expr, Expr], Expr]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
}
_CHOICES: dict[type[ast.cmpop], Callable[[Expr, Expr, Expr, Expr], Expr]] = {
    ast.Lt: lambda a, b, then, otherwise: call("select", call("less", a, b), then, otherwise),
    ast.Gt: lambda a, b, then, otherwise: call("select", call("less", b, a), then, otherwise),
    ast.LtE: lambda a, b, then, otherwise: call("select", call("less", b, a), otherwise, then),
    ast.GtE: lambda a, b, then, otherwise: call("select", call("less", a, b), otherwise, then),
    ast.Eq: lambda a, b, then, otherwise: call("select", call("equal", a, b), then, otherwise),
}


def parse(text: str, names: Mapping[str, Expr]) -> Expr:
    """The expression that `text` spells, with each name replaced by its entry in `names`."""
    if len(text) > MAX_LENGTH:
        raise InputError(f"a formula may have {MAX_LENGTH} characters at most, and this has {len(text)}")
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(" ".join(text.split()), mode="eval")
        return _convert(tree.body, {"pi": as_expr(math.pi), **names}, MAX_DEPTH)
    except (SyntaxError, RecursionError, MemoryError, OverflowError) as error:
        cause = _COMMA if re.search(r"\d,0\d", text) else getattr(error, "msg", error)
        raise InputError(f"cannot read the formula {text[:80]!r}: {cause}") from None


def parse_lines(lines: Iterable[str], names: Mapping[str, Expr]) -> Expr:
    """The last of several formulas, each of which may start with "name =" for the later ones to use."""
    known, value = dict(names), None
    for line in filter(str.strip, lines):
        name, formula = re.fullmatch(r"(?s)(?:\s*(\w+)\s*=(?!=))?(.*)", line).groups()  # type: ignore[union-attr]
        value = parse(formula, known)
        known |= {name: value} if name else {}
    if value is None:
        raise InputError("the formula is empty")
    return value


def _convert(node: ast.expr, names: Mapping[str, Expr], depth: int) -> Expr:
    if depth == 0:
        raise InputError(f"a formula may be nested {MAX_DEPTH} operations deep at most")

    def inner(child: ast.expr) -> Expr:
        return _convert(child, names, depth - 1)

    match node:
        case ast.Constant(value=int() | float() as value) if not isinstance(value, bool):
            if not math.isfinite(value):
                raise InputError("a number in the formula is too large")
            return as_expr(value)
        case ast.Name(id=name):
            # A single capital may be meant as another quantity than its small letter, unless that is a coordinate.
            folded = name.lower() if len(name) > 1 or name in "XYZ" else name
            if name not in names and folded not in names:
                raise unknown("name", name, names)
            return names[name if name in names else folded]
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            return -inner(operand)
        case ast.UnaryOp(op=ast.UAdd(), operand=operand):
            return inner(operand)
        case ast.Tuple():
            raise InputError(_COMMA)
        case ast.BinOp(op=ast.BitXor()):
            raise InputError("write a power as **, not ^")
        case ast.BinOp(left=left, op=op, right=right) if type(op) in _BINARY:
            return _BINARY[type(op)](inner(left), inner(right))
        case ast.Call(func=ast.Name(id="select"), args=[ast.Compare(a, [test], [b]), then, otherwise], keywords=[]):
            if type(test) in _CHOICES:
                return _CHOICES[type(test)](inner(a), inner(b), inner(then), inner(otherwise))
        case ast.Call(func=ast.Name(id="select")):
            raise InputError("write a choice as select(a < b, then, otherwise), with <, <=, >, >= or ==")
        case ast.Call(func=ast.Name(id="power"), args=[base, exponent], keywords=[]):
            return inner(base) ** inner(exponent)
        case ast.Call(func=ast.Name(id=name), args=args, keywords=[]):
            if (name := name.lower()) not in FUNCTIONS:
                raise unknown("function", name, FUNCTIONS)
            if len(args) != FUNCTIONS[name].arity:
                raise InputError(f"{name} takes {FUNCTIONS[name].arity} argument(s), not {len(args)}")
            return call(name, *map(inner, args))
    raise InputError(f"{ast.unparse(node)[:80]!r} is not allowed: use numbers, names, + - * / ** and functions")
