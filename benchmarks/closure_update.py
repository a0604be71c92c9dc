"""What evaluating the shipped network once a step, and not at each stage, does to the statistics of three flows.

    python -m benchmarks.closure_update

Each figure is a mean over seeds, with its standard error. A seed gives both runs the same start.
"""

import numpy as np

import solver
from benchmarks.common import report, save

FLOWS = {
    "vortex": ("taylor_green", {"grid.cells": [48] * 3, "initial.noise": 1e-3}, 6),
    "decaying": ("decaying_turbulence", {"grid.cells": [32] * 3}, 12),
    "channel": ("channel_180", {"grid.cells": [24, 40, 24], "time.end": 500}, 16),
}


def figures(run):
    series, summary = run.series, run.summary
    found = {"mean_nu_t": np.average(series["mean_nu_t"][1:], weights=series["dt"][1:])}
    if "friction_coefficient" in summary:
        peaks = {f"peak_{name}": run.statistics[name].max() for name in ("u", "uu", "vv", "ww")}
        return found | peaks | {"friction_coefficient": summary["friction_coefficient"]}
    found |= {"peak_dissipation": series["dissipation"].max(), "last_energy": series["kinetic_energy"][-1]}
    return found | {name: summary[name] for name in ("spectrum_error",) if name in summary}


def measure(case, settings, seeds):
    def runs(update):
        keys = settings | {"closure.update": update}
        return [figures(solver.run(case, settings=keys | {"seed": seed}, threads=1)) for seed in range(1, seeds + 1)]

    stage, step, found = runs("stage"), runs("step"), {}
    for name in stage[0]:
        before, after = (np.array([float(run[name]) for run in own]) for own in (stage, step))
        changes = 100 * (after - before) / before.mean()
        error = changes.std(ddof=1) / np.sqrt(seeds)
        found[name] = {"stage": before.mean(), "percent_change": changes.mean(), "standard_error": error}
    return {"seeds": seeds, "figures": found}


if __name__ == "__main__":
    save("closure_update", {"flows": {name: report(name, measure(*flow)) for name, flow in FLOWS.items()}})
