"""What the benchmarks share: ratios with their spread, and results that are stored beside their figures."""

from pathlib import Path

from solver.runs.output import provenance, write_json
from surrogate_net.timing import spread

PLOTS = Path(__file__).parents[1] / "plots"


def gain(times, slow, fast):
    return spread(times[slow] / times[fast])


def save(name, results, figure=None):
    write_json(results | provenance(), PLOTS / f"{name}.json")
    if figure:
        figure.savefig(PLOTS / f"{name}.png", dpi=130)
