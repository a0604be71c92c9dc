"""The measure of a surrogate's error: each output's weight, and whether its error is relative."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from surrogate_net.arrays import Array
from surrogate_net.errors import InputError, unknown

Weights = Mapping[str, float] | Sequence[float] | None
Relative = bool | str | Sequence[str] | Mapping[str, float | None]
_FLOOR_QUANTILE = 0.01


@dataclass(frozen=True, eq=False)
class Measure:
    """An output's error is weight · |difference| / spread, or weight · |difference| / (|exact| + floor) if relative.

    `floors` is 0 for an output that is not relative.
    """

    weights: Array
    floors: Array

    @classmethod
    def of(cls, names: Sequence[str], y: Array, weights: Weights, relative: Relative) -> Measure:
        """A floor that is not given is the size that 1% of the output's nonzero values `y` lie below."""

        def column(name: str) -> int:
            if name not in names:
                raise unknown("output", name, names)
            return names.index(name)

        factors, floors = np.ones(len(names)), np.zeros(len(names))
        if weights is not None and not isinstance(weights, Mapping):
            if np.shape(weights) != factors.shape:
                raise InputError(f"give the weights by name, or one for each of the {len(names)} outputs")
            weights = dict(zip(names, weights, strict=True))
        for name, weight in (weights or {}).items():
            factors[column(name)] = _positive(weight, f"the weight of {name}")
        if isinstance(relative, bool):
            relative = names if relative else ()
        if not isinstance(relative, Mapping):
            relative = dict.fromkeys([relative] if isinstance(relative, str) else relative)
        for name, floor in relative.items():
            sizes = np.abs(y[:, column(name)])
            if floor is None:
                floor = np.quantile(sizes[sizes > 0], _FLOOR_QUANTILE) if sizes.any() else 1e-30
            floors[column(name)] = _positive(floor, f"the floor of {name}")
        return cls(factors, floors)

    def least_units(self, y: Array) -> Array:
        """The least difference in each output that counts as an error of 1, given the outputs on the samples."""
        # The floor gives a constant output a scale, at the level of float32 rounding.
        spread = np.maximum(y.std(axis=0), 1e-6 * np.abs(y).max(axis=0) + 1e-30 * ~y.any(axis=0))
        return np.where(self.floors > 0, self.floors, spread) / self.weights

    @property
    def relative_units(self) -> Array:
        """How much that difference grows with each output's size."""
        return (self.floors > 0) / self.weights

    @property
    def is_plain(self) -> bool:
        return not self.floors.any() and bool(np.all(self.weights == 1))

    def __str__(self) -> str:
        relative, count = np.count_nonzero(self.floors), len(self.floors)
        words = ["weighted"] if np.any(self.weights != 1) else []
        words += ["relative"] if relative else []
        return " ".join([*words, "error"]) + (f" (for {relative} of {count} outputs)" if 0 < relative < count else "")


def _positive(number: float, what: str) -> float:
    if not isinstance(number, int | float | np.number) or not 0 < number < np.inf:
        raise InputError(f"{what} must be a positive number, not {number!r}")
    return float(number)
