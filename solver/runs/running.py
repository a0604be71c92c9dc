"""A case from its start, or from a checkpoint, to its end."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import xarray

from solver.case.case import Case
from solver.case.fingerprints import file_hashes, named_files
from solver.errors import RunError
from solver.grid.backend import Device
from solver.grid.ranks import Ranks
from solver.runs import checkpoint, folders, output, series
from solver.runs.checkpoint import Checkpoint, Origin
from solver.runs.march import March, Row
from solver.runs.notes import run_notes
from solver.runs.planes import with_planes
from solver.runs.progress import Bars
from solver.runs.recording import recorded
from solver.runs.simulation import Simulation
from solver.runs.statistics.gathering import Gathering
from solver.runs.statistics.headline import headline, wall_resolution, wall_speed
from solver.runs.statistics.monitors import reference_speed
from solver.runs.statistics.sampling import Estimate
from solver.runs.statistics.surface import surface_pressure
from solver.runs.stored import Result, read_summary
from solver.runs.surrogates import ready_closure, ready_wall_law
from surrogate_net.arrays import Array
from surrogate_net.errors import InputError
from surrogate_net.files import note_input

_BEFORE_FIRST_CHECKPOINT = {series.NAME, "summary.json", "snapshot_00000.nc"}


class _Start(NamedTuple):
    march: March
    averages: Gathering
    origin: Origin
    rows: list[Row]  # up to the checkpoint, if it resumes
    last_snapshot: int


def run_case(
    case: Case,
    threads: int | None,
    device: Device,
    ranks: Ranks,
    bars: Bars,
    folder: Path | None,
    overwrite: bool,
    resume: bool,
) -> tuple[Result, Simulation]:
    """With the flow at its end. The caller has claimed the folder."""
    start = _started(case, threads, device, ranks, bars, folder, overwrite, resume)
    return _run(start, folder, bars), start.march.simulation


def _run(start: _Start, folder: Path | None, bars: Bars) -> Result:
    march, averages, origin, rows, last_snapshot = start
    simulation = march.simulation
    steps = _averaged(bars.follow(simulation.case.name, march), averages)
    if folder is None:
        return _result(march, list(steps), averages, origin, None)
    steps = with_planes(steps, simulation, simulation.case.output.planes or (), folder)
    try:
        rows = [*rows, *recorded(steps, march, averages, origin, folder, rows, last_snapshot)]
    except (RunError, KeyboardInterrupt) as error:
        ending = {"status": "failed" if isinstance(error, RunError) else "interrupted", "error": str(error)}
        _write_summary(ending | summarise(march, origin) | {"notes": []}, folder, simulation.ranks)
        raise
    result = _result(march, rows, averages, origin, folder)
    _write(result, simulation, folder)
    return result


def _stopped_at_start(folder: Path, found: list[Path]) -> bool:
    names = {path.name for path in found if not path.name.startswith("plane_")}
    return (
        names <= _BEFORE_FIRST_CHECKPOINT
        and series.has_no_step(folder)
        and ("summary.json" not in names or read_summary(folder)["steps"] == 0)
    )


def _replaced_files(folder: Path, overwrite: bool, resume: bool) -> list[Path]:
    """Those that a run from the start replaces. To resume one that stopped before its first checkpoint is to start."""
    found = folders.earlier_results(folder, folders.RUN_FILES, overwrite or resume)
    if resume and found and not _stopped_at_start(folder, found):
        raise InputError(
            f"{folder}: holds earlier results ({found[0].name}) but no checkpoint to resume from; "
            "choose another folder, or start again with --overwrite in place of --resume"
        )
    return found


def _started(
    case: Case,
    threads: int | None,
    device: Device,
    ranks: Ranks,
    bars: Bars,
    folder: Path | None,
    overwrite: bool,
    resume: bool,
) -> _Start:
    """Nothing in the folder changes until all is set up."""
    for path in named_files(case).values():
        note_input(path)
    hashes, saved, earlier = ranks.from_first(lambda: file_hashes(case)), None, []
    if folder and resume and (folder / checkpoint.NAME).exists():
        saved = Checkpoint.read(folder, case, hashes, ranks)
        folders.earlier_results(folder, folders.RUN_FILES, overwrite=True)  # none of them may be an input
    elif folder:
        earlier = _replaced_files(folder, overwrite, resume)
    ready = saved.closure if saved else ready_closure(case, threads, bars, ranks)
    law = None if saved else ready_wall_law(case, threads, bars, ranks)
    with bars.working("Setting up and compiling"):
        simulation = Simulation(
            saved.case if saved else case, threads, ready, saved.flow if saved else None, device, ranks
        )
        if law and law.surrogate:
            simulation.walls.use(law, case.closure.mode)
        averages = Gathering(simulation)
    march = March(simulation, saved.progress["march"] if saved else None)
    if folder:
        ranks.from_first(lambda: folders.clear_folder(folder, earlier))
    if not (saved and folder):
        return _Start(march, averages, Origin(hashes), [], -1)
    averages.resume(saved.averages)
    speeds = saved.progress.get("reference_speed"), reference_speed(simulation)
    rows = ranks.from_first(lambda: series.rewind(folder, simulation.steps, *speeds))
    return _Start(march, averages, saved.origin, rows, saved.progress["last_snapshot"])


def _write_summary(summary: Mapping[str, Any], folder: Path, ranks: Ranks) -> None:
    ranks.from_first(lambda: output.write_json(summary, folder / "summary.json", output.SUMMARY_VERSION))


def _write(result: Result, simulation: Simulation, folder: Path) -> None:
    output.write_fields(result.fields, folder / "final.nc", simulation.grid)
    if result.statistics is not None:
        output.write_fields(result.statistics, folder / "statistics.nc", simulation.grid)
    for name, whole in (("walls.nc", result.walls), ("history.nc", result.history)):
        if whole is not None:  # every rank has all of it
            simulation.ranks.from_first(partial(output.write_fields, whole, folder / name))
    _write_summary(result.summary, folder, simulation.ranks)


def finish(simulation: Simulation) -> Result:
    """Take a simulation to the end of its case, and write nothing."""
    march, averages = March(simulation), Gathering(simulation)
    return _result(march, list(_averaged(march, averages)), averages, Origin(), None)


def _averaged(rows: Iterable[Row], averages: Gathering) -> Iterator[Row]:
    for row in rows:
        averages.sample(row["dt"])
        yield row


def _figures(
    simulation: Simulation, columns: dict[str, Array], statistics: xarray.Dataset | None
) -> dict[str, Estimate]:
    """If columns were added when the run was resumed, the figures that need them cover only the rows that have them."""
    whole = {name: values for name, values in columns.items() if not np.isnan(values).any()}
    figures = headline(simulation, whole, statistics)
    if len(whole) == len(columns):
        return figures
    filled = ~np.any([np.isnan(values) for values in columns.values()], axis=0)
    return headline(simulation, {name: values[filled] for name, values in columns.items()}, statistics) | figures


def _result(march: March, rows: list[Row], averages: Gathering, origin: Origin, folder: Path | None) -> Result:
    simulation, columns, statistics = march.simulation, series.columns(rows), averages.dataset()
    figures = _figures(simulation, columns, statistics)
    if statistics is not None:
        statistics.attrs["format_version"] = output.STATISTICS_VERSION
        if simulation.case.bodies and "p" in statistics and {"x", "y"} <= set(statistics.dims):
            statistics = statistics.assign(surface_pressure(simulation, statistics["p"]))
    walls, separation = averages.walls.results(wall_speed(simulation, figures))
    summary = {
        "status": "finished",
        **{name: figure.value for name, figure in figures.items()},
        "sampling_errors": {name: figure.error for name, figure in figures.items()},
        **separation,
        "max_divergence": simulation.max_divergence(),
        "walls": wall_resolution(simulation),
        **({"reference_speed": reference_speed(simulation)} if simulation.case.bodies else {}),
        **summarise(march, origin),
    }
    summary["notes"] = run_notes(simulation, summary, columns, statistics) + averages.notes()
    fields = averages.derived.with_the_others(origin.file_hashes)
    return Result(columns, summary, statistics, folder, fields, walls=walls, history=averages.history.dataset())


def summarise(march: March, origin: Origin) -> dict[str, Any]:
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
        **({"wall_law": march.wall_audit.record} if march.wall_audit.record else {}),
        **output.hardware(simulation),
        "case": simulation.case.model_dump(mode="json", exclude_none=True),
        "closure_hash": kernel.closure.hash,
        **asdict(origin),
        **output.provenance(),
    }
