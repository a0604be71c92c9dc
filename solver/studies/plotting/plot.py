"""`plot`: runs and reference files in one figure, with the numbers beside it."""

import csv
import io
import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from solver.runs.stored import Record, Run, open_run
from solver.studies.plotting.curves import PANELS, Curve, run_curves
from solver.studies.plotting.panels import START_UP, new_panel, plain
from solver.studies.plotting.references import reference_curves
from surrogate_net.errors import InputError, unknown
from surrogate_net.files import protecting_inputs, replacing, write_text

_FORMATS = (".pdf", ".svg", ".png")
_HEADER = ("panel", "source", "part", "x", "y", "standard_error")
_BAND = 2  # standard errors
_DASHES, _MARKERS = ("--", ":", "-."), "os^v"
_FEW_POINTS = 30  # a reference with so few is drawn as points


class _Source(NamedTuple):
    label: str
    curves: list[Curve]
    is_run: bool


_Drawn = tuple[int, _Source, Curve]  # with the source's number, which gives a run its colour


def _run_labels(runs: list[Record]) -> list[str]:
    """The folders' names, or else as much as tells the runs apart."""
    for labels in (
        [
            run.folder.resolve().name if run.folder else Path(run.summary["case"]["closure"]["name"]).stem
            for run in runs
        ],
        [str(run.folder) for run in runs if run.folder],
    ):
        if len(set(labels)) == len(runs):
            return labels
    return [f"run {n}" for n in range(1, len(runs) + 1)]


def _bars(axes: Axes, name: str, found: list[_Drawn]) -> None:
    for row, (number, source, curve) in enumerate(found):
        axes.bar_label(axes.barh(row, curve.y[0], 0.45, color=f"C{number}"), fmt="%.1f", padding=3)
        axes.annotate(plain(source.label), (0, row - 0.25), (3, 1), textcoords="offset points", size=9, in_layout=False)
    axes.set(xlabel=PANELS[name].y_label, yticks=[], ylim=(len(found) - 0.6, -0.7))
    axes.margins(x=0.2)


def _is_sparse(curve: Curve) -> bool:
    """Whether it has few points, or one between two gaps, which a line would not show."""
    known = np.pad(np.isfinite(curve.x + curve.y), 1)
    return bool(known.sum() <= _FEW_POINTS or np.any(known[1:-1] & ~known[:-2] & ~known[2:]))


def _lines(axes: Axes, name: str, found: list[_Drawn]) -> dict[str, Line2D]:
    panel, lines, ours = PANELS[name], {}, [curve for _, source, curve in found if source.is_run]
    references = list(dict.fromkeys(number for number, source, _ in found if not source.is_run))
    for number, source, curve in found:
        style, shown = f"C{number}-", np.ones(len(curve.x), bool)
        if not source.is_run:
            styles = _MARKERS if _is_sparse(curve) else _DASHES
            style = "k" + styles[references.index(number) % len(styles)]
        if panel.x_scale == "log":  # a reference may reach decades further than any run
            low, high = (min(c.x[0] for c in ours) / 2, 2 * max(c.x[-1] for c in ours)) if ours else (0, np.inf)
            shown = (curve.x > low) & (curve.x < high) & (~(curve.y <= 0) | (panel.y_scale != "log"))
        x, y = curve.x[shown], curve.y[shown]
        (lines[source.label],) = axes.plot(x, y, style, linewidth=1.2, markersize=3)
        if curve.error is not None:
            band = _BAND * curve.error[shown]
            axes.fill_between(x, y - band, y + band, color=lines[source.label].get_color(), alpha=0.25, linewidth=0)
    axes.set(xlabel=panel.x_label, ylabel=panel.y_label, xscale=panel.x_scale, yscale=panel.y_scale)
    axes.xaxis.set_minor_formatter("")
    if ours and name in ("wall_shear", "drag_coefficient", "lift_coefficient"):
        later = np.concatenate([curve.y[curve.x >= START_UP * np.nanmax(curve.x)] for _, _, curve in found])
        later = later[np.isfinite(later)]
        if margin := 0.08 * np.ptp(later):
            axes.set_ylim(later.min() - margin, later.max() + margin)
    return lines


def _in_panel(name: str, sources: list[_Source]) -> list[_Drawn]:
    return [(n, source, curve) for n, source in enumerate(sources) for curve in source.curves if curve.panel == name]


def _table(sources: list[_Source], names: Sequence[str]) -> str:
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    writer.writerow(_HEADER)
    for name in names:
        for _, source, curve in _in_panel(name, sources):
            # A spreadsheet would take a label that starts like a formula for one.
            label, blank = "'" * source.label.startswith(("=", "+", "-", "@")) + source.label, [""] * len(curve.y)
            x, errors = curve.x if PANELS[name].along else blank, blank if curve.error is None else curve.error
            for row in zip(x, curve.y, errors, strict=True):
                writer.writerow((name, label, curve.part, *("" if str(value) == "nan" else value for value in row)))
    return text.getvalue()


def _require_room(out: Path, table: Path) -> None:
    if out.suffix.lower() not in _FORMATS:
        raise unknown("kind of figure", out.suffix, _FORMATS)
    if table.exists():
        with table.open("rb") as file:
            if file.readline(100).strip() != ",".join(_HEADER).encode():
                raise InputError(f"{table}: the numbers go here, and would replace another file; choose another name")


@protecting_inputs()
def plot(
    runs: Sequence[Run],
    references: Sequence[Path | str] = (),
    *,
    panels: Sequence[str] = (),
    labels: Sequence[str] = (),
    out: Path | str | None = None,
) -> Figure:
    """By default, every panel that a run has a curve for. `out` is a PDF, SVG or PNG file, and gets a CSV beside it.

    `labels` are for the runs and then the references, as far as they go.
    """
    if out:
        _require_room(Path(out), Path(out).with_suffix(".csv"))
    opened, paths = list(map(open_run, runs)), list(map(Path, references))
    usual = [*_run_labels(opened), *(path.name for path in paths)]
    if len(labels) > len(usual):
        raise InputError(f"there are {len(labels)} labels for {len(usual)} runs and references")
    curves = [*(list(run_curves(run)) for run in opened), *map(reference_curves, paths)]
    sources = [_Source(label, curves[n], n < len(opened)) for n, label in enumerate([*labels, *usual[len(labels) :]])]
    held = [name for name in PANELS if any(curve.panel == name for own in curves for curve in own)]
    for name in panels:
        if name not in held:
            raise unknown("panel for these runs", name, held)
    if not (names := list(panels or held)):
        raise InputError("there is nothing to plot: give at least one run")

    columns = min(len(names), 2 if len(names) == 4 else 3 + (len(names) > 9))
    rows = math.ceil(len(names) / columns)
    figure, lines = Figure((3.7 * max(columns, 1.3), 2.8 * rows + 0.5), layout="constrained"), dict[str, Line2D]()
    for place, name in enumerate(names, 1):
        axes = new_panel(figure, rows, columns, place)
        if PANELS[name].along:
            lines |= _lines(axes, name, _in_panel(name, sources))
        else:
            _bars(axes, name, _in_panel(name, sources))
    if shown := [label for label in dict.fromkeys(source.label for source in sources) if label in lines]:
        handles, texts = [lines[label] for label in shown], list(map(plain, shown))
        figure.legend(handles, texts, loc="outside lower center", ncols=1 + columns, frameon=False)
    if out:
        with replacing(Path(out)) as scratch, matplotlib.rc_context({"pdf.fonttype": 42}):  # journals refuse Type 3
            figure.savefig(scratch, dpi=200)
        write_text(Path(out).with_suffix(".csv"), _table(sources, names))
    return figure
