"""`validate`: run shipped cases, and print our figures beside the published ones."""

import textwrap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from solver.case.case import dotted, load_case
from solver.case.files import locate, read_toml, shipped_names
from solver.runs import folders, output
from solver.runs.stored import Result
from solver.studies.plotting.curves import Curve, Panel
from solver.studies.plotting.figure import Source, figure_of
from solver.studies.plotting.panels import plain
from solver.studies.plotting.plot import with_selections
from solver.studies.plotting.references import Columns
from solver.studies.running import run
from solver.studies.validation.checks import Plan
from solver.studies.validation.judging import Judge, Verdict, growth_rate, onset_verdict
from surrogate_net.errors import unknown
from surrogate_net.files import protecting_inputs, reading, write_figure
from surrogate_net.notebook import Shown


@dataclass(frozen=True)
class Validation(Shown):
    verdicts: list[Verdict]
    left_out: Sequence[str] = ()  # the long cases

    @property
    def passed(self) -> bool:
        return all(verdict.passed for verdict in self.verdicts)

    def __str__(self) -> str:
        rows = [["case", "run", "quantity", "ours", "published", "within", ""]]
        for v in self.verdicts:
            ours, published, tolerance = ("" if x is None else f"{x:.4g}" for x in (v.ours, v.published, v.tolerance))
            ours = (ours or "none") + (f" ± {v.sampling_error:.2g}" if v.sampling_error else "")
            outcome = "skipped: needs --reference" if v.is_skipped else "ok" if tolerance else ""
            rows.append([*v[:3], ours, published, tolerance, outcome if v.passed else "FAILED"])
        note = f"\nLong cases run only by name or with --all: {', '.join(self.left_out)}" if self.left_out else ""
        return output.aligned(rows) + note


def _with_folders(value: Any, places: Mapping[str, Path]) -> Any:
    if isinstance(value, str):
        for label, folder in places.items():
            value = value.replace(f"{{{label}}}", str(folder))
    return value


def _results(name: str, plan: Plan, out: Path | str | None, running: Callable[..., Result]) -> dict[str, Result]:
    """Without `out`, a run that a later one reads has a temporary folder."""
    results, places, later = {}, dict[str, Path](), str([entry.settings for entry in plan.runs])
    with TemporaryDirectory() as scratch:
        for entry in plan.runs:
            settings = {key: _with_folders(value, places) for key, value in dotted(entry.settings).items()}
            if out or f"{{{entry.label}}}" in later:
                places[entry.label] = Path(out or scratch, folders.safe_name(f"{name}_{entry.label}")).resolve()
            results[entry.label] = running(load_case(entry.case or name, settings), out=places.get(entry.label))
    return results


def _judged(
    name: str, plan: Plan, results: Mapping[str, Result], data: Path | None
) -> tuple[list[Verdict], Figure | None]:
    verdicts, sources, panels = [], [], dict[str, Panel]()
    published = dict[tuple[str, bytes], Curve]()  # each once, though several runs are held to it
    for entry in plan.runs:
        judge = Judge(name, entry.label, results, data)
        selections = {panel: judge.selector(panel) for panel in plan.panels}
        for check in plan.checks + entry.checks:
            if not (check.along or check.panel):
                verdicts.append(judge.figure(check))
                continue
            panel, ours = judge.selection(check)
            selections[panel], targets = ours, judge.targets(check, panel, ours)
            if check.at or check.formula or check.like or check.file:
                verdicts.append(judge.curve(check, ours, targets))
            targets += [Curve(panel, *check.table.read(data))] if data and check.table else []
            published |= {(panel, curve.y.tobytes()): curve for curve in targets}
        source = Source(entry.label, plain(entry.label), [], True, scene=judge.selector.scene)
        sources.append(with_selections(source, selections, panels))
    if onset := plan.onset:
        rows = sorted((entry.parameter, growth_rate(results[entry.label], onset.growth_of)) for entry in plan.runs)
        verdicts.append(onset_verdict(name, onset, rates := Curve(onset.name, *np.array(rows).T)))
        growth = f"growth rate of {onset.growth_of.replace('_', ' ')}"
        panels[onset.name] = Panel(
            "parameter", plain(onset.name.removeprefix("critical ")), growth, quantity="growth_rate"
        )
        sources.insert(0, Source("ours", "ours", [rates], True))
        published[onset.name, b""] = Curve(onset.name, np.array([onset.published]), np.zeros(1))
    if not panels:
        return verdicts, None
    figure = figure_of(panels, [*sources, Source("published", "published", list(published.values()), False)])
    figure.suptitle(textwrap.fill(plain(f"Published: {plan.source}"), int(15 * figure.get_figwidth())), fontsize=8)
    return verdicts, figure


def _read_plan(name: str) -> Plan:
    if name not in shipped_names("validation"):
        raise unknown("shipped case", name, shipped_names("validation"))
    return Plan.parse(read_toml(locate("validation", name)))


def _require_data(plan: Plan, data: Path) -> None:
    for check in (*plan.checks, *(check for entry in plan.runs for check in entry.checks)):
        if check.table:
            check.table.read(data)
        if check.file:
            with reading(data / check.file):
                Columns(data / check.file, ())


@protecting_inputs()
def validate(
    cases: Sequence[str] = (),
    reference: Path | str | None = None,
    *,
    threads: int | None = None,
    device: str = "cpu",
    out: Path | str | None = None,
    overwrite: bool = False,
    resume: bool = False,
    progress: bool = False,
    long: bool = False,
) -> Validation:
    """If no case is named, all the shipped ones, though those that take long only with `long`.

    With a `reference` folder, the plots show the full published curves, and the checks that need those are made.
    """
    plans = {name: _read_plan(name) for name in cases or shipped_names("validation")}
    left_out = [] if cases or long else [name for name, plan in plans.items() if plan.long]
    plans = {name: plan for name, plan in plans.items() if name not in left_out}
    if data := None if reference is None else Path(reference):
        for plan in plans.values():
            _require_data(plan, data)  # so that a missing file is found before the runs
    running = partial(run, threads=threads, device=device, overwrite=overwrite, resume=resume, progress=progress)
    verdicts = []
    with folders.claimed(out):
        if out:
            folders.earlier_results(Path(out), rf"({'|'.join(plans)})\.(json|png)", overwrite or resume)
        for name, plan in plans.items():
            own, figure = _judged(name, plan, _results(name, plan, out, running), data)
            verdicts += own
            if out:
                checks = [verdict._asdict() | {"passed": verdict.passed} for verdict in own]
                about = {"source": plan.source, "checks": checks} | output.provenance()
                output.write_json(about, Path(out, f"{name}.json"))
                if figure:
                    write_figure(figure, Path(out, f"{name}.png"))
    return Validation(verdicts, left_out)
