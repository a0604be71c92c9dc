"""The report's pictures of the flow, and its curves along walls. Each title says whether they are means."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

from matplotlib.figure import Figure

from solver.grid.grid import AXIS_NAMES, VELOCITY
from solver.runs.simulation import Simulation
from solver.runs.statistics.monitors import stream_axis
from solver.runs.stored import Result
from solver.studies.plotting.curves import Panel
from solver.studies.plotting.figure import Source, figure_of
from solver.studies.plotting.plot import with_selections
from solver.studies.plotting.selection import Selector
from solver.studies.reports.slices import Plane, pictures_figure
from surrogate_net.errors import InputError


def _pictures(selector: Selector, names: Iterable[str]) -> Figure:
    """One that is zero everywhere is left out, unless it is the first."""
    first, *others = (picture for name in names for picture in selector(name).pictures)
    return pictures_figure([(picture, None) for picture in (first, *(one for one in others if one.values.any()))])


def _curves(selector: Selector, names: Iterable[str]) -> Figure | None:
    """Those that there are, and that are not zero."""
    selections, panels = {}, dict[str, Panel]()
    for name in names:
        with suppress(InputError):
            found = selector(name)
            if any((abs(curve.y) > 0).any() for curve in found.curves):
                selections[name] = found
    source = with_selections(Source("", "", [], True), selections, panels)
    return figure_of(panels, [source], has_letters=False) if panels else None


def flow_figures(result: Result, simulation: Simulation) -> Iterator[tuple[str, Figure | None]]:
    plane, scalars = Plane(simulation), list(simulation.case.scalars)
    selector, stream = Selector(result, plane.scene), VELOCITY[stream_axis(simulation)]
    means, now = selector.means, f"at t = {simulation.time:.4g}"
    window = f"from t = {simulation.case.statistics.start or 0:.4g} to {simulation.time:.4g}"
    has_mean_picture = means is not None and sum(count > 1 for count in means["u"].shape) > 1
    if has_mean_picture:
        names = [f"{stream}@streamlines", "p", *["tke"] * (len(simulation.grid.active_axes) == 3), *scalars]
        yield f"The mean flow {window}, with streamlines", _pictures(selector, names)
    elif means is not None:
        own = [] if "peak_u_rms_plus" in result.summary else [stream, "tke"]  # a channel has them in wall units
        yield f"Mean profiles {window}", _curves(selector, [*own, *scalars])
    speed = "speed@streamlines" if means is None and not simulation.case.is_plain_box else "speed"
    names = [speed, f"omega_{AXIS_NAMES[plane.normal]}", "p", "nu_t", *scalars]
    yield f"The instantaneous flow {now}", _pictures(selector, [f"{name}@end" for name in names])
    if result.walls is not None:
        is_mean = any(str(name).endswith("_cf_mean") for name in result.walls)
        title = f"Along the walls: the mean {window}" if is_mean else f"Along the walls: instantaneous, {now}"
        walls = result.walls.attrs["walls"].split()
        fluxes = [f"{scalar}_flux@{wall}" for scalar in scalars for wall in walls]
        yield title, _curves(selector, ["cf", "cp", "y_plus", *fluxes])
    if result.history is not None:
        names = [f"{name}@history" for name in (stream, "tke", *scalars)]
        is_picture = result.history["u"].squeeze().ndim > 1
        yield "Plane averages against time", (_pictures if is_picture else _curves)(selector, names)
