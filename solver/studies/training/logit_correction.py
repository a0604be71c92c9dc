"""The correction that calibration fits: Σ θ_k term_k is added to the logit ln(c / (1 − c)) of the network's output."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from solver.grid.point_function import PointFunction
from solver.grid.stencil import Setting
from solver.physics.closures.definition import ClosureFile
from solver.physics.closures.point import Point
from surrogate_net.arrays import Array
from surrogate_net.errors import InputError
from surrogate_net.files import reading
from surrogate_net.symbolic.expr import Expr, call, substitute, total, variable
from surrogate_net.symbolic.formula import Formula, input_variables
from surrogate_net.symbolic.parse import parse


def terms_of(texts: Sequence[str], names: Sequence[str], values: Sequence[Expr]) -> list[Expr]:
    """Parse the terms, which are formulas in the network's inputs and output."""
    with reading("calibration.terms"):
        return [parse(text, dict(zip(names, values, strict=True))) for text in texts]


def _corrected(output: Expr, terms: Sequence[Expr], weights: Sequence[Expr | float]) -> Expr:
    inverse_gain = call("exp", -total(weight * term for weight, term in zip(weights, terms, strict=True)))
    return output / (output + (1 - output) * inverse_gain)


def correction_formula(texts: Sequence[str], names: Sequence[str], weights: Sequence[float] | None) -> Formula:
    """From the network's inputs and output to the calibrated output or, without `weights`, to the terms."""
    known = input_variables(len(names))
    terms = terms_of(texts, names, known)
    return Formula(len(names), tuple(terms) if weights is None else (_corrected(known[-1], terms, weights),))


def whitening(texts: Sequence[str], names: Sequence[str], rows: Array) -> Array:
    """W such that the terms times W are uncorrelated on these rows, each with mean square 1."""
    if not texts:
        return np.eye(0)
    with np.errstate(all="ignore"):
        values = correction_formula(texts, names, None).predict(rows)
    if not np.isfinite(values).all():
        raise InputError("calibration.terms: a term is not finite on the filtered flows")
    triangle = np.linalg.qr(values / np.sqrt(len(values)), mode="r")
    for text, own, column in zip(texts, np.diag(triangle), values.T, strict=True):
        if abs(own) <= 1e-6 * np.sqrt(np.mean(column**2)):
            raise InputError(f"calibration.terms: {text!r} adds nothing to the terms before it")
    return np.linalg.inv(np.sign(np.diag(triangle))[:, None] * triangle)


class CorrectedClosureFile(ClosureFile):
    """A closure with the correction. Its parameters are not compiled in, so a whole ensemble runs one kernel."""

    terms: list[str]
    weights: list[float]
    constants: dict[str, float]  # in the place of those definitions

    def _defined(self, name: str, names: dict[str, Expr]) -> Expr:
        return (
            variable(Setting(name, self.constants[name])) if name in self.constants else super()._defined(name, names)
        )

    def expressions(self, point: Point) -> PointFunction:
        expressions = super().expressions(point)
        if not self.terms:
            return expressions
        (output,) = expressions.outputs
        terms = terms_of(self.terms, [*self.inputs, *self.outputs], [*expressions.inputs, output])
        weights = [variable(Setting(f"weight_{n}", weight)) for n, weight in enumerate(self.weights)]
        results = substitute(list(expressions.results.values()), {output: _corrected(output, terms, weights)})
        return replace(expressions, results=dict(zip(expressions.results, results, strict=True)))
