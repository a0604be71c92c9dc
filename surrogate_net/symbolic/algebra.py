"""To sympy and back. Expressions are converted node by node: no text is ever handed to sympy."""

import operator
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import Any

import sympy

from surrogate_net.symbolic.expr import ONE, Expr, as_expr, call, nested, total, walk

_ARITHMETIC: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "negate": operator.neg,
    "power": operator.pow,
    "sqrt": sympy.sqrt,
}


def to_sympy(roots: Sequence[Expr], lookup: Callable[[Any], Any]) -> list[Any]:
    """Other functions become opaque ones of the same name, which sympy will not try to reason about."""
    values: dict[Expr, Any] = {}
    for node in walk(roots):
        if node.args:
            values[node] = _ARITHMETIC.get(node.op, sympy.Function(node.op))(*map(values.get, node.args))
        else:
            values[node] = sympy.Float(node.value) if node.is_constant else lookup(node.value)
    return [values[root] for root in roots]


def from_sympy(value: Any, symbols: Mapping[Any, Expr]) -> Expr:
    if value.is_Poly:
        return nested({powers: float(c) for powers, c in value.terms()}, [symbols[x] for x in value.gens])
    if value.is_Atom:
        return as_expr(float(value)) if value.is_Number else symbols[value]
    if value.is_Mul:
        below = [arg for arg in value.args if arg.is_Pow and arg.exp.is_negative]
        above = reduce(operator.mul, (from_sympy(arg, symbols) for arg in value.args if arg not in below), ONE)
        return reduce(operator.truediv, (from_sympy(1 / arg, symbols) for arg in below), above)
    args = [from_sympy(arg, symbols) for arg in value.args]
    if value.is_Add:
        return total(args)
    return args[0] ** args[1] if value.is_Pow else call(value.func.__name__, *args)
