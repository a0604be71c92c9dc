"""Moving a constant offset through expressions, so that it cancels in float64 now and not in float32 later."""

from collections.abc import Sequence

from surrogate_net.symbolic.expr import ZERO, Expr, call, walk

_Sum = tuple[Expr, float]  # terms without a constant, and the constant


def shifted(roots: Sequence[Expr], offsets: Sequence[float]) -> list[Expr]:
    """`roots` at x + offsets, where x are the variables 0, 1, …. Each sum's constants are gathered into one."""
    sums: dict[Expr, _Sum] = {}
    for node in walk(roots):
        args = [sums[arg] for arg in node.args]
        if node.op == "variable":
            sums[node] = node, offsets[node.value]
        elif node.is_constant:
            sums[node] = ZERO, node.value
        elif node.op in ("add", "subtract", "negate"):
            terms, constants = zip(*args, strict=True)
            sums[node] = call(node.op, *terms), call(node.op, *constants).value
        elif node.op == "multiply" and node.args[0].is_constant:
            sums[node] = node.args[0] * args[1][0], node.args[0].value * args[1][1]
        else:
            sums[node] = call(node.op, *(constant + terms for terms, constant in args)), 0.0
    return [constant + terms for terms, constant in (sums[root] for root in roots)]


def minus(value: Expr, offset: float) -> Expr:
    """value − offset, with the subtraction made before any scaling, added constant or change of precision."""
    if not offset:
        return value
    match value.op, value.args:
        case "convert", (inner,):
            return call("convert", minus(inner, offset))
        case "negate", (inner,):
            return -minus(inner, -offset)
        case "multiply", (factor, inner) if factor.is_constant:
            return factor * minus(inner, offset / factor.value)
        case "subtract", (a, b) if a.is_constant or b.is_constant:
            return minus(a + -b, offset)
        case "add", (a, b) if a.is_constant or b.is_constant:
            constant, inner = (a, b) if a.is_constant else (b, a)
            return minus(inner, offset - constant.value)
    return value - offset
