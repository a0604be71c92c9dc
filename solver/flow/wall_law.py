"""The equilibrium wall model: Reichardt's law of the wall, which spans the viscous sublayer and the log layer."""

from __future__ import annotations

import numpy as np

from surrogate_net.arrays import Array

KARMAN = 0.41


def speed_in_wall_units(y_plus: Array) -> Array:
    return np.log1p(KARMAN * y_plus) / KARMAN - 7.8 * (np.expm1(-y_plus / 11) + y_plus / 11 * np.exp(-y_plus / 3))


_Y_PLUS = np.geomspace(1e-9, 1e12, 4000)
_LOG_REYNOLDS = np.log(_Y_PLUS * speed_in_wall_units(_Y_PLUS))


def friction_velocity(speed: Array, height: float, viscosity: float) -> Array:
    """u_τ such that the law gives `speed` at `height`."""
    reynolds = np.maximum(speed * (height / viscosity), 1e-30)
    return np.exp(np.interp(np.log(reynolds), _LOG_REYNOLDS, np.log(_Y_PLUS))) * (viscosity / height)


def wall_viscosity(first: Array, first_height: float, speed: Array, height: float, viscosity: float) -> Array:
    """ν_w with (ν + ν_w) · first / first_height = u_τ², for the u_τ that `speed` at `height` implies.

    A first cell that is nearly at rest gets less stress, since its direction then means nothing.
    """
    stress = friction_velocity(speed, height, viscosity) ** 2
    return np.maximum(stress * first_height / (np.maximum(first, 0.2 * speed) + 1e-15) - viscosity, 0)
