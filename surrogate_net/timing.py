"""Timing that a drift in the machine's speed cannot bias: the timed functions take turns, in shuffled order."""

from collections.abc import Callable, Iterable, Mapping
from time import perf_counter

import numpy as np

from surrogate_net.arrays import Array


def in_turns[Key, Found](
    contenders: Mapping[Key, Callable[[], Found]], rounds: Iterable[object]
) -> dict[Key, list[Found]]:
    """Call each function once in each round, and collect what it returns."""
    rng, names = np.random.default_rng(0), list(contenders)
    found: dict[Key, list[Found]] = {name: [] for name in names}
    for _ in rounds:
        for n in rng.permutation(len(names)):
            found[names[n]].append(contenders[names[n]]())
    return found


def interleaved[Key](contenders: Mapping[Key, Callable[[], float]], rounds: int) -> dict[Key, Array]:
    """`in_turns`, for functions that return a time."""
    return {name: np.array(times) for name, times in in_turns(contenders, range(rounds)).items()}


def per_row(function: Callable[[Array], object], rows: Array, seconds: float = 0.005) -> Callable[[], float]:
    """A function that measures nanoseconds per row of `function(rows)`, once it is compiled and in cache."""
    function(rows)

    def timed() -> float:
        function(rows)
        start, calls = perf_counter(), 0
        while (elapsed := perf_counter() - start) < seconds or not calls:
            function(rows)
            calls += 1
        return 1e9 * elapsed / (calls * len(rows))

    return timed


def spread(values: Array) -> dict[str, float]:
    low, median, high = np.quantile(values, [0.25, 0.5, 0.75]).tolist()
    return {"median": median, "low": low, "high": high}
