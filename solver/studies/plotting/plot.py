"""`plot`: runs and reference files in one figure, with the numbers beside it."""

import csv
import io
from collections.abc import Mapping, Sequence
from contextlib import nullcontext, suppress
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from solver.runs.stored import Record, Run, open_run
from solver.studies.plotting.curves import PANELS, Panel, run_curves
from solver.studies.plotting.figure import Source, figure_of, in_panel
from solver.studies.plotting.labels import own_label
from solver.studies.plotting.panels import plain
from solver.studies.plotting.references import reference_curves
from solver.studies.plotting.selection import Selection, Selector
from surrogate_net.errors import InputError, unknown
from surrogate_net.files import naming, protecting_inputs, replacing, write_text

_FORMATS = (".pdf", ".svg", ".png")
_HEADER = ("panel", "source", "part", "x", "y", "standard_error")
_ALONG_WALLS = ("cf", "cp")  # drawn by default too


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


def _selections(run: Record, selector: Selector, names: Sequence[str]) -> dict[str, Selection]:
    """For the panels that are not standard ones, or else those along the walls that the run has curves for."""
    found = {}
    for name in (name for name in names if name not in PANELS):
        if name.isidentifier() and name.lower() not in (known := [*run.series, *selector.quantities()]):
            raise unknown("panel for these runs", name, [*dict.fromkeys(c.panel for c in run_curves(run)), *known])
        found[name] = selector(name)
    for name in () if names else _ALONG_WALLS:
        with suppress(InputError):
            found |= {name: own} if (own := selector(name)).curves else {}
    return found


def with_selections(source: Source, selections: Mapping[str, Selection], panels: dict[str, Panel]) -> Source:
    """The `panels` gain those that are new."""
    for name, (panel, _, _) in selections.items():
        first = panels.setdefault(name, panel)
        if (first.along, first.up) != (panel.along, panel.up):
            raise InputError(f"the panel {name!r} does not run along the same axes in all these runs")
        if (first.y_label, first.title) != (panel.y_label, panel.title):  # they differ in time, or one is a mean
            panels[name] = first._replace(title="")
    curves = [*source.curves, *(curve for own in selections.values() for curve in own.curves)]
    return source._replace(curves=curves, pictures={name: own.pictures for name, own in selections.items()})


def _table(sources: list[Source], panels: Mapping[str, Panel]) -> str:
    def text_of(label: str) -> str:
        """A spreadsheet would take a label that starts like a formula for one."""
        return "'" * label.startswith(("=", "+", "-", "@")) + label

    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    writer.writerow(_HEADER)
    for name, panel in panels.items():
        for _, source, curve in in_panel(name, sources):
            blank, names = [""] * len(curve.y), (text_of(name), text_of(source.label), curve.part)
            x, errors = curve.x if panel.along else blank, blank if curve.error is None else curve.error
            for row in zip(x, curve.y, errors, strict=True):
                writer.writerow((*names, *("" if str(value) == "nan" else value for value in row)))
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
    """By default, every standard panel that a run has. `out` is a PDF, SVG or PNG file, and gets a CSV beside it.

    A panel may also ask for any quantity, as "u@x=2,4", "cf@y_low" and "vorticity@end" do.
    `labels` are for the runs and then the references, as far as they go.
    """
    if out:
        _require_room(Path(out), Path(out).with_suffix(".csv"))
    opened, paths = list(map(open_run, runs)), list(map(Path, references))
    usual = [*_run_labels(opened), *(path.name for path in paths)]
    if len(labels) > len(usual):
        raise InputError(f"there are {len(labels)} labels for {len(usual)} runs and references")
    names = [*((label, own_label(label)) for label in labels), *((name, plain(name)) for name in usual[len(labels) :])]
    sources, asked = [], dict[str, Panel]()
    for run, name in zip(opened, names, strict=False):
        with naming(name[0]) if len(opened) > 1 else nullcontext():
            selections = _selections(run, selector := Selector(run), panels)
            source = Source(*name, list(run_curves(run)), True, scene=selector.scene if selections else None)
            sources.append(with_selections(source, selections, asked))
    ours = [curve for source in sources for curve in source.curves]
    for path, name in zip(paths, names[len(opened) :], strict=True):
        sources.append(Source(*name, reference_curves(path, asked, ours), False))
    held = {name: panel for name, panel in PANELS.items() if in_panel(name, sources)} | asked
    if missing := [name for name in panels if name not in held]:
        raise unknown("panel for these runs", missing[0], held)
    if not (chosen := {name: held[name] for name in panels or held}):
        raise InputError("there is nothing to plot: give at least one run")

    figure = figure_of(chosen, sources)
    if out:
        with replacing(Path(out)) as scratch, matplotlib.rc_context({"pdf.fonttype": 42}):  # journals refuse Type 3
            figure.savefig(scratch, dpi=300)
        write_text(Path(out).with_suffix(".csv"), _table(sources, chosen))
    return figure
