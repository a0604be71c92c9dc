"""Algebra on the whole network once its activations are replaced: a list of small sympy passes.

The network is a chain of definitions, each in terms of the inputs and the earlier ones. A pass's result is
kept only if it is cheaper, since writing a deep network out in full explodes.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import sympy

from surrogate_net.symbolic.algebra import from_sympy
from surrogate_net.symbolic.formula import Formula, input_variables

_MAX_TERMS = 300


class Chain(NamedTuple):
    inputs: list[Any]
    definitions: list[tuple[Any, Any]]
    outputs: list[Any]

    def formula(self) -> Formula:
        known = dict(zip(self.inputs, input_variables(len(self.inputs)), strict=True))
        for symbol, value in self.definitions:
            known[symbol] = from_sympy(value, known)
        return Formula(len(self.inputs), tuple(from_sympy(value, known) for value in self.outputs))


def _degree(value: Any, degrees: dict[Any, float]) -> float:
    """The degree of a polynomial whose symbols have `degrees` (1 if not listed), or inf for anything else."""
    if value.is_Atom:
        return 0 if value.is_Number else degrees.get(value, 1)
    parts = [_degree(arg, degrees) for arg in value.args]
    if value.is_Add or value.is_Mul:
        return max(parts) if value.is_Add else sum(parts)
    return parts[0] * int(value.exp) if value.is_Pow and value.exp.is_Integer and value.exp > 0 else math.inf


def _inline(chain: Chain, wanted: Callable[[Any, dict[Any, float]], bool], tidy: Callable[[Any], Any]) -> Chain:
    """Write the definitions that are `wanted` into their users."""
    inlined: dict[Any, Any] = {}
    degrees: dict[Any, float] = {}
    kept = []
    for symbol, value in chain.definitions:
        if wanted(value, degrees):
            degrees[symbol] = _degree(value, degrees)
            inlined[symbol] = sympy.expand(value.xreplace(inlined))
        else:
            kept.append((symbol, tidy(value.xreplace(inlined))))
    return Chain(chain.inputs, kept, [tidy(value.xreplace(inlined)) for value in chain.outputs])


def merge_linear(chain: Chain) -> Chain:
    """A neuron that stays on a straight stretch of its activation melts into the next layer's weights."""
    nonlinear = [value for _, value in chain.definitions if _degree(value, {}) > 1]
    shared = set().union(*(value.free_symbols for value in nonlinear))
    linear = {value for symbol, value in chain.definitions if symbol not in shared and _degree(value, {}) <= 1}
    return _inline(chain, lambda value, _: value in linear, lambda value: value)


def expand(chain: Chain) -> Chain:
    """Multiply out all that is polynomial and stays small, so that like terms combine."""

    def small(value: Any, degrees: dict[Any, float]) -> bool:
        degree, count = _degree(value, degrees), len(chain.inputs)
        written_out = value.free_symbols <= {*chain.inputs, *degrees}
        return written_out and degree < math.inf and math.comb(count + int(degree), count) <= _MAX_TERMS

    def collected(value: Any) -> Any:
        return sympy.Poly(value, *chain.inputs) if value.free_symbols and small(value, {}) else value

    return _inline(chain, small, collected)


def share(chain: Chain) -> Chain:
    """Compute each repeated power and subexpression once."""
    names = sympy.numbered_symbols("shared", cls=sympy.Dummy)
    definitions: list[tuple[Any, Any]] = []
    for symbol, value in chain.definitions:
        common, (reduced,) = sympy.cse(value, names)
        definitions += [*common, (symbol, reduced)]
    common, outputs = sympy.cse(chain.outputs, names)
    return Chain(chain.inputs, definitions + common, outputs)


PASSES = (merge_linear, share, expand)


def collapse(chain: Chain) -> tuple[Formula, dict[str, float]]:
    """The cheapest formula found, and the cost after each pass."""
    formula = chain.formula()
    costs = {"substitute": formula.cost}
    for simplification in PASSES:
        trial = simplification(chain)
        if (trial_formula := trial.formula()).cost < formula.cost:
            chain, formula = trial, trial_formula
        costs[simplification.__name__] = formula.cost
    return formula, costs
