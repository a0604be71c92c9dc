"""Linear interpolation from the coordinates of a file to the points of an inflow face."""

import numpy as np

from solver.grid.grid import AXIS_NAMES
from solver.physics.inflow.face import FacePoints
from surrogate_net.arrays import Array
from surrogate_net.errors import InputError

# Values at the centres of cells are extrapolated to the ends: by these shares of the last interval and of the range.
_PAST_THE_END, _MOST_PAST_THE_END = 0.6, 0.1


class Resampling:
    """Along one axis of the face, from rising coordinates that may repeat after a period."""

    def __init__(self, given: Array, points: FacePoints, axis: int, period: float | None = None) -> None:
        direction, letter, grid = points.along.index(axis), AXIS_NAMES[axis], points.grid
        wanted, count = points.lines[direction], len(given)
        if not (np.isfinite(given).all() and np.all(np.diff(given) > 0)):
            raise InputError(f"its values of {letter} must be finite and rise, with none repeated")
        if period or count == 1:
            repeats, period = grid.size[axis] / (period or 1), period or 1
            is_periodic = axis not in grid.bounded and not grid.is_flat(axis)
            if is_periodic and count > 1 and abs(repeats - round(repeats)) > 1e-3 * repeats:
                raise InputError(
                    f"it repeats every {period:g} along {letter}, so the box's periodic size of "
                    f"{grid.size[axis]:g} must be a multiple of that"
                )
            given, wanted = np.append(given, given[0] + period), given[0] + (wanted - given[0]) % period
        else:
            needed = wanted[points.is_open.any(axis=1 - direction)]
            below, above = np.minimum(_PAST_THE_END * np.diff(given)[[0, -1]], _MOST_PAST_THE_END * np.ptp(given))
            if np.any((needed < given[0] - below) | (needed > given[-1] + above)):
                raise InputError(
                    f"it covers {letter} = {given[0]:g} to {given[-1]:g}, and the inflow needs {needed[0]:g} to "
                    f"{needed[-1]:g}; extend it, or move it with `shift`"
                )
        self._below = np.clip(np.searchsorted(given, wanted, "right") - 1, 0, len(given) - 2)
        self._above = (self._below + 1) % count
        share = (wanted - given[self._below]) / np.diff(given)[self._below]
        self._axis, self._share = direction - 2, share if direction else share[:, None]

    def __call__(self, values: Array) -> Array:
        """Of values indexed [..., row, column]."""
        below, above = values.take(self._below, self._axis), values.take(self._above, self._axis)
        return (1 - self._share) * below + self._share * above
