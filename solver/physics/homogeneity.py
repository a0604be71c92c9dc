"""The axes along which a flow's statistics do not vary. docs/closures.md gives the rule, with examples."""

import json
from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import permutations
from pathlib import Path

import numpy as np

from solver.case.case import Case
from solver.case.scalars import formula_of_flow
from solver.case.values import formula_in
from solver.grid.grid import AXES, AXIS_NAMES, Grid
from solver.grid.meshing import grid_of
from solver.physics.inflow.turbulence import turbulence_varies
from solver.physics.initial import formula_velocity, noise_amplitude, stored_velocity
from surrogate_net.arrays import Array
from surrogate_net.errors import InputError
from surrogate_net.files import reading
from surrogate_net.symbolic.evaluate import evaluate
from surrogate_net.symbolic.expr import variables

# Primes, so that no wave of a round wavenumber is sampled at one phase only.
_POINTS_PER_AXIS, _TIMES = {2: 1009, 3: 101}, 257
_PERTURBATION = 0.25  # of a peak value: what is weaker only perturbs the flow
_NEARLY_ALL, _ROUNDING = 0.9, 1e-6


def homogeneous_axes(case: Case, earlier: Collection[Path] = ()) -> tuple[int, ...]:
    """Those in `statistics.axes`, or else the periodic ones along which no body, boundary or start varies in the mean.

    An axis of one cell is always among them. `earlier` holds the files of the runs that have been followed so far.
    """
    if case.statistics.axes is not None:
        return tuple(a for a in AXES if AXIS_NAMES[a] in case.statistics.axes or case.grid.cells[a] == 1)
    grid = _sampling_grid(case)
    with np.errstate(all="ignore"):  # the simulation refuses formulas that are not finite
        axes = [a for a in grid.active_axes if a in geometric_axes(case) and not _boundaries_vary(case, grid, a)]
        axes = [axis for axis in axes if not _sources_vary(case, grid, axis)]
        axes = axes and _axes_of_start(case, grid, axes, earlier)
    return tuple(axis for axis in AXES if axis in axes or grid.is_flat(axis))


def has_shell_spectra(case: Case) -> bool:
    """Whether spectra are taken over shells of wavenumber. Stations ask for those, whatever the start."""
    if not case.is_plain_box or case.bodies:
        return False
    return bool(case.statistics.stations) or len(homogeneous_axes(case)) == 3


def geometric_axes(case: Case) -> tuple[int, ...]:
    """The periodic axes along which no body varies."""
    varying = {axis for body in case.bodies for axis in body.axes}
    return tuple(axis for axis in AXES if axis not in varying and case.boundaries.face(axis, 0).kind == "periodic")


def with_axes(case: Case) -> Case:
    """With `statistics.axes` filled in, so that they no longer depend on the start."""
    if case.statistics.axes is not None:
        return case
    return case.with_settings({"statistics.axes": [AXIS_NAMES[axis] for axis in homogeneous_axes(case)]})


def _sampling_grid(case: Case) -> Grid:
    """The case's, with about a million cells at most. Each rank samples all of it, so that all decide alike."""
    grid = grid_of(case)
    x, y, z = cells = [min(count, _POINTS_PER_AXIS[len(grid.active_axes)]) for count in grid.cells]
    stretched = {
        axis: np.interp(np.linspace(0, 1, cells[axis] + 1), np.linspace(0, 1, len(edges)), edges)
        for axis, edges in grid.stretched.items()
    }
    return replace(grid, cells=(x, y, z), stretched=stretched)


def _finite(values: Array, dimensions: int) -> Array:
    """A formula may be singular at a sampled point, such as a jet's axis, that the case's own grid does not have."""
    return np.nan_to_num(np.array(values, float, ndmin=dimensions), posinf=0, neginf=0)


def _face_velocities(case: Case, grid: Grid, *kinds: str) -> Iterator[tuple[int, Array]]:
    """Each component on each such face through the run, with values that broadcast over [x, y, z, time]."""
    span = case.time.end or (case.time.steps or 0) * (case.time.dt or 1)
    for normal, side in case.boundaries.of_kind(*kinds):
        lines = [*grid.face_positions(normal, side, None), (np.arange(_TIMES) + 0.5) * span / _TIMES]
        for i, text in enumerate(case.boundaries.face(normal, side).velocity):
            (values,) = evaluate([formula_in(text, "xyzt")], np.ix_(*lines).__getitem__)
            yield i, _finite(values, 4)


def _boundaries_vary(case: Case, grid: Grid, axis: int) -> bool:
    """A boundary never stops acting, so a weak variation counts too, unless it travels along the axis."""
    for _, values in _face_velocities(case, grid, "wall", "inflow"):
        deviation = values - values.mean(axis, keepdims=True)
        mean, variance = deviation.mean(axis=-1), np.mean(deviation**2, axis=-1)
        size = np.sqrt(variance.max())
        if size > _ROUNDING * np.abs(values).max() and (
            np.abs(mean).max() > _PERTURBATION * size or np.ptp(variance, axis).max() > _PERTURBATION * size**2
        ):
            return True
    return turbulence_varies(case, axis)


def _sources_vary(case: Case, grid: Grid, axis: int) -> bool:
    """A force, a source or a condition does if it names the coordinate. A scalar's start must vary strongly."""
    texts = [*(case.forcing.force or ()), *(keys.source for keys in case.scalars.values())]
    acting = [formula_of_flow(text, case.scalars) for text in texts]
    for keys in case.scalars.values():
        acting += [one.formula for one in (*keys.on_faces(case.boundaries).values(), *keys.bodies)]
        start = _finite(evaluate([formula_in(keys.initial, "xyz")], np.ix_(*grid.positions(None)).__getitem__)[0], 3)
        if np.ptp(start, axis).max() > _PERTURBATION * np.ptp(start) and not case.initial.run:
            return True
    return axis in variables(acting)


def _axes_of_start(case: Case, grid: Grid, axes: list[int], earlier: Collection[Path]) -> list[int]:
    """Noise and a spectrum are homogeneous. One turbulent field hides its mean, so an earlier run's case decides."""
    from solver.case.field_files import fields_on_disk

    if not case.initial.run:
        velocity = formula_velocity(case.initial, grid)
    else:
        try:
            with fields_on_disk(path := Path(case.initial.run)) as fields:
                recorded = fields.attrs.get("case")
        except InputError:  # only a run that starts from this file needs it, and that run refuses it
            return axes
        if recorded and path not in earlier:
            with reading("initial.run"):
                inherited = homogeneous_axes(Case.parse(json.loads(recorded)), [*earlier, path])
            return [axis for axis in axes if axis in inherited]
        with reading("initial.run"):
            velocity = stored_velocity(case.initial.run, grid)
    start = _Start(case, grid, velocity)
    return [axis for axis in axes if not start.varies_along(axis)]


class _Start:
    """A velocity, split into streams and eddies. A stream is a component's mean along its own axis.

    A jet, a shear layer or a lone vortex has streams, and an array of vortices such as Taylor and Green's has none.
    """

    def __init__(self, case: Case, grid: Grid, velocity: list[Array]) -> None:
        self._grid, velocity = grid, [_finite(u, 3) for u in velocity]
        means = [grid.mean(u).item() for u in velocity]
        about_mean = [u - mean for u, mean in zip(velocity, means, strict=True)]
        self._streams = [grid.mean(u, [i]) for i, u in enumerate(about_mean)]
        # Walls and bodies shear even a uniform stream, so its speed past them counts in the energy.
        walls = [(i, float(u.mean())) for i, u in _face_velocities(case, grid, "wall")]
        walls += [(i, 0.0) for i in AXES if case.bodies]
        slip = sum(max(((means[i] - u) ** 2 for j, u in walls if j == i), default=0.0) for i in AXES)
        self._energy = np.array(slip + sum(u**2 for u in about_mean))
        if isinstance(case.initial.noise, str) and not case.initial.run:  # it may be confined to a region
            self._energy = self._energy + sum(_finite(noise_amplitude(case.initial, grid, i), 3) ** 2 for i in AXES)
        self._speed = np.sqrt(self._energy.max())
        self._is_uniform = not self._speed > _ROUNDING * max(map(abs, means))
        forced = any(case.forcing.bulk_velocity or case.forcing.pressure_gradient or ())
        is_driven = bool(walls) and (forced or any(u for _, u in walls))
        profiles = [grid.mean(u, {*AXES} - {axis}) for u in self._streams for axis in grid.bounded]
        self._is_channel = is_driven or any(map(self._is_strong, profiles))
        for i, j in () if walls else permutations(AXES, 2):
            u, v = about_mean[i], about_mean[j]
            if grid.mean(u * v) ** 2 > _NEARLY_ALL * grid.mean(u * u) * grid.mean(v * v):
                self._streams[i] = u  # the two move as one, in a stream that lies oblique to the axes

    def varies_along(self, axis: int) -> bool:
        if self._is_uniform:
            return False
        return any(self._is_sheared(stream, axis) for stream in self._streams) or self._is_localised(axis)

    def _is_strong(self, velocity: Array) -> bool:
        return bool(np.abs(velocity).max() > _PERTURBATION * self._speed)

    def _is_sheared(self, stream: Array, axis: int) -> bool:
        deviation = stream - self._grid.mean(stream, [axis])
        if not self._is_strong(deviation):
            return False
        if not self._is_channel:
            return True
        # Shear across a bounded axis makes streaks of its own, so one sinusoid, however strong, only trips it.
        power = np.sum(np.abs(np.fft.rfft(deviation, axis=axis)) ** 2, axis=tuple({*AXES} - {axis}))
        return bool(power.max() < _NEARLY_ALL * power.sum())

    def _is_localised(self, axis: int) -> bool:
        """Whether the energy lies in narrow bands, or mostly in one half. A sinusoid's peaks at twice its mean."""
        grid = self._grid
        energy = grid.mean(self._energy, {*AXES} - {axis})
        phase = grid.along(axis, 2 * np.pi * grid.centres(axis) / grid.size[axis])
        mean, share = grid.mean(energy).item(), energy - grid.mean(energy)
        first_mode = np.hypot(grid.mean(share * np.cos(phase)), grid.mean(share * np.sin(phase))).item()
        return bool(energy.max() > 2.5 * mean or first_mode > _PERTURBATION * mean)
