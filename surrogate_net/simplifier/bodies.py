"""Evaluating the body of a candidate. That is done in NumPy, since compiling each would take longer."""

from typing import TypeGuard

import numpy as np

from surrogate_net.arrays import Array
from surrogate_net.core.graph import Graph
from surrogate_net.core.perceptron import ChainOrGraph
from surrogate_net.core.table import Table
from surrogate_net.simplifier.budget import PRODUCT_SECONDS
from surrogate_net.symbolic.formula import Formula

Body = Formula | ChainOrGraph


def has_integers(body: Body) -> TypeGuard[Graph]:
    return isinstance(body, Graph) and body.has_integers


def answers(body: Body, x: Array) -> tuple[Array, Array]:
    """The outputs, and for each row whether it is in the range of any integer layers or pieces."""
    if has_integers(body):
        return body.answers(x)
    with np.errstate(all="ignore"):
        return body.predict(x), body.in_range(x) if isinstance(body, Table) else np.ones(len(x), bool)


def seconds_per_row(body: Body) -> float:
    """The modelled time of `answers`."""
    if isinstance(body, Formula):
        return 6e-10 * body.cost
    graph = body.graph
    return 2 * PRODUCT_SECONDS * graph.size + (6e-9 if graph.has_integers else 3e-9) * graph.starts[-1]
