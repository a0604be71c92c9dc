"""What a run writes as it goes: its series, its snapshots and its checkpoints."""

import csv
import math
import os
import signal
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from time import monotonic

from solver.runs import checkpoint, output, series
from solver.runs.checkpoint import Origin
from solver.runs.march import March, Row
from solver.runs.statistics.gathering import Gathering
from surrogate_net.files import naming_when_full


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


def recorded(
    rows: Iterable[Row],
    march: March,
    averages: Gathering,
    origin: Origin,
    folder: Path,
    earlier: Sequence[Row],
    last_snapshot: int,
) -> Iterator[Row]:
    """Write each row as it comes, after the `earlier` ones of a resumed run.

    A snapshot follows the first step past its time, and never alters a step.
    """
    simulation, keys, saved_at = march.simulation, march.simulation.case.output, monotonic()

    def save() -> float:
        if ranks.is_first:
            os.fsync(file.fileno())
        progress = {"march": march.progress, "last_snapshot": last_snapshot}
        checkpoint.write(simulation, averages, origin, progress, folder)
        return monotonic()

    taken = output.snapshot_interval(simulation.time, keys.snapshot_every) if earlier else -1
    ranks, rows = simulation.ranks, iter(rows)
    path = folder / series.NAME if ranks.is_first else Path(os.devnull)
    with _noting_signals() as signals:
        if (first := next(rows, None)) is None:
            return
        names = ranks.from_first(lambda: series.prepare(folder, first, earlier))
        with naming_when_full(path), path.open("a", newline="", buffering=1) as file:
            writer = csv.DictWriter(file, names, restval="nan", lineterminator="\n")
            for row in chain([first], rows):
                writer.writerow(row)
                if (due := output.snapshot_interval(simulation.time, keys.snapshot_every)) > taken:
                    # The numbers go on rising if a resumed run has a longer interval.
                    taken, last_snapshot = due, max(due, last_snapshot + 1)
                    fields = averages.derived.with_the_others(origin.file_hashes)
                    output.write_fields(fields, folder / f"snapshot_{last_snapshot:05d}.nc", simulation.grid)
                stop, late = ranks.max([bool(signals), monotonic() - saved_at > 60 * keys.checkpoint_minutes])
                finished = march.fraction_done >= 1
                on_schedule = simulation.steps % (keys.checkpoint_steps or math.inf) == 0
                if stop or finished or on_schedule or late:
                    saved_at = save()
                if stop and not finished:
                    raise KeyboardInterrupt(f"stopped at step {simulation.steps}; go on with --resume --out {folder}")
                yield row
