"""`run`: a case from its start to its end."""

from __future__ import annotations

import csv
import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import xarray

from solver.errors import RunError
from solver.flow.simulation import Simulation
from solver.runs import output
from solver.runs.march import March, Row
from solver.runs.progress import Bars
from solver.setup.case import Case, load_case
from surrogate_net.arrays import Array


@dataclass(frozen=True)
class Result:
    """What final.nc, series.csv and summary.json hold, and the folder that they are in, if any."""

    fields: xarray.Dataset
    series: dict[str, Array] = field(repr=False)
    summary: dict[str, Any] = field(repr=False)
    folder: Path | None


def run(
    case: Case | str | Path,
    mode: str | None = None,
    *,
    closure: str | Path | None = None,
    settings: Mapping[str, Any] | None = None,
    threads: int | None = None,
    out: Path | str | None = None,
    overwrite: bool = False,
    progress: bool = False,
) -> Result:
    """Run a shipped case or a case file, with `settings` such as {"time.end": 5}. Files go to `out`, if given."""
    case, bars = load_case(case, settings, closure=closure, mode=mode), Bars(progress)
    folder = None if out is None else Path(out)
    earlier = output.earlier_results(folder, output.RUN_FILES, overwrite) if folder else []
    with bars.working("Setting up and compiling"):
        simulation = Simulation(case, threads)
    march = March(simulation)
    steps = bars.follow(case.name, march)
    if folder:
        output.start_folder(folder, earlier)
        steps = _recorded(steps, simulation, folder)
    try:
        rows = list(steps)
    except (RunError, KeyboardInterrupt) as error:
        if folder:
            ending = {
                "status": "failed" if isinstance(error, RunError) else "interrupted",
                "error": str(error),
            }
            output.write_json(ending | summarise(march), folder / "summary.json")
        raise
    fields = output.dataset(simulation)
    summary = {"status": "finished", "max_divergence": simulation.max_divergence()} | summarise(march)
    if folder:
        output.write_fields(fields, folder / "final.nc")
        output.write_json(summary, folder / "summary.json")
    return Result(fields, columns(rows), summary, folder)


def columns(rows: list[Row]) -> dict[str, Array]:
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}


def _recorded(rows: Iterable[Row], simulation: Simulation, folder: Path) -> Iterator[Row]:
    """Write each row as it comes. A snapshot follows the first step past its time, and never alters a step."""
    every, taken = simulation.case.output.snapshot_every, -1
    with (folder / "series.csv").open("w", newline="", buffering=1) as file:
        writer = csv.writer(file, lineterminator="\n")
        for number, row in enumerate(rows):
            writer.writerows([row.values()] if number else [row, row.values()])
            if every and (due := math.floor(simulation.time / every + 1e-9)) > taken:
                output.write_fields(output.dataset(simulation), folder / f"snapshot_{due:05d}.nc")
                taken = due
            yield row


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
        "threads": simulation.team.size,
        "case": simulation.case.model_dump(mode="json"),
        "closure_hash": kernel.closure.hash,
        **output.provenance(),
    }
