"""What a run has for a panel that names a quantity: curves if one coordinate is left free, and pictures if two are."""

import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from functools import cached_property
from typing import NamedTuple

import numpy as np
import xarray

from solver.case.case import Case
from solver.case.field_files import fields_on_disk
from solver.grid.grid import AXES, AXIS_NAMES, VELOCITY
from solver.runs.stored import Record, Result
from solver.studies.plotting.curves import Curve, Panel
from solver.studies.plotting.labels import label_of
from solver.studies.plotting.pictures import Picture
from solver.studies.plotting.requests import Request
from solver.studies.plotting.sampling import known_names, sampled
from solver.studies.plotting.scene import Scene
from surrogate_net.errors import InputError, unknown
from surrogate_net.files import naming

_ORDER = ("time", *AXIS_NAMES)  # of a picture's axes


class Selection(NamedTuple):
    panel: Panel
    curves: list[Curve]
    pictures: list[Picture]


class _Data(NamedTuple):
    """Variables that share their dimensions."""

    variables: xarray.Dataset
    time: float | None  # if they are of one instant
    wall: str = ""


def _centred(fields: xarray.Dataset) -> _Data:
    staggered = [name for name in fields.variables if any(str(x).endswith("_face") for x in fields[name].dims)]
    variables = fields.drop_vars([*staggered, "time"]).rename({f"{u}_centre": u for u in VELOCITY})
    return _Data(variables, float(fields["time"]))


def _in_words(places: Mapping[str, float]) -> str:
    return ", ".join(f"${'t' if name == 'time' else name} = {place:.4g}$" for name, place in places.items())


class Selector:
    def __init__(self, run: Record, scene: Scene | None = None) -> None:
        self._run, self._case, self._scene = run, Case.parse(run.summary["case"]), scene
        figures = {name: run.summary[name] for name in run.summary["sampling_errors"]}
        self._numbers = figures | {"nu": self._case.fluid.viscosity}

    @cached_property
    def scene(self) -> Scene:
        return self._scene or Scene.of(self._case)

    @cached_property
    def means(self) -> xarray.Dataset | None:
        """None unless they vary along some axis."""
        if (statistics := self._run.statistics) is None or "u" not in statistics or not statistics["u"].size > 1:
            return None
        return statistics[[name for name, values in statistics.items() if values.dims == statistics["u"].dims]]

    @property
    def _walls(self) -> list[str]:
        return [] if self._run.walls is None else self._run.walls.attrs["walls"].split()

    def _of_wall(self, wall: str, is_mean: bool) -> xarray.Dataset:
        walls = self._run.walls
        assert walls is not None
        own = [str(name) for name in walls if re.match(rf"{wall}_", str(name))]
        own = [name for name in own if (name.removesuffix("_mean") != name and name[:-5] in own) == is_mean]
        found = walls[own].drop_vars("time")
        names = {name: str(name).removeprefix(f"{wall}_") for name in (*found.variables, *found.dims)}
        return found.rename({name: short.removesuffix("_mean" * is_mean) for name, short in names.items()})

    def _is_on_walls(self, request: Request) -> bool:
        quantities = {"cf", "cp", "tau_w"}.union(*(self._of_wall(wall, False) for wall in self._walls))
        return bool(request.walls or quantities & {*re.findall(r"\w+", request.formula.lower())})

    def _wall_data(self, request: Request) -> Iterator[_Data]:
        """Without averages, the last instant stands in for them, averaged over the homogeneous axes."""
        if (walls := self._run.walls) is None:
            raise InputError("the run has no walls.nc, which needs walls or bodies and a finished run")
        if request.when == "history" or "time" in request.places:
            raise InputError("the walls' values are stored for the end and as a mean only")
        for wall in request.walls or self._walls:
            if wall not in self._walls:
                raise unknown("wall", wall, self._walls)
            if request.when != "end" and len(mean := self._of_wall(wall, True)):
                yield _Data(mean, None, wall)
                continue
            if request.when == "mean":
                raise InputError("the run has no averages; set statistics.start")
            end = self._of_wall(wall, False)
            over = [x for x in self._case.statistics.axes or () if x in end.dims and x not in request.places]
            yield _Data(end if request.when else end.mean(over), float(walls["time"]), wall)

    def _field_data(self, request: Request, time: float | None, stack: ExitStack) -> _Data:
        run = self._run
        if request.when == "history":
            if run.history is None:
                raise InputError("the run has no history.nc; set statistics.history_every")
            return _Data(run.history, None)
        if time is None and request.when != "end" and self.means is not None:
            return _Data(self.means, None)
        if request.when == "mean":
            raise InputError("the run has no averages that vary in space; see statistics.start and statistics.axes")
        if time is None and isinstance(run, Result) and run.fields["p"].size == self.scene.grid.count:
            return _centred(run.fields)
        if run.folder is None:
            raise InputError("this needs the run's folder")
        paths = [run.folder / "final.nc"]
        if time is not None:
            times = {}
            for path in filter(lambda path: path.exists(), [*sorted(run.folder.glob("snapshot_*.nc")), *paths]):
                with fields_on_disk(path) as fields:
                    times[path] = float(fields["time"])
            paths = sorted(times, key=lambda path: abs(times[path] - time)) or paths
            # A snapshot follows the first step past its time.
            if times and abs(times[paths[0]] - time) > max(run.series["dt"].max(), 1e-3 * time):
                raise InputError(f"there is no snapshot at t = {time:g}; the nearest is at {times[paths[0]]:.6g}")
        return _centred(stack.enter_context(fields_on_disk(paths[0])))

    def quantities(self) -> list[str]:
        """The names that a panel may have."""
        found = [str(name) for wall in self._walls for name in self._of_wall(wall, False)]
        with ExitStack() as stack:
            has_fields = isinstance(self._run, Result) or (
                self._run.folder and (self._run.folder / "final.nc").exists()
            )
            for when in (None, "end") if has_fields else ():
                found += known_names(self._field_data(Request("", "", when), None, stack).variables, {})
        return list(dict.fromkeys(found))

    def __call__(self, text: str) -> Selection:
        if text in self._run.series:
            panel = Panel("time", "$t$", label_of(text), quantity=text)
            return Selection(panel, [Curve(text, self._run.series["time"], self._run.series[text])], [])
        with naming(f"the panel {text[:80]!r}"), ExitStack() as stack:
            request, found = Request.parse(text), list[Selection]()
            for station in request.stations:
                if self._is_on_walls(request):
                    sources = list(self._wall_data(request))
                else:
                    sources = [self._field_data(request, station.get("time"), stack)]
                found += filter(None, (self._cut(text, request, data, station) for data in sources))
            if not found:
                raise InputError("no coordinate is left to draw it along; leave one out, or add @end")
            if not request.walls:  # of all the walls, those that run along the first axis
                first = min(found, key=lambda one: (not one.curves, one.panel.along)).panel
                found = [one for one in found if (one.panel.along, one.panel.up) == (first.along, first.up)]
            if len({(one.panel.along, one.panel.up) for one in found}) > 1:
                raise InputError("these walls do not run along the same axes; give each a panel")
        curves, pictures = ([part for one in found for part in one[n]] for n in (1, 2))
        return Selection(found[0].panel, curves, pictures)  # type: ignore[arg-type]

    def _cut(self, text: str, request: Request, data: _Data, station: Mapping[str, float]) -> Selection | None:
        grid = self.scene.grid
        flat = [AXIS_NAMES[axis] for axis in AXES if grid.is_flat(axis)]
        flat += ["time"] if data.variables.sizes.get("time") == 1 and "time" not in station else []
        variables = data.variables.squeeze([x for x in flat if x in data.variables.dims])
        fixed = {x: place for x, place in station.items() if x not in flat and (x != "time" or data.time is None)}
        if absent := [x for x in fixed if x not in variables.dims]:
            remedy = "" if data.time is not None else "; leave it out, or add @end for the last instant"
            raise InputError(f"{data.wall or 'the mean'} has no axis {absent[0]}{remedy}")
        free = [x for x in _ORDER if x in variables.dims and x not in fixed]
        if "point" in variables.dims:
            fixed |= {x: self.scene.ends(x).mean() for x in free}
        elif len(free) == 3:
            normal, cell = self.scene.usual_plane
            fixed[free.pop(normal)] = grid.centres(normal)[cell]
        elif not free:
            return None
        is_mean, formulas = data.time is None, [request.formula]
        when = {} if data.time is None else {"time": data.time}
        averaged = (*VELOCITY, "p", "nu_t", *self._case.scalars) if is_mean else ()
        panel = Panel("", "", label_of(request.name, averaged), quantity=request.name, across=request.across)
        panel = panel._replace(stations=request.places.get(request.across, ()), views=request.views)
        if len(free) == 2 and "point" not in variables.dims:
            is_plane_flow = len(variables.dims) == 2
            is_speed = request.formula in ("speed", *VELOCITY) and (is_mean or is_plane_flow)
            if (request.has_streamlines or is_speed) and not data.wall and "time" not in free:
                formulas += [VELOCITY[AXIS_NAMES.index(x)] for x in free]
            colours, *velocity = (
                one.transpose(*free).to_numpy() for one in sampled(variables, formulas, fixed, grid, self._numbers)
            )
            lines = {x: variables[x].to_numpy() for x in free}
            views = {x: lines[x][[0, -1]] if x == "time" else self.scene.view(x) for x in free}
            views |= {x: np.array(ends) for x, ends in request.views.items() if x in free}
            is_unmarked = is_mean and "langle" not in panel.y_label and "time" not in free
            words = [panel.y_label, "from the means" if is_unmarked else "", data.wall, _in_words(fixed | when)]
            scene = None if data.wall or "time" in free else self.scene
            title = ", ".join(filter(None, words))
            picture = Picture(lines, views, colours, title, scene, fixed, velocity, is_plane_flow)
            return Selection(panel._replace(along=free[0], up=free[1]), [], [picture])
        formulas += [name for name in [f"{request.formula}_error"] if name in variables]
        values, *errors = sampled(variables, formulas, fixed, grid, self._numbers)
        place = station.get(request.across)
        part = ", ".join(filter(None, [data.wall, "" if place is None else f"{request.across} = {place:g}"]))
        if "point" in variables.dims:
            along, curve = self._around_body(request, values)
        else:
            along, line = free[0], values[free[0]].to_numpy()
            is_solid = not data.wall and along != "time" and self.scene.is_solid({**fixed, along: line})
            curve = Curve("", line, np.where(is_solid, np.nan, values), errors[0].to_numpy() if errors else None)
        shared = {x: value for x, value in (fixed | when).items() if len(request.places.get(x, ())) < 2}
        title = ", ".join(filter(None, [data.wall if len(request.walls) == 1 else "", _in_words(shared)]))
        panel = panel._replace(along=along, x_label=label_of(along), title=title)
        return Selection(panel, [curve._replace(panel=text, part=part, station=place)], [])

    def _around_body(self, request: Request, values: xarray.DataArray) -> tuple[str, Curve]:
        """Against the coordinate along the stream, with a gap between outlines, or between points that are on none."""
        assert self._run.walls is not None
        letters = [x for x in AXIS_NAMES if f"normal_{x}" in values.coords]
        along = stream if (stream := self._run.walls.attrs["stream"]) in letters else letters[0]
        x, y = values[along].to_numpy(), values.to_numpy()
        if request.formula in ("cf", "tau_w"):  # they have no meaning on a wall that faces the stream
            y = np.where(abs(values[f"normal_{stream}"]) > 0.999, np.nan, y) if stream in letters else y
        breaks = 1 + np.flatnonzero(np.diff(values.coords.get("outline", np.arange(len(x)))))
        return along, Curve("", np.insert(x, breaks, np.nan), np.insert(y, breaks, np.nan))
