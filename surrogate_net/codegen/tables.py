"""The loops that read a table over a block of points."""

from functools import partial

from surrogate_net.codegen.module import NetworkModule
from surrogate_net.codegen.python import block
from surrogate_net.core.table import Table
from surrogate_net.symbolic.expr import Expr, parts_before, substitute, variable, walk

_TILE = 256  # points, so that what one loop leaves for the next stays in the first cache


def _reads(rows: list[Expr], node: Expr) -> bool:
    return node.op == "lookup" and node.args[1] in rows


def table_loops(module: NetworkModule, table: Table, cell: Expr) -> list[str]:
    """One loop finds the rows, and the next reads them. A single loop would have too few reads under way."""
    lanes, tile = module.lanes(1), module.room if module.columns else _TILE
    first = "0" if module.columns else "first"
    each = f"for i in range({first}, {'n' if module.columns else f'min(first + {tile}, n)'}, {lanes})"
    offset = "i" if module.columns else "i - first"
    lines, arguments = module.read(lanes)
    loops, roots, others = [], list(table.expressions), {cell: "marks, i"}

    def leaf(key: int | str) -> str:
        return key if isinstance(key, str) else f"({arguments[key]})"

    levels = list(dict.fromkeys(node.args[1] for node in walk(roots) if node.op == "lookup"))
    kept: dict[Expr, Expr] = {}
    for level, row in enumerate(levels):
        parts = parts_before(roots, partial(_reads, levels[level:]))
        places: dict[Expr, str] = {}
        for part in parts:
            if part not in kept and part.op != "column" and part not in levels[:level]:
                name = f"part{len(kept) + len(places)}"
                lines.append(module.reserve(name, tile, "marks" if part is row else "scratch"))
                places[part] = f"{name}, {offset}"
        stored = places | others
        steps, values = module.printer.vectors(substitute(list(stored), kept), leaf, lanes)
        loops += block(each, steps + [f"store({p}, {v})" for p, v in zip(stored.values(), values, strict=True)])
        kept |= {part: variable(f"load({place}, {lanes})") for part, place in places.items()}
        others = {}
    steps, values = module.printer.vectors(substitute(roots, kept), leaf, lanes)
    loops += block(each, steps + module.write(values, lanes))
    return lines + (loops if module.columns else block(f"for first in range(0, n, {tile})", loops))
