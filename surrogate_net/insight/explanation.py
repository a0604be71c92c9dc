"""`explain`: what a network computes, in the user's own names."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import ArrayLike
from threadpoolctl import threadpool_limits

from surrogate_net.arrays import Array, as_rows, require_finite
from surrogate_net.core.table import Table
from surrogate_net.errors import InputError, unknown
from surrogate_net.formats.loading import network_of
from surrogate_net.insight.formulas import ShortFormula, as_text, find_formulas, quoted
from surrogate_net.insight.importance import input_effects, term_effects
from surrogate_net.insight.latex import as_latex_text, equations_of
from surrogate_net.insight.responses import responses
from surrogate_net.network.network import AnyNetwork
from surrogate_net.network.surrogate import Surrogate
from surrogate_net.notebook import Shown
from surrogate_net.simplifier.budget import Budget
from surrogate_net.simplifier.problem import MIN_SAMPLES
from surrogate_net.simplifier.regression.front import MOST_NUMBERS
from surrogate_net.simplifier.regression.structure import Structure
from surrogate_net.simplifier.regression.trees import alone
from surrogate_net.symbolic.expr import Expr, as_expr, substitute, variable, walk
from surrogate_net.symbolic.formula import Formula
from surrogate_net.symbolic.printing import Printer

_ROWS = 20_000
_READABLE_COST, _LONGEST = 1000, 60
_SHOWN_TERMS, _SHOWN_INPUTS, _SHOWN_OUTPUTS = 8, 6, 6
_SECONDS, _FURTHER_SECONDS = 10.0, 3.0  # the default budget for one output, and for each further one


class Short(NamedTuple):
    """The chosen formulas of all the explained outputs together, with the worst of their errors."""

    formula: Formula
    numbers: int
    error: float


def _findings(structure: Structure, names: Sequence[str]) -> list[str]:
    def listed(columns: Sequence[int]) -> str:
        return ", ".join(names[n] for n in columns)

    found = [f"It hardly depends on {listed(structure.idle)}."] if structure.idle else []
    if structure.joined_by:
        sign = " + " if structure.joined_by == "sum" else " * "
        parts = (f"f{n}({listed(group)})" for n, group in enumerate(structure.groups, 1))
        found.append(f"It separates as {sign.join(parts)}.")
    for (i, j), product in structure.combinations:
        found.append(f"{names[i]} and {names[j]} count only through {as_text(alone(product), names)}.")
    return found + [f"It is symmetric in {names[i]} and {names[j]}." for i, j in structure.exchangeable]


@dataclass(frozen=True, eq=False)
class Explanation(Shown):
    """Print it for the text. `formula` is the model's own: None for a table, and for a network too large to read."""

    model: AnyNetwork | Surrogate
    samples: Array
    effects: Array  # of each input on each output
    formula: Formula | None
    fronts: dict[int, list[ShortFormula]]  # by the output's column
    structures: dict[int, Structure]
    tolerance: float  # that `chosen` aims at

    @property
    def formulas(self) -> list[ShortFormula]:
        """From short to long, for one output after another."""
        return [formula for front in self.fronts.values() for formula in front]

    @property
    def chosen(self) -> list[ShortFormula]:
        """For each output, the shortest formula within the tolerance, or else the closest."""
        return [next((f for f in front if f.error <= self.tolerance), front[-1]) for front in self.fronts.values()]

    @property
    def short(self) -> Short:
        chosen = self.chosen
        formula = Formula(len(chosen[0].inputs), tuple(f.formula.expressions[0] for f in chosen))
        return Short(formula, sum(f.numbers for f in chosen), max(f.error for f in chosen))

    @property
    def _names(self) -> tuple[tuple[str, ...], tuple[str, ...]]:
        return network_of(self.model).input_names, network_of(self.model).output_names

    def _digits(self, formula: Formula) -> int:
        """Enough that rounding the numbers moves no output by 0.2% of its spread."""
        x = self.samples[:1000]
        y, numbers = formula.predict(x), [node for node in walk(formula.expressions) if node.is_constant]
        for digits in range(3, 17):
            rounded = {number: as_expr(float(f"{number.value:.{digits}g}")) for number in numbers}
            change = Formula(formula.inputs, tuple(substitute(formula.expressions, rounded))).predict(x) - y
            if np.all(np.sqrt(np.mean(change**2, axis=0)) <= 0.002 * y.std(axis=0)):
                break
        return digits

    def _described(self, formula: Formula) -> list[str]:
        (inputs, outputs), digits = self._names, self._digits(formula)
        shown = quoted(inputs)
        names: dict[Expr, str] = {}
        lines = [f"  {a} = {b}" for a, b in formula.definitions(shown, outputs, Printer(digits), named=names)]
        named = {node: variable(name) for node, name in names.items()}
        for column, output in enumerate(outputs):
            if len(terms := term_effects(formula, column, self.samples[:2000])) > 1:
                lines += ["", f"  Terms of {output}, by the change if one is held at its mean, over the spread:"]
                for term, effect in terms[:_SHOWN_TERMS]:
                    text = Printer(3).inline(substitute([term], named)[0], lambda k: shown[k] if type(k) is int else k)
                    lines.append(f"  {effect:8.1%}  {text if len(text) < 100 else text[:97] + '...'}")
                lines += [f"            and {len(terms) - _SHOWN_TERMS} more"] * (len(terms) > _SHOWN_TERMS)
        return lines

    def _verdict(self, chosen: ShortFormula) -> str:
        aim = f"{100 * self.tolerance:.3g}%"
        start = (
            f"The shortest formula within {aim}"
            if chosen.error <= self.tolerance
            else f"None is within {aim}. The closest"
        )
        return f"{start} has {chosen.numbers} number{'s' * (chosen.numbers != 1)}, and an error of {chosen.error:.2%}"

    def __str__(self) -> str:
        inputs, outputs = self._names
        lines = [repr(self.model), "", "Inputs, by the change when one is shuffled, over the output's spread:"]
        width, effects = max(map(len, inputs)), self.effects[:, list(self.fronts)]
        lines.append(f"  {'':<{width}}" + "".join(f" {outputs[column]:>9}" for column in self.fronts))
        for row in np.argsort(-effects.max(axis=1), kind="stable"):
            cells = (f" {self.effects[row, n]:{max(9, len(outputs[n]))}.1%}" for n in self.fronts)
            lines.append(f"  {inputs[row]:<{width}}" + "".join(cells))
        if self.formula:
            lines += ["", "The formula:", *self._described(self.formula)]
        for (column, front), chosen in zip(self.fronts.items(), self.chosen, strict=True):
            lines += ["", f"Short formulas for {outputs[column]}, with their RMS errors over its spread:"]
            lines += [f"  {finding}" for finding in _findings(self.structures[column], quoted(inputs))]
            lines += ["  numbers    error"]
            lines += [f"  {'*' * (f is chosen):1}{f.numbers:6} {f.error:8.2%}  {f}" for f in front]
            lines += [f"{self._verdict(chosen)} (*)."]
        if others := len(outputs) - len(self.fronts):
            lines += ["", f"The other {others} outputs are left out; name those that you want."]
        return "\n".join(lines)

    @property
    def latex(self) -> str:
        """Paragraphs for a document that uses amsmath."""
        parts = [f"{as_latex_text(self._verdict(chosen))}:\n{chosen.latex}" for chosen in self.chosen]
        others = (formula for formula in self.formulas if formula not in self.chosen)
        parts += [
            as_latex_text(f"With {f.numbers} number{'s' * (f.numbers != 1)}, the error is {f.error:.2%}:")
            + f"\n{f.latex}"
            for f in others
        ]
        if self.formula:
            parts.append(
                f"The model's own formula:\n{equations_of(self.formula, *self._names, self._digits(self.formula))}"
            )
        return "{\\allowdisplaybreaks\n" + "\n\n".join(parts) + "}\n"

    def figure(self) -> Figure:
        effects = self.effects[:, list(self.fronts)].max(axis=1)
        columns = sorted(np.argsort(-effects, kind="stable")[:_SHOWN_INPUTS].tolist())
        shown = dict(list(zip(self.fronts, self.chosen, strict=True))[:_SHOWN_OUTPUTS])
        with np.errstate(all="ignore"):
            return responses(self.model, self.samples, columns, shown)


def explain(
    model: AnyNetwork | Surrogate,
    samples: ArrayLike | None = None,
    tolerance: float | None = None,
    *,
    budget: float | None = None,
    numbers: int = MOST_NUMBERS,
    outputs: Sequence[str] | str = (),
    to_run: bool = False,
    seed: int = 0,
) -> Explanation:
    """Search for formulas with up to so many `numbers`, for the named `outputs` or else the first six.

    A surrogate brings its own samples. The chosen formula aims at `tolerance`: by default 5%, or 5× the surrogate's.
    `budget` is in modelled seconds: by default 10, and 3 for each further output. Formulas that are `to_run` have only
    operations that vectorise, and no pole in the samples' box.
    """
    network, surrogate = network_of(model), model if isinstance(model, Surrogate) else None
    if samples is None and surrogate:
        samples = surrogate.samples
    if samples is None:
        raise InputError("explaining a plain network needs samples of its inputs: give a file of them, or ranges")
    x = as_rows(samples, network.inputs, "samples")
    require_finite(x, "samples")
    if len(x) < MIN_SAMPLES:
        raise InputError(f"explaining needs at least {MIN_SAMPLES} samples, not {len(x)}")
    if tolerance is None:
        tolerance = min(max(0.05, 5 * surrogate.tolerance if surrogate else 0), 0.5)
    if not 0 < tolerance < 1:
        raise InputError(f"the tolerance is a fraction between 0 and 1, such as 0.05, not {tolerance}")
    if not 1 <= numbers <= _LONGEST:
        raise InputError(f"a formula may be allowed from 1 to {_LONGEST} numbers, not {numbers}")
    names = dict.fromkeys([outputs] if isinstance(outputs, str) else outputs)
    for name in names.keys() - set(network.output_names):
        raise unknown("output", name, network.output_names)
    columns = list(map(network.output_names.index, names) if names else range(network.outputs)[:_SHOWN_OUTPUTS])
    work = Budget(_SECONDS + _FURTHER_SECONDS * (len(columns) - 1) if budget is None else budget)
    x = x[np.random.default_rng(0).permutation(len(x))[:_ROWS]].astype(np.float64)
    fronts, structures = {}, {}
    with threadpool_limits(1):  # so that the result does not depend on the number of cores
        with np.errstate(all="ignore"):
            require_finite(network.predict(x), "the network's outputs")
        for column in columns:
            found = find_formulas(
                network, x, column, work, work.seconds / len(columns), math.floor(numbers), to_run, seed
            )
            structures[column], fronts[column] = found
    body = surrogate.approximation.body if surrogate and surrogate.approximation else network
    formula = None if isinstance(body, Table) or body.cost > _READABLE_COST else model.formula
    return Explanation(model, x, input_effects(network, x), formula, fronts, structures, tolerance)
