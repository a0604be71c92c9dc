"""A run as one self-contained page."""

from __future__ import annotations

import base64
import io
from pathlib import Path

from solver.flow.simulation import Simulation
from solver.reports.page import write_page
from solver.reports.run_figures import FIGURES
from solver.reports.slices import Plane, write_animation
from solver.runs.running import figures_in_words
from solver.runs.stored import Result


def write_run_report(result: Result, simulation: Simulation, folder: Path) -> None:
    images = {}
    for draw in FIGURES:
        if figure := draw(result, simulation):
            figure.savefig(buffer := io.BytesIO(), format="png", dpi=110)
            images[draw.__doc__] = f"data:image/png;base64,{base64.b64encode(buffer.getvalue()).decode()}"
    if simulation.case.output.animation and (snapshots := sorted(folder.glob("snapshot_*.nc"))):
        write_animation(Plane(simulation), snapshots, result.fields, path := folder / "animation.gif")
        images["Animation"] = f"data:image/gif;base64,{base64.b64encode(path.read_bytes()).decode()}"
    name, figures = simulation.closure.closure.name, figures_in_words(result.summary)
    write_page("run.html", folder / "report.html", images=images, figures=figures, closure=name, **result.summary)
