"""Expressions evaluated and differentiated with NumPy, and their price in compiled code."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from surrogate_net.symbolic.expr import ONE, ZERO, Expr, Operand, call, total, walk
from surrogate_net.symbolic.operations import OPERATIONS

Lookup = Callable[[Any], Any]


def use_counts(roots: Sequence[Expr]) -> Counter[Expr]:
    return Counter([*roots, *(arg for node in walk(roots) for arg in node.args)])


def _value(node: Expr, values: dict[Expr, Any], lookup: Lookup) -> Any:
    if node.args:
        return OPERATIONS[node.op].apply(*(values[arg] for arg in node.args))
    return lookup(node.value) if node.op == "variable" else node.value


@lru_cache(32)
def _plan(roots: tuple[Expr, ...]) -> list[tuple[Expr, set[Expr]]]:
    """Each node in order of evaluation, with the nodes whose values can be freed after it."""
    plan, needed = [], set(roots)
    for node in reversed(walk(roots)):
        plan.append((node, set(node.args) - needed))
        needed.update(node.args)
    return plan[::-1]


def evaluate(roots: Sequence[Expr], lookup: Lookup) -> list[Any]:
    """The value of each root, with `lookup(key)` for each variable. Intermediate arrays are freed early."""
    values: dict[Expr, Any] = {}
    for node, spent in _plan(tuple(roots)):
        values[node] = _value(node, values, lookup)
        for arg in spent:
            del values[arg]
    return [values[root] for root in roots]


def _on_arrays(name: str, *args: Any) -> Any:
    extra = {"sign": np.sign, "below": np.less, "at_least": np.greater_equal}.get(name)
    return (extra or OPERATIONS[name].apply)(*args)


def _on_expressions(name: str, *args: Operand) -> Expr:
    if name == "sign":
        return _on_expressions("below", 0, *args) - _on_expressions("below", *args, 0)
    if name in ("below", "at_least"):
        return call("select", call("less", *args), name == "below", name == "at_least")
    return call(name, *args)


def derivative(root: Expr, leaf: Expr) -> Expr:
    """The derivative of `root` by a variable, as an expression."""
    found = {leaf: ONE}
    for node in walk([root]):
        inner = [found.get(arg, ZERO) for arg in node.args]
        if node.op == "select":  # not a product with 0, since the branch that is not taken may be NaN
            found[node] = call("select", node.args[0], *inner[1:])
        elif set(inner) - {ZERO} and (slopes := OPERATIONS[node.op].slopes):
            found[node] = total(a * b for a, b in zip(inner, slopes(_on_expressions, node, *node.args), strict=True))
    return found.get(root, ZERO)


def differentiate(root: Expr, lookup: Lookup, leaves: Sequence[Expr]) -> list[Any]:
    """The derivative of `root` by each of `leaves` (constants or variables), in one reverse sweep."""
    order = walk([root])
    values: dict[Expr, Any] = {}
    for node in order:
        values[node] = _value(node, values, lookup)
    adjoints: dict[Expr, Any] = {root: 1.0}
    wanted = set(leaves)
    for node in reversed(order):
        if node.args and node in adjoints and (slopes := OPERATIONS[node.op].slopes):
            adjoint = adjoints.pop(node)
            for arg, slope in zip(
                node.args, slopes(_on_arrays, values[node], *map(values.get, node.args)), strict=True
            ):
                if not arg.args and arg not in wanted:
                    continue
                term = adjoint if isinstance(slope, float) and slope == 1 else adjoint * slope
                adjoints[arg] = adjoints[arg] + term if arg in adjoints else term
    return [adjoints.get(leaf, 0.0) for leaf in leaves]


def cost(roots: Sequence[Expr]) -> float:
    """The price of one evaluation in multiply-adds. A sum with a product in it fuses, and is free."""
    uses = use_counts(roots)
    return sum(
        OPERATIONS[node.op].cost
        for node in walk(roots)
        if node.args
        and not (node.op in ("add", "subtract") and any(a.op == "multiply" and uses[a] == 1 for a in node.args))
    )
