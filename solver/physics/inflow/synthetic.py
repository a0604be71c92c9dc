"""Synthetic turbulence with given Reynolds stresses and length, after Shur et al. (2014).

Sets of random modes have lengths a factor of 2 apart, and each point blends the two that are nearest to its own. The
Cholesky factor of the stress tensor then mixes the components. Towards a wall the eddies become thin but stay long, as
streaks and streamwise vortices are, which is what lets them sustain themselves. docs/inflow.md gives the rules.
"""

import logging
import math
from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from solver.case.case import Case
from solver.case.inflow import TurbulenceKeys
from solver.grid.grid import AXES, VELOCITY
from solver.physics.inflow.face import FacePoints
from solver.physics.inflow.modes import SHORTEST, Modes, ModeSum
from solver.physics.inflow.profiles import Profiles
from surrogate_net.arrays import Array
from surrogate_net.errors import InputError

log = logging.getLogger("eddyfold")

_ROUNDING = 0.01  # of the largest stress: by so much a fitted or interpolated tensor may be unrealizable
_NEGLIGIBLE = 1e-8  # of the largest energy: no modes are worked out for less
_NOTICEABLE = 1.2  # times the length that was asked for
_WALL_CELLS = 1.5  # over which the fluctuations rise from a wall, at least
_WALL_LENGTH = 0.6  # the largest length, over the distance from a wall
_STREAK_LENGTH = 100  # the least, over ν / q with q² the largest trace of the stress. That is about 30 wall units.


class _Target(NamedTuple):
    """What is wanted at one component's points."""

    stress: Array  # [i, j, row, column], along the rows, the columns and the normal
    length: Array  # 0 where nothing fluctuates


def _stress(keys: TurbulenceKeys, profiles: Profiles | None, points: FacePoints, speed: Array) -> Array:
    axes, stress = [*points.along, points.axis], np.zeros((3, 3, *points.shape))
    for i, j in np.ndindex(3, 3):
        name = "".join(sorted(VELOCITY[axes[i]] + VELOCITY[axes[j]]))
        if points.grid.is_flat(axes[i]) or points.grid.is_flat(axes[j]):
            continue
        if profiles or keys.stresses:
            stress[i, j] = profiles.at(name, points) if profiles else points.evaluated(getattr(keys.stresses, name))
        elif i == j:
            stress[i, j] = (points.evaluated(keys.intensity or 0) * speed) ** 2
    points.require(np.isfinite(stress.sum(axis=(0, 1))), "the stresses are not finite")
    least = np.linalg.eigvalsh(stress.transpose(2, 3, 0, 1))[..., 0]
    complaint = "no flow has these stresses: a variance is negative, or a shear stress is too large for the variances,"
    points.require(least >= -_ROUNDING * np.abs(stress).max(), complaint)
    return stress


def _target(case: Case, keys: TurbulenceKeys, profiles: Profiles | None, points: FacePoints, speed: Array) -> _Target:
    stress, distance = _stress(keys, profiles, points, speed), points.wall_distance()
    if keys.length is None and not (profiles and "length" in profiles):
        raise InputError("give `length`, the integral length scale of the eddies, or a column of that name")
    length = profiles.at("length", points) if profiles and keys.length is None else points.evaluated(keys.length or 0)
    energy = np.maximum(np.trace(stress), 0)
    points.require(np.isfinite(length) & (length >= 0) & (length.any() or not energy.any()), "`length` must be above 0")
    if not (largest := energy.max()):
        return _Target(0 * stress, 0 * length)
    ramp = np.minimum(distance / (_WALL_CELLS * points.cell_widths().min(axis=0)), 1)
    energy[energy < _NEGLIGIBLE * largest] = 0
    stress *= (energy > 0) * np.minimum(largest * ramp**2 / (energy + 1e-300), 1)
    near_wall = np.maximum(_WALL_LENGTH * distance, _STREAK_LENGTH * case.fluid.viscosity / math.sqrt(largest))
    return _Target(stress, np.minimum(length, near_wall) * (energy > 0))


def _ratio(numerator: Array, denominator: Array) -> Array:
    return np.divide(numerator, denominator, out=np.zeros_like(numerator), where=denominator > 0)


def _cholesky(stress: Array) -> Array:
    """Also of a singular tensor. What exceeds a realizable shear stress is left out."""
    factor = np.zeros_like(stress)
    for i, j in zip(*np.tril_indices(3), strict=True):
        room = np.sqrt(np.maximum(stress[i, i] - np.sum(factor[i, :j] ** 2, axis=0), 0))
        shear = stress[i, j] - np.sum(factor[i, :j] * factor[j, :j], axis=0)
        factor[i, j] = room if i == j else np.clip(_ratio(shear, factor[j, j]), -room, room)
    return factor


def _give_stress(sums: list[ModeSum], stress: Array, row: int) -> None:
    """Components lie half a cell apart, where they correlate less. So shear stresses are raised to make up for it."""

    def covariance(component: int, *apart: int) -> Array:
        return np.sum([own.covariance(component, apart) for own in sums], axis=0)

    variances, stress = np.array([covariance(i) for i in AXES]), stress.copy()
    for j, i in combinations(AXES, 2):
        if stress[i, j].any():
            stress[i, j] *= _ratio(variances[j], covariance(j, i, j))
    for own in sums:
        own.mix(_ratio(_cholesky(stress)[row], np.sqrt(variances)))


class Synthetic:
    """A function of time alone, so that a run has no random state to save."""

    def __init__(
        self,
        case: Case,
        keys: TurbulenceKeys,
        profiles: Profiles | None,
        points: list[FacePoints],
        stream: Array,
        speeds: Sequence[Array],
    ) -> None:
        """`stream` is the mean velocity at the normal component's points, and the intensity refers to `speeds`."""
        self._points, normal = points, points[points[0].axis]
        targets = [_target(case, keys, profiles, points[i], speeds[i]) for i in AXES]
        self.normal_rms = np.sqrt(np.maximum(targets[normal.axis].stress[2, 2], 0))
        self._sets: list[tuple[Modes, list[ModeSum]]] = []
        if any(target.stress.any() for target in targets):
            self._add_sets(case.seed, keys, targets, stream[[*normal.along, normal.axis]])
        self.time_scale = 1 / max((np.abs(modes.frequencies).max() for modes, _ in self._sets), default=1.0)
        for i in AXES if self._sets else ():
            _give_stress([sums[i] for _, sums in self._sets], targets[i].stress, [*normal.along, normal.axis].index(i))

    def _add_sets(self, seed: int, keys: TurbulenceKeys, targets: list[_Target], stream: Array) -> None:
        normal = self._points[axis := self._points[0].axis]
        widths, depth = normal.cell_widths().max(axis=0), normal.grid.widths(axis)[-normal.side]
        energy = np.maximum(np.trace(targets[axis].stress), 0)
        transport = energy * np.maximum((1 - 2 * normal.side) * stream[2], 0) * np.outer(*normal.widths)
        if not transport.any():
            raise InputError("the mean flow must enter the box where there is turbulence, to carry it in")
        longest, shortest = targets[axis].length.max(), SHORTEST * widths[transport > 0].min()
        streamwise = keys.streamwise_length or longest
        if max(shortest / (longest + 1e-300), SHORTEST * depth / (streamwise + 1e-300)) > _NOTICEABLE:
            log.warning(
                "the inflow's eddies are longer than asked for: the cells there hold a length of at least %.3g "
                "across the stream, and %.3g along it",
                *(shortest, SHORTEST * depth),
            )
        longest = max(longest, shortest)
        octaves = [np.log2(np.maximum(target.length, SHORTEST * widths) / longest).round(9) for target in targets]
        for octave in range(math.floor(np.min(octaves)), math.ceil(np.max(octaves)) + 1):
            shares = [np.maximum(1 - np.abs(octaves[i] - octave), 0) * targets[i].stress.any((0, 1)) for i in AXES]
            if not np.any(shares):
                continue
            length, weights = longest * 2.0**octave, transport * (shares[axis] + 1e-9)
            stretch = max(streamwise / min(length, longest), SHORTEST * depth / length)
            width = max(min(np.average(widths, weights=weights), length / SHORTEST), depth / stretch)
            velocity = np.average(stream, (1, 2), weights)
            modes = Modes(normal, length, stretch, width, velocity, np.random.default_rng(self._seed(seed, octave)))
            self._sets.append((modes, [ModeSum(modes, self._points[i], np.sqrt(shares[i])) for i in AXES]))

    def _seed(self, seed: int, octave: int) -> list[int]:
        return [seed, self._points[0].axis, self._points[0].side, abs(octave), octave < 0]

    def __call__(self, time: float) -> list[Array]:
        found = [np.zeros(points.shape) for points in self._points]
        for modes, sums in self._sets:
            amplitudes = modes.amplitudes(time)
            for values, own in zip(found, sums, strict=True):
                own.add_to(values, amplitudes)
        return found
