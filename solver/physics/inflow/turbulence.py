"""An inflow's turbulence: the mean that its file may give, and fluctuations that carry no net flux."""

from contextlib import suppress
from functools import cached_property

import numpy as np

from solver.case.case import Case
from solver.case.inflow import TurbulenceKeys
from solver.case.values import formula_in
from solver.grid.grid import AXES, AXIS_NAMES, VELOCITY, Grid
from solver.physics.inflow.face import FacePoints, InSolid
from solver.physics.inflow.profiles import Profiles
from solver.physics.inflow.recorded import Recording, open_planes
from solver.physics.inflow.synthetic import Synthetic
from surrogate_net.arrays import Array
from surrogate_net.errors import InputError
from surrogate_net.files import naming
from surrogate_net.symbolic.expr import ZERO, variables

_TIME = 3  # its place among a formula's variables
_INSTANT = 1e-3  # of the fastest time scale, for a derivative


class InflowTurbulence:
    """Every rank works out the whole face, so the values do not depend on how the box is cut."""

    def __init__(
        self, case: Case, keys: TurbulenceKeys, grid: Grid, face: tuple[int, int], in_solid: InSolid | None
    ) -> None:
        import scipy.ndimage

        self._points = points = [FacePoints(case, grid, face, i, in_solid) for i in AXES]
        self._normal, self._formulas = points[face[0]], case.boundaries.face(*face).velocity
        formulas = [formula_in(text, "xyzt") for text in self._formulas]
        is_unsteady, has_mean = _TIME in variables(formulas), any(formula is not ZERO for formula in formulas)
        self._follows_speed = is_unsteady and keys.intensity is not None
        self._source: Recording | Synthetic
        with naming(f"boundaries.{case.boundaries.name(*face)}.turbulence"):
            shift, stored = keys.shift or (0, 0, 0), None
            if keys.recorded and keys.file:
                self._source = Recording(keys.file[1], points, shift, bool(keys.repeat))
                self._source.require_until(case.time.end or 0)
                stored = self._source.mean
                if not has_mean and (1 - 2 * face[1]) * np.sum(stored[face[0]] * np.outer(*self._normal.widths)) < 0:
                    raise InputError("the recorded flow would leave the box through this face")
            else:
                if is_unsteady and not keys.speed:
                    raise InputError("the mean flow changes in time, so give the `speed` that carries the eddies in")
                profiles = Profiles(keys.file[1], self._normal.along, shift) if keys.file else None
                stream = [self._normal.evaluated(text) for text in self._formulas]
                if profiles and not has_mean:
                    stored = [profiles.at(VELOCITY[i], points[i]) for i in AXES]
                    stream = [profiles.at(name, self._normal) for name in VELOCITY]
                if keys.speed:
                    stream = [
                        np.full(self._normal.shape, keys.speed * (1 - 2 * face[1]) * (i == face[0])) for i in AXES
                    ]
                speeds = [np.ones(own.shape) for own in points] if is_unsteady else self._speeds(0.0)
                self._source = Synthetic(case, keys, profiles, points, stream, speeds)
        # Where the face gives no formula, the file gives the mean.
        self.mean = None if has_mean or stored is None else self._to_box(stored)
        self._openings = scipy.ndimage.label(self._source.normal_rms > 0)[0]

    def _speeds(self, time: float) -> list[Array]:
        return [np.linalg.norm([own.evaluated(text, time) for text in self._formulas], axis=0) for own in self._points]

    def _to_box(self, components: list[Array]) -> list[Array]:
        return [own.to_box(values) for own, values in zip(self._points, components, strict=True)]

    @cached_property
    def _areas(self) -> Array:
        return np.outer(*self._normal.widths)

    def _flux(self, speeds: Array) -> Array:
        """Through each separate opening."""
        return np.bincount(self._openings.ravel(), (speeds * self._areas).ravel())

    def fluctuations(self, time: float) -> list[Array]:
        """Each component's, indexed [x, y, z]. Their net flux is taken out in proportion to the local RMS."""
        found, axis, rms = self._source(time), self._normal.axis, self._source.normal_rms
        if self._follows_speed:
            speeds = self._speeds(time)
            found, rms = [values * speed for values, speed in zip(found, speeds, strict=True)], rms * speeds[axis]
        found[axis] -= rms * (self._flux(found[axis]) / (self._flux(rms) + 1e-300))[self._openings] * (rms > 0)
        return self._to_box(found)

    def rates(self, time: float) -> list[Array]:
        """Their derivatives in time."""
        step = _INSTANT * self._source.time_scale
        before, after = self.fluctuations(start := max(time - step, 0)), self.fluctuations(start + 2 * step)
        return [(late - early) / (2 * step) for early, late in zip(before, after, strict=True)]


def inflow_turbulence(case: Case, grid: Grid, in_solid: InSolid | None) -> dict[tuple[int, int], InflowTurbulence]:
    """By the axis and side of each face that has it."""
    faces = {face: case.boundaries.face(*face).turbulence for face in case.boundaries.of_kind("inflow")}
    return {face: InflowTurbulence(case, keys, grid, face, in_solid) for face, keys in faces.items() if keys}


def _varying_axes(keys: TurbulenceKeys, normal: int) -> set[int]:
    texts = [keys.intensity, keys.length, *(keys.stresses.model_dump().values() if keys.stresses else ())]
    axes = set(variables([formula_in(text, "xyz") for text in texts if isinstance(text, str)]))
    with suppress(InputError, OSError):  # the run that needs the file refuses it
        if keys.file and keys.recorded:
            with open_planes(keys.file[1]) as planes:
                axes |= {a for a in AXES if AXIS_NAMES[a] not in planes.attrs.get("homogeneous_axes", "")}
        elif keys.file:
            axes.add(Profiles(keys.file[1], [a for a in AXES if a != normal], (0, 0, 0)).axis)
    return axes


def turbulence_varies(case: Case, axis: int) -> bool:
    """Whether the statistics of any inflow's turbulence may differ along an axis."""
    faces = ((face[0], case.boundaries.face(*face).turbulence) for face in case.boundaries.of_kind("inflow"))
    return any(keys and axis in _varying_axes(keys, normal) for normal, keys in faces)
