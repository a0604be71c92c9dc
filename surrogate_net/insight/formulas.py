"""Short formulas for a network's outputs, as text, as LaTeX and in sympy."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import sympy

from surrogate_net.arrays import Array
from surrogate_net.insight.latex import equations
from surrogate_net.network.network import AnyNetwork
from surrogate_net.simplifier.budget import Budget
from surrogate_net.simplifier.regression.fitter import Fitter
from surrogate_net.simplifier.regression.front import front_of
from surrogate_net.simplifier.regression.structure import Oracle, Structure, structure_of
from surrogate_net.simplifier.regression.trees import (
    PLAIN_EXPONENTS,
    UNITS,
    Base,
    Product,
    Sum,
    alone,
    as_expression,
    built,
    measures,
    raised,
)
from surrogate_net.symbolic.formula import Formula

_IN_SYMPY = {
    "multiply": sympy.Mul,
    "exp": sympy.exp,
    "log": sympy.log,
    "tanh": sympy.tanh,
    "min": sympy.Min,
    "max": sympy.Max,
}
_NO_USE = 0.9  # the mean alone has an error of 1
_RUNNING_SHARES, _LEAST_ADDED = (
    (0.7, 0.3, 0.001),
    3000,
)  # of the samples, the points between them, and those in their box


def _number(value: float) -> str:
    text = np.format_float_positional(value, trim="-")
    is_long = "0000" in text and not 1e-3 <= abs(value) < 1e4
    return re.sub(r"e\+?(-?)0*", r"e\1", np.format_float_scientific(value, trim="-")) if is_long else text


def _base(base: Base, names: Sequence[str]) -> tuple[str, bool]:
    """Its text, and whether that is a power."""
    function, arguments = base
    if function == "input":
        return names[arguments], False
    if function == "exp" and len(arguments[0]) == 1:
        ((coefficient, product),) = arguments[0]
        for factor in product:
            if factor[0][0] == "log" and factor[1] == 1:
                exponent = alone(tuple(other for other in product if other is not factor), coefficient)
                return "**".join(_bracketed(terms, names) for terms in (factor[0][1][0], exponent)), True
    return f"{function.removeprefix('group')}({', '.join(as_text(terms, names) for terms in arguments)})", False


def _bracketed(terms: Sum, names: Sequence[str]) -> str:
    match terms:
        case ((1, ((("input" | "group", _), 1),)),):
            return as_text(terms, names)
    return f"({as_text(terms, names)})"


def _factors(product: Product, names: Sequence[str]) -> list[str]:
    found = []
    for base, power in sorted(product, key=lambda factor: (factor[0][0] != "input", factor[0][0] != "group")):
        text, is_power = _base(base, names)
        if power == 0.5:
            found.append(f"sqrt{text}" if base[0] == "group" else f"sqrt({text})")
        else:
            found.append(text if power == 1 else f"{f'({text})' if is_power else text}**{_number(power)}")
    return found


def as_text(terms: Sum, names: Sequence[str]) -> str:
    """In the syntax of a closure file, with negative powers under the line, and a positive term first."""
    parts = []
    for coefficient, product in terms:
        above = _factors(tuple(factor for factor in product if factor[1] > 0), names)
        below = _factors(raised(tuple(factor for factor in product if factor[1] < 0), -1), names)
        text = "*".join(above if above and coefficient in UNITS else [_number(abs(coefficient)), *above])
        text += "".join(f"/{factor}" for factor in below) if len(below) < 2 else f"/({'*'.join(below)})"
        parts.append(("- " if coefficient < 0 else "+ ") + text)
    parts.insert(0, parts.pop(next((n for n, part in enumerate(parts) if part[0] == "+"), 0)) if parts else "+ 0")
    return " ".join([parts[0].removeprefix("+ ").replace("- ", "-", parts[0][0] == "-"), *parts[1:]])


def quoted(names: Sequence[str]) -> list[str]:
    return [name if name.isidentifier() else f"[{name}]" for name in names]


@dataclass(frozen=True)
class ShortFormula:
    """For one output. `error` is the RMS difference from the network over the output's spread, on unseen samples."""

    output: str
    numbers: int
    error: float
    terms: Sum = field(repr=False)
    inputs: tuple[str, ...] = field(repr=False)

    @cached_property
    def expression(self) -> Any:
        """In sympy, with a Symbol for each input's name."""

        def number(value: float) -> Any:
            return sympy.Rational(value) if value in PLAIN_EXPONENTS else sympy.Float(value)

        symbols = list(map(sympy.Symbol, self.inputs))
        return built(self.terms, symbols.__getitem__, lambda name, *args: _IN_SYMPY[name](*args), number)

    @cached_property
    def formula(self) -> Formula:
        return Formula(len(self.inputs), (as_expression(self.terms),))

    @property
    def latex(self) -> str:
        names = {f"x{n}": name for n, name in enumerate(self.inputs)}
        return equations([("y0", as_text(self.terms, list(names)))], names | {"y0": self.output})

    def __str__(self) -> str:
        return f"{quoted([self.output])[0]} = {as_text(self.terms, quoted(self.inputs))}"


def _running_rows(
    oracle: Oracle, samples: Array, spread: float, rng: np.random.Generator
) -> tuple[Array, Array, Array]:
    """Inputs, outputs and their shares of the squared error, for a formula that will meet other data.

    Points between pairs of samples fill their gaps. Points all over their box keep poles out, and count for little.
    A small output has a larger share, since what matters in use is nearer to a relative error.
    """
    low, high, count = samples.min(axis=0), samples.max(axis=0), max(len(samples), _LEAST_ADDED)
    first, second = rng.choice(samples, (2, count))
    between = first + rng.uniform(0, 0.5, (count, 1)) * (second - first)
    box = low + (high - low) * rng.uniform(-0.2, 1.2, (count // 4, len(low))).clip(0, 1)
    x, sizes = np.vstack([samples, between, box]), [len(samples), count, len(box)]
    y, shares = oracle(x), np.repeat(np.divide(_RUNNING_SHARES, sizes), sizes)
    typical = np.sqrt(np.mean(y[: len(samples)] ** 2)) or spread
    rows = rng.permutation(np.flatnonzero(np.isfinite(y)))
    return x[rows], y[rows], shares[rows] * (1.5 * typical / (np.abs(y[rows]) + typical)) ** 2


def find_formulas(
    network: AnyNetwork, samples: Array, column: int, budget: Budget, seconds: float, most: int, to_run: bool, seed: int
) -> tuple[Structure, list[ShortFormula]]:
    """The samples are in random order, and a quarter of them is kept to measure the errors."""

    def oracle(x: Array) -> Array:
        with np.errstate(all="ignore"):
            return network.predict(x)[:, column]

    exact, held = oracle(samples), len(samples) // 4
    spread = max(exact.std(), 1e-6 * np.abs(exact).max()) or 1.0
    x, y = samples[held:], exact[held:]
    shares = np.full(len(x), 1 / len(x))
    if to_run:
        x, y, shares = _running_rows(oracle, x, spread, np.random.default_rng(seed))
    structure, found = structure_of(oracle, samples), []
    for terms in front_of(
        oracle, Fitter(x, y, np.sqrt(shares) / spread, budget), structure, seconds, most, to_run, seed
    ):
        predicted = Formula(network.inputs, (as_expression(terms),)).predict(samples)[:, 0]
        if np.isfinite(predicted).all():
            error = float(np.linalg.norm((predicted - exact)[:held] / spread) / held**0.5)
            found.append(
                ShortFormula(network.output_names[column], measures(terms)[0], error, terms, network.input_names)
            )
    front: list[ShortFormula] = []
    for formula in sorted(found, key=lambda formula: (formula.numbers, formula.error)):
        if not front or formula.error < front[-1].error:
            front.append(formula)
    return structure, [formula for formula in front if formula.error < _NO_USE] or front[-1:]
