"""What the benchmarks share: timing a step, ratios with their spread, and results stored beside their figures."""

import time
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import solver
from solver.grid.ranks import ALONE
from solver.runs.march import March
from solver.runs.output import provenance, write_json
from surrogate_net.codegen.runtime import register_lanes
from surrogate_net.timing import spread

PLOTS = Path(__file__).parents[1] / "plots"
VECTOR_BITS = 32 * register_lanes("float32")


def gain(times, slow, fast):
    return spread(times[slow] / times[fast])


def medians(times):
    return {name: float(np.median(found)) for name, found in times.items()}


def report(name, found):
    print(time.strftime("%X"), name, found, flush=True)
    return found


class Stepper:
    """A contender that gives ns per cell and step as summary.json does, with measures and audits, from one flow."""

    def __init__(self, case, threads, ranks=ALONE):
        self.simulation = solver.Simulation(case, threads, ranks=ranks)
        self._start = self.simulation.copy_state()

    def __call__(self):
        simulation = self.simulation
        simulation.restore(self._start)
        march = March(simulation)
        list(march)
        assert march.exact_from_step is None
        return 1e9 * march.seconds / (simulation.steps * simulation.grid.whole.count)


def bars(groups, label, title):
    """`groups` holds each contender's figure, for each group of bars."""
    figure = Figure((max(7, 1.25 * len(groups)), 4), layout="constrained")
    axes, names = figure.subplots(), list(next(iter(groups.values())))
    for n, name in enumerate(names):
        places = np.arange(len(groups)) + 0.84 / len(names) * (n - (len(names) - 1) / 2)
        drawn = axes.bar(places, [group[name] for group in groups.values()], 0.8 / len(names), label=name)
        axes.bar_label(drawn, fmt="%.3g", fontsize=8)
    axes.set_xticks(range(len(groups)), [name.replace(", ", "\n") for name in groups])
    axes.set(ylabel=label, title=title)
    figure.legend(loc="outside lower center", ncols=len(names), frameon=False)
    return figure


def save(name, results, figure=None):
    write_json(results | {"vector_bits": VECTOR_BITS} | provenance(), PLOTS / f"{name}.json")
    if figure:
        figure.savefig(PLOTS / f"{name}.png", dpi=130)
