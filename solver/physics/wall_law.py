"""The equilibrium wall model: Reichardt's law of the wall, which spans the viscous sublayer and the log layer."""

import numpy as np

from surrogate_net.arrays import Array

KARMAN = 0.41


def speed_in_wall_units(y_plus: Array) -> Array:
    return np.log1p(KARMAN * y_plus) / KARMAN - 7.8 * (np.expm1(-y_plus / 11) + y_plus / 11 * np.exp(-y_plus / 3))


_Y_PLUS = np.geomspace(1e-9, 1e12, 4000)
_LOG_REYNOLDS = np.log(_Y_PLUS * speed_in_wall_units(_Y_PLUS))


def friction_velocity(speed: Array, height: Array, viscosity: float) -> Array:
    """u_τ such that the law gives `speed` at `height`."""
    reynolds = np.maximum(speed * (height / viscosity), 1e-30)
    return np.exp(np.interp(np.log(reynolds), _LOG_REYNOLDS, np.log(_Y_PLUS))) * (viscosity / height)


def wall_viscosity(first: Array, first_height: float, matched: Array, height: Array, viscosity: float) -> Array:
    """ν_w with which the stress (ν + ν_w) · first / first_height has the part u_τ² along the velocity `matched`.

    Both velocities have two components, and u_τ is what `matched` at `height` implies. A first cell that is nearly at
    rest gets less stress, since its direction then means nothing. ν_w is negative where the first cell is too fast.
    """
    speed = np.hypot(*matched) + 1e-15
    along = np.maximum((first * matched).sum(axis=0) / speed, 0.2 * speed)
    return np.maximum(
        friction_velocity(speed, height, viscosity) ** 2 * first_height / along - viscosity, -viscosity / 2
    )
