"""Passes that leave a graph with fewer steps: fusing element-wise steps, and merging steps that are alike."""

from dataclasses import replace
from typing import Any

import numpy as np

from surrogate_net.arrays import Array
from surrogate_net.core.builder import GraphBuilder
from surrogate_net.core.graph import Graph
from surrogate_net.core.model import Layer, frozen
from surrogate_net.core.steps import Dense, Elementwise, Step
from surrogate_net.formats.rewriting import makers, rebuilt, use_counts
from surrogate_net.symbolic.expr import ONE, ZERO, Expr, call, substitute, variable, walk

_MOST_OPERANDS, _MOST_NODES = 16, 80  # of a fused step, so that it stays in registers
_NARROW_LAYER = 32  # wider layers fill the registers by themselves, and merging them only spills the cache
_NARROW_STEP = 4  # gathering the operands of wider element-wise steps costs more than their loops


def without_repeats(graph: Graph) -> Graph:
    """Element-wise steps that repeat an earlier one are dropped, and an operand that is read twice is read once."""
    seen: dict[Any, Array] = {}

    def rule(builder: GraphBuilder, step: Step, _: int) -> Array | None:
        if not isinstance(step, Elementwise):
            return None
        key = (step.expression, step.sources.shape, step.sources.tobytes(), step.constants.tobytes())
        if key not in seen:
            operands = _Operands()
            new = operands.step(operands.expression(step), step.width)
            is_idle = len(new.sources) and new.expression is variable(0)
            seen[key] = new.sources[0] if is_idle else builder.add(new)
        return seen[key]

    return rebuilt(graph, rule)


class _Operands:
    """Rows of value numbers and of constants. Each different row is a variable, whose key is the row's bytes."""

    def __init__(self) -> None:
        self.rows: dict[Expr, Array] = {}

    def expression(self, step: Elementwise) -> Expr:
        rows = [*step.sources, *step.constants]
        names = [variable((row.dtype.kind, row.tobytes())) for row in rows]
        self.rows |= zip(names, rows, strict=True)
        return substitute([step.expression], {variable(n): name for n, name in enumerate(names)})[0]

    def read_by(self, expression: Expr, kind: str = "i") -> list[Expr]:
        return [node for node in walk([expression]) if node.op == "variable" and node.value[0] == kind]

    def step(self, expression: Expr, width: int) -> Elementwise:
        tensors, constants = self.read_by(expression), self.read_by(expression, "f")
        (numbered,) = substitute([expression], {name: variable(n) for n, name in enumerate(tensors + constants)})
        sources = np.array([self.rows[name] for name in tensors], np.intp).reshape(-1, width)
        return Elementwise(sources, _plainer(numbered), frozen([self.rows[c] for c in constants]).reshape(-1, width))


def _plainer(expression: Expr) -> Expr:
    """With whole powers as products, and with a choice made by a comparison itself, not by its value 0 or 1."""
    new: dict[Expr, Expr] = {}
    for node in walk([expression]):
        args = [new[arg] for arg in node.args]
        if node.op == "power":
            new[node] = args[0] ** args[1]
            continue
        if node.op == "select" and args[0].op == "less" and args[0].args[0] is ZERO:
            flag = args[0].args[1]
            if flag.op == "select" and set(flag.args[1:]) == {ZERO, ONE}:
                args = [flag.args[0], *(args[1:] if flag.args[1] is ONE else args[:0:-1])]
        new[node] = call(node.op, *args) if args else node
    return new[expression]


def fused(graph: Graph) -> Graph:
    """Each element-wise step takes in those whose results it alone reads, where that computes nothing twice."""
    uses, maker, steps = use_counts(graph), makers(graph), list(graph.steps)
    for place in reversed(range(len(steps))):
        is_read = uses[graph.starts[place] : graph.starts[place + 1]].any()
        while is_read and isinstance(step := steps[place], Elementwise):
            for row in sorted(step.sources, key=lambda row: -row[0]):
                inner = steps[maker[row[0]]] if maker[row[0]] >= 0 else None
                if not isinstance(inner, Elementwise) or np.any(maker[row] != maker[row[0]]) or np.any(uses[row] != 1):
                    continue
                inner, operands = inner.only(row - graph.starts[maker[row[0]]]), _Operands()
                outer = operands.expression(step)
                (whole,) = substitute([outer], {variable(("i", row.tobytes())): operands.expression(inner)})
                if len(operands.rows) <= _MOST_OPERANDS and len(walk([whole])) <= _MOST_NODES:
                    steps[place] = operands.step(whole, step.width)
                    for part, change in ((step, -1), (inner, -1), (steps[place], 1)):
                        np.add.at(uses, part.sources.ravel(), change)
                    break
            else:
                break
    return replace(graph, steps=tuple(steps)).trimmed()


def with_siblings_merged(graph: Graph) -> Graph:
    """Narrow layers that read the same values become one, and so do narrow steps that have the same expression."""
    groups: dict[Any, list[int]] = {}
    members: dict[int, list[int]] = {}  # of each group, by the place of the first
    for place, step in enumerate(graph.steps):
        if isinstance(step, Dense) and step.width < _NARROW_LAYER:
            key: Any = (step.sources.tobytes(), step.layer.activation)
        elif isinstance(step, Elementwise) and step.width <= _NARROW_STEP:
            key = (step.expression, len(step.sources), len(step.constants))
        else:
            key = place
        if key not in groups or step.sources.max(initial=0) >= graph.starts[groups[key][0]]:
            groups[key] = members[place] = []
        groups[key].append(place)
    builder, numbers = GraphBuilder(graph.inputs), np.arange(graph.starts[-1])
    for places in members.values():
        step = _joined([graph.steps[place] for place in places])
        results = np.concatenate([np.arange(*graph.starts[place : place + 2]) for place in places])
        numbers[results] = builder.add(replace(step, sources=numbers[step.sources]))
    return replace(graph, steps=tuple(builder.steps), results=numbers[graph.results])


def _joined(steps: list[Any]) -> Step:
    if len(steps) == 1:
        return steps[0]
    if isinstance(steps[0], Dense):
        weights, bias = (np.concatenate([step.layer[part] for step in steps]) for part in (0, 1))
        return Dense(steps[0].sources, Layer(weights, bias, steps[0].layer.activation))
    sources, constants = np.hstack([step.sources for step in steps]), np.hstack([step.constants for step in steps])
    return Elementwise(sources, steps[0].expression, constants)
