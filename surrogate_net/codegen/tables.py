"""The loops that read a table over a block of points."""

from surrogate_net.codegen.module import NetworkModule
from surrogate_net.codegen.python import block
from surrogate_net.core.table import Table
from surrogate_net.symbolic.expr import Expr, parts_before, substitute, variable, walk


def table_loops(module: NetworkModule, table: Table, cell: Expr) -> list[str]:
    """One loop finds the rows, and another reads them. A single loop would have too few reads under way."""
    lanes, room = module.lanes(1), module.room
    _, arguments = module.read(lanes)  # a table has too few inputs to need any preparing
    row = next(node.args[1] for node in walk(table.expressions) if node.op == "lookup")
    parts = parts_before(table.expressions, lambda node: node.op == "column")
    lines = [module.reserve(f"part{n}", room) for n, part in enumerate(parts) if part is not row]
    places = {part: f"marks, {room} + i" if part is row else f"part{n}, i" for n, part in enumerate(parts)}
    steps, values = module.printer.vectors([*places, cell], lambda c: f"({arguments[c]})", lanes)
    steps += [f"store({place}, {value})" for place, value in zip([*places.values(), "marks, i"], values, strict=True)]
    kept = {part: variable(f"load({place}, {lanes})") for part, place in places.items()}
    reading, values = module.printer.vectors(substitute(table.expressions, kept), str, lanes)
    each = f"for i in range(0, n, {lanes})"
    return lines + block(each, steps) + block(each, reading + module.write(values, lanes))
