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
from solver.ranks.ranks import Ranks, open_ranks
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
    comm: Any = None,
    split: tuple[int, int] | None = None,
) -> Result:
    """Run a shipped case or a case file, with `settings` such as {"time.end": 5}. Files go to `out`, if given.

    With `resume`, the run goes on from the checkpoint in `out`, or starts if that folder holds no results.
    With an mpi4py `comm`, its ranks share the run, in so many blocks of planes and of rows if `split` is given.
    """
    case = load_case(case, settings, closure=closure, mode=mode)
    folder, device = None if out is None else Path(out), open_device(device)
    if resume and (folder is None or overwrite):
        raise InputError("resuming needs the run's folder, and cannot go with --overwrite")
    with open_ranks(comm, split) as ranks:
        if device.gpu and ranks.size > 1:
            raise InputError("a run on a GPU takes one rank")
        if len(set(ranks.each((case.model_dump_json(), folder)))) > 1:
            raise InputError("the ranks share one run, but they were given different cases or folders")
        bars = Bars(progress and ranks.is_first)
        march, averages, rows = _started(case, threads, device, ranks, bars, folder, overwrite, resume)
        steps = _averaged(bars.follow(case.name, march), averages)
        try:
            rows += recorded(steps, march, averages, folder, bool(rows)) if folder else steps
        except (RunError, KeyboardInterrupt) as error:
            if folder:
                ending = {"status": "failed" if isinstance(error, RunError) else "interrupted", "error": str(error)}
                _write_summary(ending | summarise(march), folder, ranks)
            raise
        result = _result(march, columns(rows), averages.dataset(), folder)
        if folder:
            _write(result, march.simulation, folder, bars)
    return result


def _started(
    case: Case,
    threads: int | None,
    device: Device,
    ranks: Ranks,
    bars: Bars,
    folder: Path | None,
    overwrite: bool,
    resume: bool,
) -> tuple[March, Averages, list[Row]]:
    """With the rows up to the checkpoint, if it resumes. Nothing in the folder changes until all is set up."""
    saved = Checkpoint.read(folder, case, ranks) if resume and folder and (folder / checkpoint.NAME).exists() else None
    earlier = output.earlier_results(folder, output.RUN_FILES, overwrite) if folder and not saved else []
    ready = saved.closure if saved else ready_closure(case, threads, bars, ranks)
    with bars.working("Setting up and compiling"):
        simulation = Simulation(case, threads, ready, saved.flow if saved else None, device, ranks)
        averages = Averages(simulation)
    march, rows = March(simulation, saved.progress["march"] if saved else None), []
    if folder:
        if saved:
            averages.resume(saved.averages)
            rows = ranks.from_first(lambda: rewind(folder, saved.progress))
        ranks.from_first(lambda: output.start_folder(folder, earlier))
    return march, averages, rows


def _write_summary(summary: Mapping[str, Any], folder: Path, ranks: Ranks) -> None:
    ranks.from_first(lambda: output.write_json(summary, folder / "summary.json"))


def _write(result: Result, simulation: Simulation, folder: Path, bars: Bars) -> None:
    output.write_fields(result.fields, folder / "final.nc", simulation.grid)
    if result.statistics is not None:
        output.write_fields(result.statistics, folder / "statistics.nc", simulation.grid)
    _write_summary(result.summary, folder, simulation.ranks)
    if simulation.case.output.report:
        from solver.reports.run_page import write_run_report

        with bars.working("Drawing the report"):
            write_run_report(result, simulation, folder)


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
    updates = simulation.steps * simulation.grid.whole.count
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
