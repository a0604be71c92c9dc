"""What all of the solver's figures have in common."""

from typing import Any, cast

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import LayoutEngine
from matplotlib.ticker import LogLocator, MaxNLocator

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


def settled(figure: Figure) -> Figure:
    """Laid out beforehand, since ticks and fixed aspects change with the layout and would cut labels off."""
    cast(LayoutEngine, figure.get_layout_engine()).execute(figure)
    return figure


def tidy_ticks(axes: Axes) -> None:
    """Call it after drawing. Matplotlib labels the minor ticks of a short logarithmic axis, where they overprint."""
    if axes.get_xscale() != "log":
        axes.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10]))
        return
    axes.xaxis.set_minor_formatter("")
    if (low := axes.get_xlim()[0]) * 100 > (high := axes.get_xlim()[1]):
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 3) if high > 30 * low else (1, 2, 5)))
        axes.xaxis.set_major_formatter("{x:g}")


def plain(label: str) -> str:
    """A user's text, which Matplotlib must not take for mathematics."""
    return label.replace("$", r"\$")
