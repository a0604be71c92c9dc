"""The processes that share a flow. All of them must make the same calls here, in the same order."""

from collections.abc import Callable, Hashable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from surrogate_net.arrays import Array

Message = tuple[int, Array]  # the other rank, and a view of the values
Transfer = Callable[[], None]


class Ranks:
    """A process by itself. `MpiRanks` does the same for several."""

    rank, size = 0, 1
    on_machine = on_cores = 1  # how many share this one's memory, and its cores
    split: tuple[int, int] | None = None  # into blocks of planes and of rows, if the user chose

    @property
    def is_first(self) -> bool:
        return self.rank == 0

    def each[Value](self, value: Value) -> list[Value]:
        """Every rank's value."""
        return [value]

    def from_first[Value](self, make: Callable[[], Value]) -> Value:
        """What the first rank makes. No other returns before it has."""
        return make()

    def sum(self, values: ArrayLike) -> Array:
        return np.asarray(values, np.float64)

    def max(self, values: ArrayLike) -> Array:
        """NaN may be lost."""
        return np.asarray(values, np.float64)

    def any(self, holds: bool | np.bool_) -> bool:
        return bool(holds if self.size == 1 else self.max(holds))

    def group(self, name: Hashable, key: int) -> Ranks:
        """Those that give the same key. A name must always go with the same keys."""
        return self

    def transfer(self, sends: Sequence[Message], receives: Sequence[Message]) -> Transfer:
        """What delivers these messages, each time that it is called. Those between two ranks pair up in order."""
        own = [[view for rank, view in messages if rank == self.rank] for messages in (receives, sends)]

        def copy() -> None:
            for target, source in zip(*own, strict=True):
                np.copyto(target, source)

        return copy

    def close(self) -> None:
        """Nothing is called after this."""


ALONE = Ranks()
