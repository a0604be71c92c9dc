"""Many small runs at once. A process for each core is faster than threads within each run."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import joblib

from solver.closures.definition import Closure
from solver.kernels.machine import usable_cores
from solver.scoring.board import Entry
from solver.scoring.means import Means
from solver.scoring.misfit import Misfit, misfit
from solver.setup.case import Case


class Job(NamedTuple):
    entry: Entry
    case: Case
    closure: Closure
    energy: Sequence[float]


def misfits(label: str, jobs: Sequence[Job], means: Means) -> Iterator[Misfit | str]:
    """In the order of the jobs."""
    workers = min(means.threads or usable_cores(), max(len(jobs), 1))
    found = joblib.Parallel(workers, return_as="generator", batch_size=1)(
        joblib.delayed(misfit)(*job, means.device) for job in jobs
    )
    for _, result in zip(means.bars.count(label, len(jobs)), found, strict=True):
        yield result
