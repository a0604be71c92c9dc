"""`diff`: how far the fields of two runs are apart, or their statistics."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import xarray
from scipy.special import ndtri, stdtr

from solver.physics.equations import STRESS
from solver.physics.fields import WRITTEN
from solver.runs.statistics.averages import natural_size
from solver.runs.statistics.sampling import series_error
from solver.runs.stored import Fields, Record, Run, open_fields, open_run
from surrogate_net.arrays import Array
from surrogate_net.errors import InputError, unknown
from surrogate_net.notebook import Shown

TOLERANCE = 1e-9
# In standard errors. A run has few independent headline figures and many profiles, and each can fail by chance.
_FIGURE_LIMIT, _PROFILE_LIMIT = 3.0, 4.0
# A velocity component that should be zero holds only rounding errors, which have no size of their own.
_LEAST_SHARE_OF_SPEED = 1e-3
_ROUNDING = {"float64": 1e-10, "float32": 1e-5}  # the least error of a statistic, over its size
# With fewer degrees of freedom, Student's t has far heavier tails than the differences between seeds.
_LEAST_FREEDOM = 4.0

Tolerance = float | Mapping[str, float]


@dataclass(frozen=True)
class Difference(Shown):
    """`fields` holds each field's difference, in the unit `measure`. `problem` says why none could be taken."""

    measure: str
    fields: dict[str, float] = field(default_factory=dict)
    tolerances: dict[str, float] = field(default_factory=dict)
    problem: str | None = None

    @property
    def passed(self) -> bool:
        return self.problem is None and all(value <= self.tolerances[name] for name, value in self.fields.items())

    def __str__(self) -> str:
        if self.problem:
            return f"FAILED: {self.problem}"
        width, lines = max(map(len, self.fields)), []
        for name, size in self.fields.items():
            verdict = "within" if size <= self.tolerances[name] else "too large for"
            lines.append(f"{name:<{width}} {size:10.3g}  {verdict} {self.tolerances[name]:g}")
        return "\n".join([*lines, f"{'OK' if self.passed else 'FAILED'}: the figures are {self.measure}"])


def _tolerances(tolerance: Tolerance, names: Sequence[str] = WRITTEN) -> dict[str, float]:
    given = dict(tolerance) if isinstance(tolerance, Mapping) else {"default": tolerance}
    for name, value in given.items():
        if name not in (*names, "default"):
            raise unknown("field", name, (*names, "default"))
        if not value >= 0:
            raise InputError(f"the tolerance must be 0 or more, not {value}")
    return {name: given.get(name, given.get("default", TOLERANCE)) for name in names}


def diff(a: Fields, b: Fields, tolerance: Tolerance = TOLERANCE) -> Difference:
    """Compare two runs field by field. The RMS is the larger of the two runs', and the mean pressure is ignored.

    `tolerance` may be one for each field, as in {"nu_t": 1e-3, "default": 1e-6}.
    """
    runs, measure = (open_fields(a), open_fields(b)), "largest differences over RMS"
    scalars = [name for run in runs for name in json.loads(run.attrs.get("case", "{}")).get("scalars", {})]
    tolerances = _tolerances(tolerance, [*WRITTEN, *scalars])
    names = [name for name in tolerances if name in runs[0] or name in runs[1]]
    if problem := _mismatch(*runs, names):
        return Difference(measure, problem=problem)
    pairs = {name: [run[name].to_numpy().astype(np.float64) for run in runs] for name in names}
    pairs["p"] = [p - p.mean() for p in pairs["p"]]
    sizes = {name: max(map(_rms, pair)) for name, pair in pairs.items()}
    speed, stress = (max(sizes.get(name, 0) for name in group) for group in ("uvw", STRESS.values()))
    floors = dict.fromkeys("uvw", speed) | dict.fromkeys(STRESS.values(), stress) | {"p": speed**2}
    largest = {name: float(np.abs(first - second).max()) for name, (first, second) in pairs.items()}
    scales = {name: max(size, _LEAST_SHARE_OF_SPEED * floors.get(name, 0)) for name, size in sizes.items()}
    found = {name: difference and difference / scales[name] for name, difference in largest.items()}
    return Difference(measure, found, tolerances)


class _Statistic(NamedTuple):
    value: Array
    error: Array
    degrees_of_freedom: float
    rounding: float


def _figures_freedom(run: Record) -> dict[str, float]:
    """Degrees of freedom of each headline figure's error. One derived from several columns takes the least."""
    start, names = (
        run.summary["case"]["statistics"].get("start", run.summary["time"] / 2),
        run.summary["sampling_errors"],
    )
    late = run.series["time"] > start
    columns = [name for name in names if name in run.series and names[name] is not None]
    own = {name: series_error(run.series[name][late], run.series["dt"][late]).degrees_of_freedom for name in columns}
    return dict.fromkeys(names, min(own.values(), default=_LEAST_FREEDOM)) | own


def _statistics(run: Record) -> dict[str, _Statistic]:
    """Each headline figure and profile that has a sampling error."""
    found, freedom, rounding = {}, _figures_freedom(run), _ROUNDING[run.summary["case"]["precision"]]
    for name, error in run.summary["sampling_errors"].items():
        if error is not None:
            value = run.summary[name]
            found[name] = _Statistic(np.array(value), np.array(error), freedom[name], rounding * abs(value))
    if (profiles := run.statistics) is not None and "u_error" in profiles:
        for name in (str(name) for name in profiles if f"{name}_error" in profiles):
            error, size = profiles[f"{name}_error"], natural_size(profiles, name)
            degrees = error.attrs.get("degrees_of_freedom", _LEAST_FREEDOM)
            if error.size == 1:  # an RMS along a profile evens out a low error at one point, but here nothing does
                degrees /= 2
            found[name] = _Statistic(profiles[name].to_numpy(), error.to_numpy(), degrees, rounding * size)
    return found


def _standard_errors(a: _Statistic, b: _Statistic) -> float:
    """Welch's t, as an RMS along a profile, turned into the normal deviate that is exceeded as rarely."""
    error = np.hypot(*(np.maximum(one.error, one.rounding + 1e-300) for one in (a, b)))
    t = _rms((a.value - b.value) / error)
    uncertainty = sum(np.mean((one.error / error) ** 4) / max(one.degrees_of_freedom, _LEAST_FREEDOM) for one in (a, b))
    return min(t, abs(float(ndtri(stdtr(1 / (uncertainty + 1e-9), -t)))))


def diff_statistics(a: Run, b: Run, tolerance: float | None = None) -> Difference:
    """Compare two runs' averages, in standard errors of their difference. For a profile, that is an RMS along it."""
    runs, measure = (open_run(a), open_run(b)), "differences in standard errors"
    first, second = map(_statistics, runs)
    if any(run.summary.get("format_version") == 1 for run in runs):  # which has fewer figures
        first, second = ({name: own[name] for name in first if name in second} for own in (first, second))
    limits = {name: _FIGURE_LIMIT if name in runs[0].summary["sampling_errors"] else _PROFILE_LIMIT for name in first}
    if tolerance is not None:
        limits = dict.fromkeys(first, _tolerances(tolerance)["u"])
    if not first and not second:
        return Difference(measure, problem="neither run has averages with a sampling error; set statistics.start")
    if alone := sorted(set(first) ^ set(second)):
        return Difference(measure, problem=f"only one run has {alone[0]} with a sampling error")
    if "u" in first:
        one, other = (run.statistics["u"].coords for run in runs if run.statistics is not None)
        if set(one) != set(other) or not all(_same_places(one[axis], other[axis]) for axis in one):
            return Difference(measure, problem="the grids differ, so the profiles do not lie at the same places")
    found = {name: _standard_errors(first[name], second[name]) for name in first}
    return Difference(measure, found, limits)


def _same_places(a: xarray.DataArray, b: xarray.DataArray) -> bool:
    return a.shape == b.shape and np.allclose(a, b, rtol=0, atol=1e-9 * float(abs(a).max()))


def _rms(values: Array) -> float:
    return float(np.sqrt(np.mean(values**2)))


def _mismatch(a: xarray.Dataset, b: xarray.Dataset, names: list[str]) -> str | None:
    for name in names:
        if name not in a or name not in b:
            return f"only one run has {name}: their {'closures' if name in WRITTEN else 'scalars'} differ"
        if a[name].shape != b[name].shape:
            return f"the grids differ: {list(a[name].shape[::-1])} and {list(b[name].shape[::-1])} cells"
        for axis in a[name].dims:
            if axis not in b[name].dims or not _same_places(a[axis], b[axis]):
                return f"the grids differ: their {axis} coordinates are not the same"
        for which, run in (("first", a), ("second", b)):
            if not np.isfinite(run[name]).all():
                return f"{name} holds NaN or infinity in the {which} run"
    if not np.isclose(a["time"], b["time"], rtol=1e-9, atol=0):
        return f"the times differ: {float(a['time']):.12g} and {float(b['time']):.12g}; fix time.end or time.dt"
    return None
