"""Means over time, with their sampling errors."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from surrogate_net.arrays import Array

_BATCHES = 8


class Estimate(NamedTuple):
    value: float
    error: float | None


def time_mean(values: Array, steps: Array) -> Estimate:
    batch = np.minimum((_BATCHES * (np.cumsum(steps) - steps / 2) / steps.sum()).astype(int), _BATCHES - 1)
    durations = np.bincount(batch, steps)
    means = np.bincount(batch, values * steps)[durations > 0] / durations[durations > 0]
    error = float(means.std(ddof=1) / math.sqrt(len(means))) if len(means) > 1 else None
    return Estimate(float(values @ steps / steps.sum()), error)
