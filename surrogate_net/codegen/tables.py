"""The loops that read a table over a block of points."""

from functools import partial

from surrogate_net.codegen.module import NetworkModule
from surrogate_net.codegen.python import block
from surrogate_net.core.table import LastRow, Table
from surrogate_net.symbolic.expr import Expr, parts_before, substitute, variable, walk

_TILE = 256  # points, so that what one loop leaves for the next stays in the first cache


def table_loops(module: NetworkModule, table: Table, cell: Expr) -> list[str]:
    """One loop finds the rows, and the next reads them. A single loop would have too few reads under way."""
    lanes, tile = module.lanes(1), module.room if module.columns else _TILE
    each = f"for i in range({'0, n' if module.columns else 'first, end'}, {lanes})"
    offset = "i" if module.columns else "i - first"
    lines, arguments = module.read(lanes)
    last = None if module.columns else table.last_row
    roots = [*((last.number, *last.factors[1:]) if last else table.expressions), cell]
    levels = list(dict.fromkeys(node.args[1] for node in walk(table.expressions) if node.op == "lookup"))
    loops: list[str] = []
    names: dict[Expr, str] = {}  # the arrays that hold what earlier loops found

    def vectors(wanted: list[Expr]) -> tuple[list[str], list[str]]:
        kept = {part: variable(f"load({name}, {offset}, {lanes})") for part, name in names.items()}
        return module.printer.vectors(
            substitute(wanted, kept), lambda key: key if isinstance(key, str) else f"({arguments[key]})", lanes
        )

    for level, row in enumerate(levels):
        parts = [part for part in parts_before(roots, partial(_reads, levels[level:])) if part.op != "column"]
        parts = [part for part in parts if part not in names]
        steps, values = vectors(parts)
        for part, value in zip(parts, values, strict=True):
            if part is cell:
                steps.append(f"store(marks, i, {value})")
                roots.remove(cell)
            else:
                names[part] = f"part{len(names)}"
                lines.append(module.reserve(names[part], tile, "marks" if part is row else "scratch"))
                steps.append(f"store({names[part]}, {offset}, {value})")
        loops += block(each, steps)
    if last:
        loops += _point_by_point(module, last, names)
    else:
        steps, values = vectors(roots)
        marking = [f"store(marks, i, {value})" for value in values[module.outputs :]]
        loops += block(each, steps + module.write(values[: module.outputs], lanes) + marking)
    tiled = block(f"for first in range(0, n, {tile})", [f"end = min(first + {tile}, n)", *loops])
    return lines + (loops if module.columns else tiled)


def _reads(rows: list[Expr], node: Expr) -> bool:
    return node.op == "lookup" and node.args[1] in rows


def _point_by_point(module: NetworkModule, row: LastRow, names: dict[Expr, str]) -> list[str]:
    """With one point's outputs in the lanes, nothing is transposed. Spare lanes are overwritten by the next point."""
    outputs = module.outputs

    def point(lanes: int) -> list[str]:
        terms = [f"load(weights, start + {outputs * term}, {lanes})" for term in range(len(row.factors))]
        products = [f"{names[factor]}[at(j)] * {term}" for factor, term in zip(row.factors[1:], terms[1:], strict=True)]
        start = f"start = {row.width} * {names[row.number]}[at(j)]"
        return [start, f"store(y, {outputs} * (first + j), {' + '.join([terms[0], *products])})"]

    return [
        *block("for j in range(end - first - 1)", point(outputs + -outputs % 8)),
        "j = end - first - 1",
        *point(outputs),
    ]
