"""What a run writes as it goes: its series, its snapshots and its checkpoints."""

from __future__ import annotations

import csv
import math
import os
import signal
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from time import monotonic
from typing import Any

from solver.runs import checkpoint, output
from solver.runs.march import March, Row
from solver.statistics.averages import Averages
from surrogate_net.errors import InputError
from surrogate_net.files import reading


@contextmanager
def _noting_signals() -> Iterator[list[int]]:
    """The first SIGINT or SIGTERM is only noted, so that the step can end. A second acts as it usually does."""
    noted: list[int] = []
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    usual = {number: signal.getsignal(number) or signal.SIG_DFL for number in numbers}

    def note(number: int, _: object) -> None:
        noted.append(number)
        signal.signal(number, usual[signal.Signals(number)])

    for number in numbers:
        signal.signal(number, note)
    try:
        yield noted
    finally:
        for number, handler in usual.items():
            signal.signal(number, handler)


def rewind(folder: Path, progress: dict[str, Any]) -> list[Row]:
    """Take the folder back to its checkpoint, and return the rows up to there."""
    path = folder / "series.csv"
    with reading(path):
        if path.stat().st_size < progress["series_bytes"]:
            raise InputError("shorter than it was at the checkpoint, so the series cannot be continued")
        os.truncate(path, progress["series_bytes"])
        with path.open(newline="") as file:
            return [{k: (int if k == "step" else float)(v) for k, v in row.items()} for row in csv.DictReader(file)]


def recorded(rows: Iterable[Row], march: March, averages: Averages, folder: Path, resumed: bool) -> Iterator[Row]:
    """Write each row as it comes. A snapshot follows the first step past its time, and never alters a step."""
    simulation, keys, saved_at = march.simulation, march.simulation.case.output, monotonic()

    def snapshot_due() -> int:
        return math.floor(simulation.time / keys.snapshot_every + 1e-9) if keys.snapshot_every else -1

    def save() -> float:
        if ranks.is_first:
            os.fsync(file.fileno())
        checkpoint.write(simulation, averages, {"march": march.progress, "series_bytes": file.tell()}, folder)
        return monotonic()

    taken = snapshot_due() if resumed else -1
    ranks = simulation.ranks
    series = folder / "series.csv" if ranks.is_first else Path(os.devnull)
    with series.open("a", newline="", buffering=1) as file, _noting_signals() as signals:
        writer = csv.writer(file, lineterminator="\n")
        for row in rows:
            writer.writerows([row.values()] if simulation.steps else [row, row.values()])
            if (due := snapshot_due()) > taken:
                output.write_fields(output.dataset(simulation), folder / f"snapshot_{due:05d}.nc", simulation.grid)
                taken = due
            stop, late = ranks.max([bool(signals), monotonic() - saved_at > 60 * keys.checkpoint_minutes])
            finished = march.fraction_done >= 1
            on_schedule = simulation.steps % (keys.checkpoint_steps or math.inf) == 0
            if stop or finished or on_schedule or late:
                saved_at = save()
            if stop and not finished:
                raise KeyboardInterrupt(f"stopped at step {simulation.steps}; go on with --resume --out {folder}")
            yield row
