"""Evaluating the body of a candidate. That is done in NumPy, since compiling each would take longer."""

from typing import TypeGuard

import numpy as np

from surrogate_net.arrays import Array
from surrogate_net.core.graph import Graph
from surrogate_net.core.perceptron import ChainOrGraph
from surrogate_net.core.steps import IntegerDense
from surrogate_net.core.table import Table
from surrogate_net.simplifier.budget import PRODUCT_SECONDS
from surrogate_net.symbolic.formula import Formula

Body = Formula | ChainOrGraph
_CHUNK = 512  # rows, so that a layer's values stay in cache


def has_integers(body: Body) -> TypeGuard[Graph]:
    return isinstance(body, Graph) and body.has_integers


def answers(body: Body, x: Array) -> tuple[Array, Array]:
    """The outputs, and for each row whether it is in the range of any integer layers or pieces."""
    in_range = np.ones(len(x), bool)
    with np.errstate(all="ignore"):
        if not has_integers(body):
            return body.predict(x), body.in_range(x) if isinstance(body, Table) else in_range
        y = np.empty((len(x), body.outputs), x.dtype)
        for start in range(0, len(x), _CHUNK):
            rows = slice(start, start + _CHUNK)
            values = body.values(x[rows].T)
            y[rows] = values[body.results].T
            for step in body.steps:
                if isinstance(step, IntegerDense):
                    in_range[rows] &= step.in_range(values[step.sources])
    return y, in_range


def seconds_per_row(body: Body) -> float:
    """The modelled time of `answers`."""
    if isinstance(body, Formula):
        return 6e-10 * body.cost
    graph = body.graph
    return 2 * PRODUCT_SECONDS * graph.size + (6e-9 if graph.has_integers else 3e-9) * graph.starts[-1]
