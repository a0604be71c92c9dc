"""Recognising an activation by its values. Exporters spell one function with many different graphs."""

from __future__ import annotations

import math

import numpy as np

from surrogate_net.arrays import Array
from surrogate_net.core.activations import Activation

_FAR = 2.0**127  # the largest power of two in float32
_MAGNITUDES = np.unique([*np.geomspace(1e-30, 1e30, 601), *np.linspace(0, 12, 193)[1:], _FAR])
PROBES = np.concatenate([-_MAGNITUDES[::-1], [0], _MAGNITUDES])
_SMOOTH = ("sigmoid", "tanh", "softplus", "silu", "gelu", "gelu_tanh")


def recognise(values: Array) -> tuple[Activation, float] | None:
    """The activation f and the sharpness β for which f(β x)/β has these values at PROBES, if there are any."""
    low, high, slope = float(values[0]), float(values[-1]), -float(values[PROBES == -1][0])
    limits = (-np.inf if low == -_FAR else low, np.inf if high == _FAR else high)
    # Constants such as √2 are stored in float32, and a spelling such as log(1 + exp(x)) overflows far out.
    candidates = [(Activation.clip(*limits), 0.0), (Activation("leaky_relu", (slope,)), 0.0)]
    candidates += [(Activation(name), 1e-6) for name in _SMOOTH] + [(Activation("elu", (-low,)), 1e-6)]
    at_zero = float(values[PROBES == 0][0])
    sharpness = math.log(2) / at_zero if at_zero > 0 else 1.0
    known = np.isfinite(values) | (np.abs(PROBES) < 50)
    with np.errstate(all="ignore"):
        for (activation, slack), beta in [*((c, 1.0) for c in candidates), ((Activation("softplus"), 1e-6), sharpness)]:
            if activation.is_sound and np.allclose(activation(beta * PROBES[known]) / beta, values[known], 1e-6, slack):
                return activation, beta
    return None
