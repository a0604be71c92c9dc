"""Many small runs at once. A process for each core is faster than threads within each run."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import joblib

from solver.backends.machine import usable_cores
from solver.case.case import Case
from solver.physics.closures.definition import Closure
from solver.studies.scoring.board import Entry
from solver.studies.scoring.misfit import Misfit, misfit
from solver.studies.scoring.resources import Resources


class Job(NamedTuple):
    entry: Entry
    case: Case
    closure: Closure
    energy: Sequence[float]


def misfits(label: str, jobs: Sequence[Job], resources: Resources) -> Iterator[Misfit | str]:
    """In the order of the jobs."""
    workers = min(resources.threads or usable_cores(), max(len(jobs), 1))
    found = joblib.Parallel(workers, return_as="generator", batch_size=1)(
        joblib.delayed(misfit)(*job, resources.device) for job in jobs
    )
    for _, result in zip(resources.bars.count(label, len(jobs)), found, strict=True):
        yield result
