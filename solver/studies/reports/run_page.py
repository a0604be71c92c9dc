"""A run as one self-contained page."""

import base64
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from solver.case.field_files import fields_on_disk, read_netcdf
from solver.grid.spectra import Shells
from solver.physics.homogeneity import has_shell_spectra
from solver.runs.simulation import Simulation
from solver.runs.stored import Result
from solver.studies.reports.flow_figures import flow_figures
from solver.studies.reports.page import write_page
from solver.studies.reports.run_figures import FIGURES, history, shell_spectra, spectra
from solver.studies.reports.slices import Plane, write_animation
from surrogate_net.arrays import Array
from surrogate_net.notebook import png_address


def write_run_report(result: Result, simulation: Simulation, folder: Path) -> None:
    """The first rank draws, and reads from the folder only the cells that it shows."""
    grid, spectrum = simulation.grid, None
    if has_shell_spectra(simulation.case):
        shells = Shells(grid)
        spectrum = shells.wavenumbers, shells(map(grid.view, simulation.velocity))

    def write() -> None:
        with ExitStack() as stack:
            whole = {"fields": stack.enter_context(fields_on_disk(folder))} if grid.block_of else {}
            if grid.block_of and result.statistics is not None:
                whole["statistics"] = stack.enter_context(read_netcdf(folder / "statistics.nc", load=False))
            _write(replace(result, **whole), simulation, spectrum, folder)  # type: ignore[arg-type]

    simulation.ranks.from_first(write)


def _write(result: Result, simulation: Simulation, spectrum: tuple[Array, Array] | None, folder: Path) -> None:
    images, drawn = {}, dict([("Time series", history(result, simulation)), *flow_figures(result, simulation)])
    drawn |= {str(draw.__doc__): draw(result, simulation) for draw in FIGURES}
    if spectrum is not None:
        drawn[str(spectra.__doc__)] = shell_spectra(result, simulation, *spectrum)
    for title, figure in drawn.items():
        if figure:
            images[title] = png_address(figure)
    if simulation.case.output.animation and (snapshots := sorted(folder.glob("snapshot_*.nc"))):
        write_animation(Plane(simulation), snapshots, result.fields, path := folder / "animation.gif")
        images["Animation"] = f"data:image/gif;base64,{base64.b64encode(path.read_bytes()).decode()}"
    name, figures = simulation.closure.closure.name, result.figures_in_words()
    write_page("run.html", folder / "report.html", images=images, figures=figures, closure=name, **result.summary)
