"""Formulas as operations on slots, like those of a network's schedule, so that one driver runs both."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from surrogate_net.codegen.schedule import Operation
from surrogate_net.symbolic.expr import Expr, substitute, variable, walk

_PIECE = 4  # the fewest columns of a table that are read fast


class Formulas(NamedTuple):
    """Expressions whose variables are slots, for the slots from `target` on."""

    target: int
    expressions: Sequence[Expr]


class Lookup(NamedTuple):
    """`width` columns from `column` on, of a table with this shape, at the row whose number is in the slot `row`."""

    target: int
    row: int
    column: int
    width: int
    shape: tuple[int, int]


class Plan(NamedTuple):
    """As a `Schedule`. `extras` has the slots of a formula's results that are not outputs."""

    operations: Sequence[Operation | Formulas | Lookup]
    slots: int
    outputs: int
    cell: int | None = None
    feeding_integers: frozenset[int] = frozenset()
    extras: Sequence[int] = ()


def formula_plan(inputs: int, roots: Sequence[Expr], outputs: int, for_point: bool, has_cell: bool) -> Plan:
    """The first roots are `outputs`. A block reads each level of a table in its own pass, with many reads under way."""
    operations: list[Formulas | Lookup] = []
    slots = inputs
    while not for_point and (lookups := _first_lookups(roots)):
        parts = _parts_without_lookups(roots)
        operations.append(Formulas(slots, parts))
        kept = {part: variable(slots + n) for n, part in enumerate(parts)}
        slots += len(parts)
        for (row, shape), nodes in lookups.items():
            columns = [node.args[0].value.number for node in nodes]
            width = max(max(columns) + 1 - min(columns), min(_PIECE, shape[1]))
            first = min(*columns, shape[1] - width)
            operations.append(Lookup(slots, kept[row].value, first, width, shape))
            kept |= {node: variable(slots + column - first) for node, column in zip(nodes, columns, strict=True)}
            slots += width
        roots = substitute(roots, kept)
    read = {op.target + n for op in operations if isinstance(op, Lookup) for n in range(op.width)}  # maybe not stored
    stored = {root: root.value for root in roots if root.op == "variable" and root.value not in read}
    computed = [*roots[:outputs], *(root for root in roots[outputs:] if root not in stored)]
    extras = [stored[root] if root in stored else slots + computed.index(root) for root in roots[outputs:]]
    operations.append(Formulas(slots, computed))
    return Plan(operations, slots + len(computed), slots, extras[-1] if has_cell else None, extras=extras)


def _after_lookups(roots: Sequence[Expr]) -> set[Expr]:
    late: set[Expr] = set()
    for node in walk(roots):
        if node.op == "lookup" or late.intersection(node.args):
            late.add(node)
    return late


def _first_lookups(roots: Sequence[Expr]) -> dict[tuple[Expr, tuple[int, int]], list[Expr]]:
    """Those that wait for no other, by their row and the shape of their table."""
    late, found = _after_lookups(roots), defaultdict(list)
    for node in walk(roots):
        if node.op == "lookup" and node.args[1] not in late:
            found[node.args[1], node.args[0].value.rows.shape].append(node)
    return found


def _parts_without_lookups(roots: Sequence[Expr]) -> list[Expr]:
    """The largest subexpressions that wait for no lookup, bar plain variables. A slot cannot hold a comparison."""
    late = _after_lookups(roots)
    late |= {node.args[0] for node in late if node.op == "select"}
    used = [*roots, *(arg for node in walk(roots) if node in late for arg in node.args)]
    rows = {node.args[1] for node in late if node.op == "lookup"}
    return [part for part in dict.fromkeys(used) if part not in late and (part.args or part in rows)]
