"""What all of the solver's figures have in common."""

from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

START_UP = 0.02  # the share of a run that is left out of view: an impulsive start's spike would flatten the rest


def new_panel(figure: Figure, *place: int, **settings: Any) -> Axes:
    axes = figure.add_subplot(*place, **settings)
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def panels(*titles: str, **shared: Any) -> Figure:
    figure = Figure((11 if len(titles) > 1 else 6.5, 3.6), layout="constrained")
    for place, title in enumerate(titles, 1):
        new_panel(figure, 1, len(titles), place, title=title, **shared)
    return figure


def plain(label: str) -> str:
    """A user's text, which Matplotlib must not take for mathematics."""
    return label.replace("$", r"\$")
