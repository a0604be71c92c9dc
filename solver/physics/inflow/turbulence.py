"""An inflow's turbulence: the mean that its file may give, and fluctuations that carry no net flux."""

from contextlib import suppress

import numpy as np

from solver.case.case import Case
from solver.case.inflow import TurbulenceKeys
from solver.case.values import formula_in
from solver.grid.grid import AXES, AXIS_NAMES, VELOCITY, Grid
from solver.physics.bodies.crossings import Contains
from solver.physics.inflow.face import FacePoints
from solver.physics.inflow.profiles import Profiles
from solver.physics.inflow.recorded import Recording, open_planes
from solver.physics.inflow.synthetic import Synthetic
from solver.physics.sources import TIME
from surrogate_net.arrays import Array
from surrogate_net.errors import InputError
from surrogate_net.files import naming
from surrogate_net.symbolic.expr import ZERO, variables

_INSTANT = 1e-3  # of the fastest time scale, for a derivative


class InflowTurbulence:
    """Every rank works out the whole face, so the values do not depend on how the box is cut."""

    def __init__(
        self, case: Case, keys: TurbulenceKeys, grid: Grid, face: tuple[int, int], in_solid: Contains | None
    ) -> None:
        import scipy.ndimage

        self._points = [FacePoints(case, grid, face, i, in_solid) for i in AXES]
        self._normal, self._formulas = self._points[face[0]], case.boundaries.face(*face).velocity
        self._areas, self._inwards = np.outer(*self._normal.widths), 1 - 2 * face[1]
        formulas = [formula_in(text, "xyzt") for text in self._formulas]
        self._is_unsteady = TIME in variables(formulas)
        self._follows_speed = self._is_unsteady and keys.intensity is not None
        self._from_file = [i for i in AXES if keys.file and formulas[i] is ZERO]
        self.means: dict[int, Array] = {}  # of the components that the file gives, indexed [x, y, z]
        with naming(f"boundaries.{case.boundaries.name(*face)}.turbulence"):
            self._source = self._recording(case, keys) if keys.recorded else self._synthetic(case, keys)
        self._openings = scipy.ndimage.label(self._source.normal_rms > 0)[0]

    def _require_entering(self, normal_speed: Array) -> None:
        self._normal.require(np.isfinite(normal_speed) | self._is_unsteady, "the mean velocity is not finite")
        if not (self._is_unsteady or self._inwards * np.sum(normal_speed * self._areas) > 0):
            raise InputError(f"the mean flow must enter the box: check the sign of {VELOCITY[self._normal.axis]}")

    def _recording(self, case: Case, keys: TurbulenceKeys) -> Recording:
        assert keys.file
        recording, axis = Recording(keys.file[1], self._points, keys.shift, keys.repeat), self._normal.axis
        recording.require_until(case.time.end or 0)
        self.means = {i: self._points[i].to_box(recording.mean[i]) for i in self._from_file}
        self._require_entering(
            recording.mean[axis] if axis in self._from_file else self._normal.evaluated(self._formulas[axis])
        )
        return recording

    def _synthetic(self, case: Case, keys: TurbulenceKeys) -> Synthetic:
        if self._is_unsteady and not keys.speed:
            raise InputError("the mean flow changes in time, so give the `speed` that carries the eddies in")
        normal, stream = self._normal, np.array([self._normal.evaluated(text) for text in self._formulas])
        profiles = Profiles(keys.file[1], normal.along, keys.shift) if keys.file else None
        for i in self._from_file:
            assert profiles
            stream[i] = profiles.at(VELOCITY[i], normal)
            self.means[i] = self._points[i].to_box(profiles.at(VELOCITY[i], self._points[i]))
        self._require_entering(stream[normal.axis])
        if keys.speed:
            stream[:], stream[normal.axis] = 0, self._inwards * keys.speed
        speeds = [np.ones(normal.shape)] * 3 if self._is_unsteady else self._speeds(0.0)
        return Synthetic(case, keys, profiles, self._points, stream, speeds)

    def _speeds(self, time: float) -> list[Array]:
        return [np.linalg.norm([own.evaluated(text, time) for text in self._formulas], axis=0) for own in self._points]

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
        return [own.to_box(values) for own, values in zip(self._points, found, strict=True)]

    def rates(self, time: float) -> list[Array]:
        """Their derivatives in time."""
        step = _INSTANT * self._source.time_scale
        before, after = self.fluctuations(start := max(time - step, 0)), self.fluctuations(start + 2 * step)
        return [(late - early) / (2 * step) for early, late in zip(before, after, strict=True)]


def inflow_turbulence(case: Case, grid: Grid, in_solid: Contains | None) -> dict[tuple[int, int], InflowTurbulence]:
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
            axes.add(Profiles(keys.file[1], [a for a in AXES if a != normal], keys.shift).axis)
    return axes


def turbulence_varies(case: Case, axis: int) -> bool:
    """Whether the statistics of any inflow's turbulence may differ along an axis."""
    faces = ((face[0], case.boundaries.face(*face).turbulence) for face in case.boundaries.of_kind("inflow"))
    return any(keys and axis in _varying_axes(keys, normal) for normal, keys in faces)
