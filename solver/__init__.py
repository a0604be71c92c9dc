"""A large-eddy solver with a learned closure folded into its loop."""

from typing import TYPE_CHECKING

from solver.errors import RunError
from surrogate_net.errors import InputError
from surrogate_net.lazy import lazy_names

if TYPE_CHECKING:
    from solver.exporting.closure import export
    from solver.flow.simulation import Simulation
    from solver.plotting.plot import plot
    from solver.reports.comparing import compare
    from solver.runs.difference import diff, diff_statistics
    from solver.runs.dumping import dump
    from solver.runs.running import run
    from solver.scoring.scoring import score
    from solver.setup.case import load_case
    from solver.training.training import train
    from solver.validation.validating import validate

__version__ = "0.1.0"
__all__ = [
    "InputError",
    "RunError",
    "Simulation",
    "compare",
    "diff",
    "diff_statistics",
    "dump",
    "export",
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
        "Simulation": "flow.simulation",
        "compare": "reports.comparing",
        "diff": "runs.difference",
        "diff_statistics": "runs.difference",
        "dump": "runs.dumping",
        "export": "exporting.closure",
        "plot": "plotting.plot",
        "run": "runs.running",
        "load_case": "setup.case",
        "score": "scoring.scoring",
        "train": "training.training",
        "validate": "validation.validating",
    },
)
