"""Which inputs and which terms matter, in units of each output's spread over the samples."""

import numpy as np

from surrogate_net.arrays import Array
from surrogate_net.network.network import AnyNetwork
from surrogate_net.symbolic.evaluate import use_counts
from surrogate_net.symbolic.expr import Expr, substitute, variable
from surrogate_net.symbolic.formula import Formula

_MAX_TERMS = 300


def input_effects(network: AnyNetwork, x: Array) -> Array:
    """(inputs, outputs): the RMS change when one input is shuffled, over √2. Its square is Sobol's total index."""
    y, rng, effects = network.predict(x), np.random.default_rng(0), []
    for column in range(network.inputs):
        shuffled = x.copy()
        shuffled[:, column] = rng.permutation(x[:, column])
        effects.append(np.sqrt(np.mean((network.predict(shuffled) - y) ** 2, axis=0) / 2))
    return np.array(effects) / np.maximum(y.std(axis=0), 1e-300)


def _terms(node: Expr, shared: set[Expr]) -> list[Expr]:
    """The terms of a sum, with products multiplied out. A shared value, which has a name, stays whole."""
    if node in shared or node.op not in ("add", "subtract", "multiply"):
        return [node]
    left, right = (_terms(arg, shared) for arg in node.args)
    if node.op != "multiply":
        return left + [term if node.op == "add" else -1 * term for term in right]
    return [a * b for a in left for b in right] if len(left) * len(right) <= _MAX_TERMS else [node]


def term_effects(formula: Formula, output: int, x: Array) -> list[tuple[Expr, float]]:
    """The terms of the output's main sum, each with the RMS change if it were held at its mean; largest first."""
    shared = {node for node, count in use_counts(formula.expressions).items() if count > 1}
    whole = core = formula.expressions[output]
    # Look inside a last activation or scaling, and at the numerator of a ratio.
    while (inner := [arg for arg in core.args if not arg.is_constant]) and (len(inner) == 1 or core.op == "divide"):
        core = inner[0]
    terms = [term for term in _terms(core, shared - {core}) if not term.is_constant]
    outer = Formula(formula.inputs + 1, tuple(substitute([whole], {core: variable(formula.inputs)})))
    y, total, *values = Formula(formula.inputs, (whole, core, *terms)).predict(x).T
    changes = (outer.predict(np.column_stack([x, total - value + value.mean()]))[:, 0] - y for value in values)
    effects = [float(np.sqrt(np.mean(change**2)) / max(y.std(), 1e-300)) for change in changes]
    return sorted(zip(terms, effects, strict=True), key=lambda pair: -pair[1])
