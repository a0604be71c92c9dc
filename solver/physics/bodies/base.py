"""What every shape of body can tell."""

from abc import ABC, abstractmethod

import numpy as np

from surrogate_net.arrays import Array

SURFACE_POINTS = 200_000


class Shape(ABC):
    """Points are rows of x, y and z. A section ignores z: it is drawn out through the whole box."""

    dimensions: int
    length: float  # that its coefficients refer to
    area: float  # likewise; for a section, per unit of span
    bounds: Array  # (2, dimensions)

    @property
    def axes(self) -> tuple[int, ...]:
        """Those along which it varies."""
        return tuple(range(self.dimensions))

    @property
    def reach(self) -> Array:
        """Its bounds, with room for points that are on its surface but for rounding."""
        return self.bounds + 1e-4 * np.ptp(self.bounds, axis=0) * [[-1], [1]]

    def reference_within(self, limits: Array) -> tuple[float, float]:
        """The length and the area to refer to, if it is cut off at these bounds."""
        return self.length, self.area

    @abstractmethod
    def contains(self, points: Array) -> Array: ...

    @abstractmethod
    def surface(self) -> Array:
        """Points, (n, dimensions), which are dense along its `axes`."""
