"""Panels laid out in one figure, with a letter each and one legend."""

import re
from collections.abc import Mapping, Sequence
from itertools import cycle, groupby
from string import ascii_lowercase
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from solver.grid.grid import AXIS_NAMES
from solver.studies.plotting.curves import Curve, Panel
from solver.studies.plotting.labels import label_of
from solver.studies.plotting.panels import START_UP, plain, settled, tidy_ticks
from solver.studies.plotting.pictures import Picture, colour_limits, draw_picture
from solver.studies.plotting.scene import Scene

_BAND = 2  # standard errors
# Seven dashes and ten colours, so that no two runs look alike, and the first seven differ in grey too.
_DASHES = ("-", "--", "-.", ":", (0, (5, 1, 1, 1, 1, 1)), (0, (8, 2)), (0, (2, 3)))
_MARKERS = "os^vD"
_FEW_POINTS = 30  # a reference with so few has no line
_SINGLE_POINTS = 6  # a run with fewer shows each
_PAGE, _ROW = 7.4, 2.8  # inches
_WIDE = 0.6  # a picture with a lower aspect takes a whole row


class Source(NamedTuple):
    label: str
    shown: str  # the label as Matplotlib is given it
    curves: list[Curve]
    is_run: bool
    pictures: Mapping[str, list[Picture]] = {}  # by panel
    scene: Scene | None = None


Drawn = tuple[int, Source, Curve]  # with the source's number among the runs or among the references


def in_panel(name: str, sources: Sequence[Source]) -> list[Drawn]:
    numbers = [sum(other.is_run == source.is_run for other in sources[:n]) for n, source in enumerate(sources)]
    return [(n, s, curve) for n, s in zip(numbers, sources, strict=True) for curve in s.curves if curve.panel == name]


def _bars(axes: Axes, panel: Panel, found: list[Drawn]) -> None:
    for row, (number, source, curve) in enumerate(found):
        axes.bar_label(axes.barh(row, curve.y[0], 0.45, color=f"C{number}"), fmt="%.1f", padding=3)
        axes.annotate(source.shown, (0, row - 0.25), (3, 1), textcoords="offset points", size=9, in_layout=False)
    axes.set(xlabel=panel.y_label, yticks=[], ylim=(len(found) - 0.6, -0.7))
    axes.margins(x=0.2)


def _has_lone_point(curve: Curve) -> bool:
    """One between two gaps, which a line would not show."""
    known = np.pad(np.isfinite(curve.x + curve.y), 1)
    return bool(np.any(known[1:-1] & ~known[:-2] & ~known[2:]))


def _style(number: int, source: Source, curve: Curve) -> dict[str, Any]:
    """Runs are coloured lines, and references are black markers."""
    if source.is_run:
        style = {"color": f"C{number}", "linestyle": _DASHES[number % len(_DASHES)], "linewidth": 1.3}
        if len(curve.x) < _SINGLE_POINTS:
            return style | {"marker": "."}
        return style | ({"marker": ".", "markersize": 2} if _has_lone_point(curve) else {})
    style = {"color": "black", "marker": _MARKERS[number % len(_MARKERS)], "markersize": 3.5, "fillstyle": "none"}
    alike = [other for other in source.curves if other.panel == curve.panel and other.station is not None] or [curve]
    if max(np.isfinite(other.y).sum() for other in alike) <= _FEW_POINTS or _has_lone_point(curve):
        return style | {"linestyle": "", "markeredgewidth": 0.7}
    return style | {"linewidth": 0.6, "markeredgewidth": 0.7, "markevery": 0.06}


def _name_parts(axes: Axes, found: list[Drawn]) -> None:
    """On the curves of the first source that has several."""
    for _, group in groupby(found, key=lambda drawn: id(drawn[1])):
        if len(curves := [curve for _, _, curve in group if curve.part and np.isfinite(curve.y).any()]) > 1:
            for n, curve in enumerate(curves, 1):
                known = np.flatnonzero(np.isfinite(curve.y))
                point = known[len(known) * n // (len(curves) + 1)]
                box = {"facecolor": "white", "alpha": 0.7, "linewidth": 0, "pad": 0.5}
                place = curve.x[point], curve.y[point]
                axes.annotate(
                    plain(curve.part), place, (2, 3), textcoords="offset points", size=7, bbox=box, in_layout=False
                )
            return


def _lines(axes: Axes, name: str, panel: Panel, found: list[Drawn]) -> dict[str, Line2D]:
    lines, ours = dict[str, Line2D](), [curve for _, source, curve in found if source.is_run]
    # The parts of a lone run, such as its walls, have styles of their own.
    by_part = len({id(source) for _, source, _ in found if source.is_run}) == 1 < len(ours) and all(
        c.part for c in ours
    )
    for place, (number, source, curve) in enumerate(found):
        shown = np.ones(len(curve.x), bool)
        if panel.x_scale == "log":  # a reference may reach decades further than any run
            low, high = (min(c.x[0] for c in ours) / 2, 2 * max(c.x[-1] for c in ours)) if ours else (0, np.inf)
            shown = (curve.x > max(low, 0)) & (curve.x < high) & (~(curve.y <= 0) | (panel.y_scale != "log"))
        if panel.along in panel.views:
            shown &= ~((curve.x < panel.views[panel.along][0]) | (curve.x > panel.views[panel.along][1]))
        x, y = curve.x[shown], curve.y[shown]
        is_part = by_part and source.is_run
        style = _style(place if is_part else number, source, curve)
        (line,) = axes.plot(x, y, **style, label=plain(curve.part) if is_part else None)
        lines |= {} if is_part else {source.shown: line}
        if curve.error is not None:
            band = _BAND * curve.error[shown]
            axes.fill_between(x, y - band, y + band, color=line.get_color(), alpha=0.25, linewidth=0)
    axes.set(xlabel=panel.x_label, ylabel=panel.y_label, xscale=panel.x_scale, yscale=panel.y_scale)
    axes.set_xlim(*panel.views.get(panel.along, (None, None)), auto=None)
    axes.set_ylim(*panel.views.get("range", (None, None)), auto=None)
    tidy_ticks(axes)
    if by_part:
        axes.legend(fontsize="small", frameon=False)
    else:
        _name_parts(axes, found)
    if panel.quantity in ("cf", "tau_w", "growth_rate") and axes.dataLim.y0 < 0 < axes.dataLim.y1:
        axes.axhline(0, color="grey", linewidth=0.5, zorder=0)
    if ours and name in ("wall_shear", "drag_coefficient", "lift_coefficient"):
        later = np.concatenate([curve.y[curve.x >= START_UP * np.nanmax(curve.x)] for _, _, curve in found])
        later = later[np.isfinite(later)]
        if margin := 0.08 * np.ptp(later):
            axes.set_ylim(later.min() - margin, later.max() + margin)
    return lines


def _is_staggered(panel: Panel) -> bool:
    return len(panel.stations) > 1 and {panel.along, panel.across} <= {*AXIS_NAMES} and not panel.up


def _staggered(axes: Axes, panel: Panel, found: list[Drawn]) -> dict[str, Line2D]:
    """Each profile starts from its station, and all have one scale."""
    largest = float(np.nanmax(np.abs(np.concatenate([curve.y for _, _, curve in found])), initial=0))
    gaps = np.diff(np.unique(panel.stations))
    room = float(np.quantile(gaps, 0.25)) if len(gaps) else 1.0
    steps = np.outer(10.0 ** (np.floor(np.log10(ratio := room / (largest or room))) + np.arange(2)), [1, 2, 5]).ravel()
    scale, lines = float(steps[steps <= 1.3 * ratio][-1]), {}
    for number, source, curve in found:
        shifted = (curve.station or 0) + scale * curve.y
        (lines[source.shown],) = axes.plot(shifted, curve.x, **_style(number, source, curve))
    for station in panel.stations:
        axes.axvline(station, color="lightgrey", linewidth=0.5, zorder=0)
    views = {panel.across: np.array(axes.get_xlim()), panel.along: np.array(axes.get_ylim())}
    if scene := found[0][1].scene:
        views[panel.along] = scene.view(panel.along)
        ends = [*scene.view(panel.across), axes.dataLim.x0, axes.dataLim.x1 + 0.05 * room]
        views[panel.across] = np.array([min(ends), max(ends)])
    views |= {x: np.array(ends) for x, ends in panel.views.items() if x in views}
    if scene:
        scene.draw_bodies(axes, {x: np.clip(ends, *scene.ends(x)) for x, ends in views.items()}, {})
    term = f"({panel.y_label})" if scale != 1 and re.search(r"[-+]", panel.quantity) else panel.y_label
    label = f"{label_of(panel.across)} + {f'{scale:g} ' * (scale != 1)}{term}"
    axes.set(xlabel=label, ylabel=panel.x_label, xlim=views[panel.across], ylim=views[panel.along])
    tidy_ticks(axes)
    axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    return lines


class _Cell(NamedTuple):
    name: str
    picture: Picture | None
    is_wide: bool

    def height(self, width: float) -> float:
        """In inches."""
        return 0.85 + (width - 1.4) * self.picture.aspect if self.picture else 2.3 if self.is_wide else _ROW


def _cells(panels: Mapping[str, Panel], sources: Sequence[Source]) -> list[_Cell]:
    """One for each panel of curves, and for each run's picture. Curves along x line up with wide pictures."""
    cells = []
    for name, panel in panels.items():
        owners = [source for source in sources if source.pictures.get(name)]
        for source in owners:
            for picture in source.pictures[name]:
                title = f"{source.shown}: {picture.title}" if len(owners) > 1 else picture.title
                cells.append(_Cell(name, picture._replace(title=title), picture.aspect < _WIDE))
        if not owners:
            cells.append(_Cell(name, None, _is_staggered(panel)))
    if any(cell.is_wide for cell in cells):
        return [
            cell._replace(is_wide=True) if panels[cell.name].along == "x" and not cell.picture else cell
            for cell in cells
        ]
    return cells


def figure_of(panels: Mapping[str, Panel], sources: Sequence[Source], has_letters: bool = True) -> Figure:
    cells, rows, lines = _cells(panels, sources), list[list[_Cell]](), dict[str, Line2D]()
    narrow = sum(not cell.is_wide for cell in cells)
    columns = 2 if narrow < len(cells) else min(narrow, 2 if narrow == 4 else 3 + (narrow > 9))
    for cell in cells:
        if not rows or cell.is_wide or rows[-1][0].is_wide or len(rows[-1]) == columns:
            rows.append([])
        rows[-1].append(cell)
    width = _PAGE / 2 * max(columns, 1.3)
    heights = [max(cell.height(width if cell.is_wide else width / columns) for cell in row) for row in rows]
    legend_rows = -(-len(sources) // (1 + columns))
    figure = Figure((width, sum(heights) + 0.2 + 0.22 * legend_rows), layout="constrained")
    places = figure.add_gridspec(len(rows), columns, height_ratios=[height - 0.8 for height in heights])
    letters = cycle(ascii_lowercase)
    wide = [cell.picture.views for cell in cells if cell.picture and cell.is_wide and "x" in cell.picture.views]
    shared_view = {"x": wide[0]["x"].tolist()} if wide else {}
    for r, c, (name, picture, is_wide) in ((r, c, cell) for r, row in enumerate(rows) for c, cell in enumerate(row)):
        axes, panel = figure.add_subplot(places[r, :] if is_wide else places[r, c]), panels[name]
        if not _is_staggered(panel):
            panel = panel._replace(views={**shared_view, **panel.views})
        if picture:
            alike = [cell.picture for cell in cells if cell.picture and cell.name == name]
            low, high = panel.views.get("range") or colour_limits(alike)
            draw_picture(axes, picture, (low, high))
        else:
            axes.spines[["top", "right"]].set_visible(False)
            axes.set_title(panel.title, size="medium")
            if not panel.along:
                _bars(axes, panel, in_panel(name, sources))
            elif _is_staggered(panel):
                lines |= _staggered(axes, panel, in_panel(name, sources))
            else:
                lines |= _lines(axes, name, panel, in_panel(name, sources))
        if has_letters and len(cells) > 1:
            axes.set_title(f"({next(letters)})  {axes.get_title()}".strip(), loc="left", size="medium")
            axes.set_title("")
    if shown := [
        label for label in dict.fromkeys(source.shown for source in sources if source.shown) if label in lines
    ]:
        handles = [lines[label] for label in shown]
        figure.legend(handles, shown, loc="outside lower center", ncols=1 + columns, frameon=False, handlelength=3)
    return settled(figure)
