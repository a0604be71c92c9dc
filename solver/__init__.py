"""A large-eddy solver with a learned closure folded into its loop."""

from typing import TYPE_CHECKING

from solver.errors import RunError
from solver.version import __version__
from surrogate_net.errors import InputError
from surrogate_net.lazy import lazy_names

if TYPE_CHECKING:
    from solver.case.case import load_case
    from solver.runs.simulation import Simulation
    from solver.studies.difference import diff, diff_statistics
    from solver.studies.dumping import dump
    from solver.studies.explaining import explain
    from solver.studies.exporting.closure import export
    from solver.studies.kernel_source import kernel
    from solver.studies.plotting.plot import plot
    from solver.studies.reports.comparing import compare
    from solver.studies.running import run
    from solver.studies.scoring.scoring import score
    from solver.studies.training.training import train
    from solver.studies.validation.validating import validate

__all__ = [
    "InputError",
    "RunError",
    "Simulation",
    "__version__",
    "compare",
    "diff",
    "diff_statistics",
    "dump",
    "explain",
    "export",
    "kernel",
    "load_case",
    "plot",
    "run",
    "score",
    "train",
    "validate",
]
__getattr__ = lazy_names(
    __name__,
    {
        "Simulation": "runs.simulation",
        "compare": "studies.reports.comparing",
        "diff": "studies.difference",
        "diff_statistics": "studies.difference",
        "dump": "studies.dumping",
        "explain": "studies.explaining",
        "export": "studies.exporting.closure",
        "kernel": "studies.kernel_source",
        "plot": "studies.plotting.plot",
        "run": "studies.running",
        "load_case": "case.case",
        "score": "studies.scoring.scoring",
        "train": "studies.training.training",
        "validate": "studies.validation.validating",
    },
)
