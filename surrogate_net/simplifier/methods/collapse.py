"""Algebra on the whole network once its activations are replaced: a list of small sympy passes.

The network is a chain of definitions, each in terms of the inputs and the earlier ones. A pass's result is
kept only if it is cheaper, since writing a deep network out in full explodes.
"""

import math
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


def merge_linear(chain: Chain) -> Chain:
    """A neuron that stays in a linear range of its activation is folded into the next layer's weights."""
    curved = set().union(*(value.free_symbols for _, value in chain.definitions if _degree(value, {}) > 1))
    inlined: dict[Any, Any] = {}
    kept = []
    for symbol, value in chain.definitions:
        if symbol not in curved and _degree(value, {}) <= 1:
            inlined[symbol] = value.xreplace(inlined)
        else:
            kept.append((symbol, value.xreplace(inlined)))
    return Chain(chain.inputs, kept, [value.xreplace(inlined) for value in chain.outputs])


def expand(chain: Chain) -> Chain:
    """Multiply out all that is a polynomial in the inputs and stays small, so that like terms combine."""
    ring, *generators = sympy.ring(chain.inputs, sympy.RR)  # whose arithmetic is far faster than sympy.expand
    polynomials = dict(zip(chain.inputs, generators, strict=True))
    degrees: dict[Any, float] = {}

    def multiplied(value: Any) -> Any:
        if value.is_Atom:
            return ring(float(value)) if value.is_Number else polynomials[value]
        if value.is_Pow:
            return multiplied(value.base) ** int(value.exp)
        return (sum if value.is_Add else math.prod)(map(multiplied, value.args))

    def expanded(symbol: Any, value: Any) -> Any:
        degrees[symbol] = degree = _degree(value, degrees)
        if degree == math.inf or math.comb(len(generators) + int(degree), len(generators)) > _MAX_TERMS:
            degrees[symbol] = math.inf
            return value
        polynomials[symbol] = multiplied(value)
        return sympy.Poly.from_dict(dict(polynomials[symbol]), *chain.inputs, domain=sympy.RR)

    definitions = [(symbol, expanded(symbol, value)) for symbol, value in chain.definitions]
    return Chain(chain.inputs, definitions, [expanded(None, value) for value in chain.outputs])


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
