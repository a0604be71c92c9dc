"""Response curves: each input is swept across the samples' range, through a few of the samples."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from surrogate_net.arrays import Array
from surrogate_net.formats.loading import network_of
from surrogate_net.insight.formulas import ShortFormula
from surrogate_net.network.network import AnyNetwork
from surrogate_net.network.surrogate import Surrogate

_QUANTILES, _COLOURS = (0.1, 0.5, 0.9), ("#4c78a8", "#54a24b", "#e4572e")
_STYLES: dict[str, dict[str, Any]] = {
    "network": {"lw": 5, "alpha": 0.3},
    "surrogate, where trusted": {"lw": 1},
    "formula": {"lw": 1.4, "ls": "--"},
}


def responses(
    model: AnyNetwork | Surrogate, samples: Array, columns: Sequence[int], formulas: Mapping[int, ShortFormula]
) -> Figure:
    """A panel for each of the input `columns`, and each output in `formulas`."""
    network = network_of(model)
    approximation = model.approximation if isinstance(model, Surrogate) else None
    figure = Figure((max(8, 1 + 2.3 * len(columns)), 1.7 + 2.4 * len(formulas)), layout="constrained")
    panels = figure.subplots(len(formulas), len(columns), sharey="row", sharex="col", squeeze=False)
    order = np.argsort(network.predict(samples)[:, next(iter(formulas))])
    anchors = samples[order[(np.array(_QUANTILES) * len(order)).astype(int)]]
    for panel_column, column in zip(panels.T, columns, strict=True):
        low, middle, high = np.quantile(samples[:, column], [0.005, 0.5, 0.995])
        is_wide = 0 < 30 * low < high and middle < high / 5
        sweep = (np.geomspace if is_wide else np.linspace)(low, high, 200)
        for colour, anchor in zip(_COLOURS, anchors, strict=True):
            x = np.where(np.arange(network.inputs) == column, sweep[:, None], anchor)
            curves = {"network": network.predict(x)}
            if approximation:
                trusted = np.where(approximation.trusts(x)[:, None], approximation.body.predict(x), np.nan)
                curves["surrogate, where trusted"] = trusted
            for (output, short), axes in zip(formulas.items(), panel_column, strict=True):
                for label, y in curves.items():
                    axes.plot(sweep, y[:, output], c=colour, **_STYLES[label])
                axes.plot(anchor[column], network.predict(anchor[None])[0, output], "o", c=colour, mec="black")
                # Away from the samples a formula may soar, which must not flatten the network's curves.
                axes.add_artist(Line2D(sweep, short.formula.predict(x)[:, 0], c=colour, **_STYLES["formula"]))
        panel_column[-1].set_xscale("log" if is_wide else "linear")
        panel_column[-1].set_xlabel(network.input_names[column], parse_math=False)
    for axes, short in zip(panels[:, 0], formulas.values(), strict=True):
        axes.set_ylabel(f"{short.output}\n(formula: {short.numbers} numbers, {short.error:.1%})", parse_math=False)
    kinds = [label for label in _STYLES if approximation or not label.startswith("surrogate")]
    keys = [Line2D([], [], c="black", label=label, **_STYLES[label]) for label in kinds]
    figure.legend(handles=keys, loc="outside upper center", ncols=3, frameon=False)
    keys = []
    for colour, anchor in zip(_COLOURS, anchors, strict=True):
        where = ", ".join(f"{network.input_names[column]} = {anchor[column]:.3g}" for column in columns)
        keys.append(Line2D([], [], c=colour, marker="o", mec="black", label=f"through {where}"))
    for text in figure.legend(handles=keys, loc="outside lower center", frameon=False, fontsize=9).get_texts():
        text.set_parse_math(False)
    return figure
