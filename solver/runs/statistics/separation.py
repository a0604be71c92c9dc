"""Where a two-dimensional flow leaves a wall and returns to it.

The wall's stress points towards a separation from both sides, and away from a reattachment.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from surrogate_net.arrays import Array

_HEAD_ON = 0.95  # a wall whose normal has more than this along the stream has stagnation points, which do not count


class WallLine(NamedTuple):
    """Points in order along a wall. The stress is along that order, and NaN where a body covers the wall."""

    places: Array  # along the stream
    stress: Array
    facing: Array  # the normal's component along the stream
    pressure: Array
    is_closed: bool


class Reversal(NamedTuple):
    kind: str  # "separation" or "reattachment"
    place: float
    point: int  # the one before it


def reversals(line: WallLine, least_stress: float) -> Iterator[Reversal]:
    """A stress below the least is rounding error, and has no sign."""
    signed = np.flatnonzero(~(np.abs(line.stress) <= least_stress))
    before, after = signed[:-1], signed[1:]
    changes = line.stress[before] * line.stress[after] < 0
    before, after = before[changes], after[changes]
    counts = np.minimum(np.abs(line.facing[before]), np.abs(line.facing[after])) < _HEAD_ON
    if line.is_closed and len(before):  # the oncoming stream meets the body where the pressure is highest
        counts[np.where(line.stress[before] < 0, line.pressure[before], -np.inf).argmax()] = False
    for a, b in zip(before[counts], after[counts], strict=True):
        share = line.stress[a] / (line.stress[a] - line.stress[b])
        place = line.places[a] + share * (line.places[b] - line.places[a])
        yield Reversal("separation" if line.stress[a] > 0 else "reattachment", float(place), int(a))
