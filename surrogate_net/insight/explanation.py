"""`explain`: what a network computes, in the user's own names."""

from dataclasses import dataclass

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from surrogate_net.arrays import Array, as_rows
from surrogate_net.core.table import Table
from surrogate_net.errors import InputError
from surrogate_net.formats.loading import network_of
from surrogate_net.insight.importance import input_effects, term_effects
from surrogate_net.insight.latex import latex
from surrogate_net.insight.shortest import Short, shortest
from surrogate_net.network.network import AnyNetwork
from surrogate_net.network.surrogate import Surrogate
from surrogate_net.notebook import Shown
from surrogate_net.symbolic.expr import Expr, as_expr, substitute, variable, walk
from surrogate_net.symbolic.formula import Formula
from surrogate_net.symbolic.printing import Printer

_ROWS = 20_000
_READABLE_COST = 1000
_SHOWN_TERMS, _SHOWN_INPUTS, _SHOWN_OUTPUTS, _CURVES = 8, 6, 6, 3


@dataclass(frozen=True, eq=False)
class Explanation(Shown):
    """Print it for the text. `formula` is None for a table, and for a network too large to read."""

    model: AnyNetwork | Surrogate
    samples: Array
    effects: Array  # of each input on each output
    formula: Formula | None
    short: Short | None
    tolerance: float  # that `short` aimed at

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
        quoted = [name if name.isidentifier() else f"[{name}]" for name in inputs]
        names: dict[Expr, str] = {}
        lines = [f"  {a} = {b}" for a, b in formula.definitions(quoted, outputs, Printer(digits), named=names)]
        named = {node: variable(name) for node, name in names.items()}
        for column, output in enumerate(outputs):
            if len(terms := term_effects(formula, column, self.samples[:2000])) > 1:
                lines += ["", f"  Terms of {output}, by the change if one is held at its mean, over the spread:"]
                for term, effect in terms[:_SHOWN_TERMS]:
                    text = Printer(3).inline(substitute([term], named)[0], lambda k: quoted[k] if type(k) is int else k)
                    lines.append(f"  {effect:8.1%}  {text if len(text) < 100 else text[:97] + '...'}")
                lines += [f"            and {len(terms) - _SHOWN_TERMS} more"] * (len(terms) > _SHOWN_TERMS)
        return lines

    def __str__(self) -> str:
        inputs, outputs = self._names
        lines = [repr(self.model), "", "Inputs, by the change when one is shuffled, over the output's spread:"]
        width = max(map(len, inputs))
        lines.append(f"  {'':<{width}}" + "".join(f" {name:>9}" for name in outputs))
        for row in np.argsort(-self.effects.max(axis=1), kind="stable"):
            lines.append(f"  {inputs[row]:<{width}}" + "".join(f" {effect:9.1%}" for effect in self.effects[row]))
        if self.formula:
            lines += ["", "The formula:", *self._described(self.formula)]
        else:
            lines += ["", "It is a table, or too large to read, so only the short formula is shown."]
        if self.short:
            within = (
                f"within {self.tolerance:.3g}" if self.short.error <= self.tolerance else "(none met the tolerance)"
            )
            lines += ["", f"The shortest formula {within}: error {self.short.error:.2%}, {self.short.numbers} numbers."]
            lines += self._described(self.short.formula)
        return "\n".join(lines)

    @property
    def latex(self) -> str:
        forms = {"The formula": self.formula, "The shortest formula": self.short and self.short.formula}
        return "\n".join(f"% {title}\n{latex(f, *self._names, self._digits(f))}\n" for title, f in forms.items() if f)

    def figure(self) -> Figure:
        """Each input is swept across the samples' range, through a few of the samples."""
        network, (inputs, outputs) = network_of(self.model), self._names
        columns = sorted(np.argsort(-self.effects.max(axis=1), kind="stable")[:_SHOWN_INPUTS])
        rows = min(network.outputs, _SHOWN_OUTPUTS)
        figure = Figure((max(6.5, 1 + 2.3 * len(columns)), 0.8 + 2.4 * rows), layout="constrained")
        panels = figure.subplots(rows, len(columns), sharey="row", sharex="col", squeeze=False)
        order = np.argsort(network.predict(self.samples)[:, 0])
        anchors = self.samples[order[np.linspace(0.1 * len(order), 0.9 * len(order), _CURVES).astype(int)]]
        for panel_column, column in zip(panels.T, columns, strict=True):
            sweep = np.interp(np.linspace(0, 1, 200), [0, 1], np.quantile(self.samples[:, column], [0.005, 0.995]))
            for number, anchor in enumerate(anchors):
                x = np.where(np.arange(network.inputs) == column, sweep[:, None], anchor)
                curves = {"network": (network.predict(x), {"c": "#9aa5b1", "lw": 4})}
                if isinstance(self.model, Surrogate) and (approximation := self.model.approximation):
                    trusted = np.where(approximation.trusts(x)[:, None], approximation.body.predict(x), np.nan)
                    curves["surrogate, where trusted"] = trusted, {"c": "#e4572e", "lw": 1.3}
                for output, axes in enumerate(panel_column):
                    first = number == 0 and axes is panels[0, 0]
                    for label, (y, style) in curves.items():
                        axes.plot(sweep, y[:, output], label=label if first else None, **style)
                    value = network.predict(anchor[None])[0, output]
                    axes.plot(anchor[column], value, "k.", label="the sample swept through" if first else None)
            panel_column[-1].set_xlabel(inputs[column], parse_math=False)
        for axes, name in zip(panels[:, 0], outputs, strict=False):
            axes.set_ylabel(name, parse_math=False)
        figure.legend(loc="outside upper center", ncols=3, frameon=False)
        return figure


def explain(
    model: AnyNetwork | Surrogate, samples: ArrayLike | None = None, tolerance: float | None = None
) -> Explanation:
    """A surrogate brings its own samples. The short formula aims at `tolerance`: by default 5%, or 5× its own."""
    network, surrogate = network_of(model), model if isinstance(model, Surrogate) else None
    if samples is None and surrogate:
        samples = surrogate.samples
    if samples is None:
        raise InputError("explaining a plain network needs samples of its inputs: give a file of them, or ranges")
    x = as_rows(samples, network.inputs, "samples").astype(np.float64)
    if tolerance is None:
        tolerance = min(max(0.05, 5 * surrogate.tolerance if surrogate else 0), 0.5)
    short = shortest(network, x, tolerance)
    x = np.random.default_rng(0).permutation(x)[:_ROWS]
    body = surrogate.approximation.body if surrogate and surrogate.approximation else network
    formula = None if isinstance(body, Table) or body.cost > _READABLE_COST else model.formula
    return Explanation(model, x, input_effects(network, x), formula, short, tolerance)
