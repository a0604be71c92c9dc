"""What the benchmarks share: interleaved timing, and results that are stored beside their figures."""

import time
from pathlib import Path

import numpy as np

from solver.reports.timing import spread
from solver.runs.output import provenance, write_json

PLOTS = Path(__file__).parents[1] / "plots"


def interleaved(contenders, rounds):
    """Call each contender once a round, in shuffled order. Each returns a time; so does this, for each round."""
    rng, times = np.random.default_rng(0), {name: [] for name in contenders}
    for _ in range(rounds):
        for name in rng.permutation(list(contenders)):
            times[name].append(contenders[name]())
    return {name: np.array(found) for name, found in times.items()}


def per_row(function, rows, seconds=0.005):
    """A contender that gives nanoseconds per row of `function(rows)`, once it is compiled and in cache."""
    function(rows)

    def timed():
        function(rows)
        start, calls = time.perf_counter(), 0
        while (elapsed := time.perf_counter() - start) < seconds:
            function(rows)
            calls += 1
        return 1e9 * elapsed / (calls * len(rows))

    return timed


def gain(times, slow, fast):
    return spread(times[slow] / times[fast])


def save(name, results, figure=None):
    write_json(results | provenance(), PLOTS / f"{name}.json")
    if figure:
        figure.savefig(PLOTS / f"{name}.png", dpi=130)
