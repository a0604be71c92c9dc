"""`run`: a case from its file to its results and its report."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from solver.case.case import Case, load_case
from solver.grid.backend import Device
from solver.runs import folders
from solver.runs.devices import open_device, open_ranks
from solver.runs.progress import Bars
from solver.runs.running import run_case
from solver.runs.stored import Result
from surrogate_net.errors import InputError
from surrogate_net.files import protecting_inputs

if TYPE_CHECKING:
    from matplotlib.figure import Figure

log = logging.getLogger("eddyfold")


class PlottedResult(Result):
    def figure(self) -> Figure:
        """The curves that suit the flow."""
        from solver.studies.plotting.curves import PANELS, run_curves
        from solver.studies.plotting.plot import plot

        held = dict.fromkeys(curve.panel for curve in run_curves(self))
        return plot([self], panels=[name for name in held if PANELS[name].along])


@protecting_inputs()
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

    With `resume`, the run goes on from the checkpoint in `out`, or starts if no step was taken there.
    With an mpi4py `comm`, its ranks share the run, in so many blocks of planes and of rows if `split` is given.
    """
    case = load_case(case, settings, closure=closure, mode=mode)
    folder, device = None if out is None else Path(out), open_device(device)
    if resume and (folder is None or overwrite):
        raise InputError("resuming needs the run's folder, and cannot go with --overwrite")
    with open_ranks(comm, split) as ranks:
        if len(set(ranks.each((case.model_dump_json(), folder)))) > 1:
            raise InputError("the ranks share one run, but they were given different cases or folders")
        with folders.claimed(folder, ranks):
            bars = Bars(progress and ranks.is_first)
            result, simulation = run_case(case, threads, device, ranks, bars, folder, overwrite, resume)
            if folder and case.output.report:
                from solver.studies.reports.run_page import write_run_report  # Matplotlib is slow to import

                with bars.working("Drawing the report"):
                    write_run_report(result, simulation, folder)
        if ranks.is_first:
            for note in result.summary["notes"]:
                log.warning("%s", note)
    return PlottedResult(**vars(result))
