"""`run`: a case from its start, or from a checkpoint, to its end."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import xarray

from solver.closures.surrogates import ready_closure
from solver.errors import RunError
from solver.flow.simulation import Simulation
from solver.kernels.device import Device, open_device
from solver.runs import checkpoint, output
from solver.runs.checkpoint import Checkpoint
from solver.runs.march import March, Row
from solver.runs.progress import Bars
from solver.runs.recording import recorded, rewind
from solver.runs.stored import Result
from solver.setup.case import Case, load_case
from solver.statistics.averages import Averages
from solver.statistics.headline import headline
from solver.statistics.surface import surface_pressure
from surrogate_net.arrays import Array
from surrogate_net.errors import InputError


def run(
    case: Case | str | Path,
    mode: str | None = None,
    *,
    closure: str | Path | None = None,
    settings: Mapping[str, Any] | None = None,
    threads: int | None = None,
    device: str | Device = "cpu",
    out: Path | str | None = None,
    overwrite: bool = False,
    resume: bool = False,
    progress: bool = False,
) -> Result:
    """Run a shipped case or a case file, with `settings` such as {"time.end": 5}. Files go to `out`, if given.

    With `resume`, the run goes on from the checkpoint in `out`, or starts if that folder holds no results.
    """
    case, bars = load_case(case, settings, closure=closure, mode=mode), Bars(progress)
    folder, device = None if out is None else Path(out), open_device(device)
    if resume and (folder is None or overwrite):
        raise InputError("resuming needs the run's folder, and cannot go with --overwrite")
    saved = Checkpoint.read(folder, case) if resume and folder and (folder / checkpoint.NAME).exists() else None
    earlier = output.earlier_results(folder, output.RUN_FILES, overwrite) if folder and not saved else []
    ready = saved.closure if saved else ready_closure(case, threads, bars)
    with bars.working("Setting up and compiling"):
        simulation = Simulation(case, threads, ready, saved.flow if saved else None, device)
        averages = Averages(simulation)
    march, rows = March(simulation, saved.progress["march"] if saved else None), []
    steps = _averaged(bars.follow(case.name, march), averages)
    if folder:
        if saved:
            averages.restore(saved.averages)
            saved.flow.clear()  # the simulation has its own copy
            rows = rewind(folder, saved.progress)
        output.start_folder(folder, earlier)
        steps = recorded(steps, march, averages, folder, bool(saved))
    try:
        rows += steps
    except (RunError, KeyboardInterrupt) as error:
        if folder:
            ending = {"status": "failed" if isinstance(error, RunError) else "interrupted", "error": str(error)}
            output.write_json(ending | summarise(march), folder / "summary.json")
        raise
    result = _result(march, columns(rows), averages.dataset(), folder)
    if folder:
        output.write_fields(result.fields, folder / "final.nc")
        if result.statistics is not None:
            output.write_fields(result.statistics, folder / "statistics.nc")
        output.write_json(result.summary, folder / "summary.json")
        if case.output.report:
            from solver.reports.run_page import write_run_report

            with bars.working("Drawing the report"):
                write_run_report(result, simulation, folder)
    return result


def finish(simulation: Simulation) -> Result:
    """Take a simulation to the end of its case, and write nothing."""
    march, averages = March(simulation), Averages(simulation)
    return _result(march, columns(list(_averaged(march, averages))), averages.dataset(), None)


def _averaged(rows: Iterable[Row], averages: Averages) -> Iterator[Row]:
    for row in rows:
        averages.sample(row["dt"])
        yield row


def _result(march: March, series: dict[str, Array], statistics: xarray.Dataset | None, folder: Path | None) -> Result:
    simulation = march.simulation
    figures = headline(simulation, series, statistics)
    if statistics is not None:
        statistics.attrs["format_version"] = output.FORMAT_VERSION
        if simulation.case.bodies and "p" in statistics:
            statistics = statistics.assign(surface_pressure(simulation, statistics["p"]))
    summary = {
        "status": "finished",
        **{name: figure.value for name, figure in figures.items()},
        "sampling_errors": {name: figure.error for name, figure in figures.items()},
        "max_divergence": simulation.max_divergence(),
    }
    return Result(series, summary | summarise(march), statistics, folder, output.dataset(simulation))


def columns(rows: list[Row]) -> dict[str, Array]:
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}


def summarise(march: March) -> dict[str, Any]:
    simulation, kernel = march.simulation, march.simulation.closure
    updates = simulation.steps * simulation.grid.count
    return {
        "steps": simulation.steps,
        "time": simulation.time,
        "ns_per_cell_step": 1e9 * march.seconds / updates if updates else None,
        "fallback_fraction": march.fallback_fraction,
        "audit_error": march.worst_audit,
        "exact_from_step": march.exact_from_step,
        "extrapolation": march.extrapolation,
        **output.hardware(simulation),
        "case": simulation.case.model_dump(mode="json", exclude_none=True),
        "closure_hash": kernel.closure.hash,
        **output.provenance(),
    }


def figures_in_words(summary: Mapping[str, Any]) -> list[tuple[str, str]]:
    """Each headline figure's name, and its value with any sampling error."""
    errors = summary["sampling_errors"].items()
    found = [(name, f"{summary[name]:.4g}" + (f" ± {error:.2g}" if error else "")) for name, error in errors]
    if beyond := summary["extrapolation"]:
        text = "{outside:.1%} of nodes at worst, and {far_outside:.1%} far outside".format(**beyond)
        found.append(("outside_training_range", text))
    return found
