"""Reported sampling errors against the scatter between seeds, and how often `diff --statistics` fails a pair.

python -m benchmarks.sampling_errors [FLOW]...
"""

import json
import sys
from dataclasses import replace
from itertools import combinations, permutations

import numpy as np
from matplotlib.figure import Figure

import solver
from benchmarks.common import PLOTS, report, save

SEEDS = range(1, 21)
WALL_MODEL = {
    "grid.cells": [24, 12, 16],
    "grid.stretch.y": "s",
    "boundaries.y": {"kind": "wall", "model": True},
    "fluid.viscosity": 5e-5,
    "closure.name": "vreman",
    "time.end": 900,
    "statistics.start": 200,
}
FLOWS = {
    "channel": ("channel_180", {"grid.cells": [16, 32, 16]}),
    "box": ("forced_turbulence", {"grid.cells": [16, 16, 16]}),
    "wall_model": ("channel_180", WALL_MODEL),
}


def error_over_scatter(runs):
    """The RMS of each statistic's reported errors over its standard deviation, unless that is only rounding."""
    found = {
        name: ([run.summary[name] for run in runs], [run.summary["sampling_errors"][name] for run in runs])
        for name, error in runs[0].summary["sampling_errors"].items()
        if error is not None
    }
    for name in runs[0].statistics:
        if f"{name}_error" in runs[0].statistics:
            found[name] = [[run.statistics[name + part].to_numpy() for run in runs] for part in ("", "_error")]
    scatters = {name: np.sqrt(np.var(values, axis=0, ddof=1).mean()) for name, (values, _) in found.items()}
    return {
        name: round(float(np.sqrt(np.mean(np.square(errors))) / scatters[name]), 3)
        for name, (_, errors) in found.items()
        if scatters[name] > 1e-9
    }


def with_more_friction(run):
    """C_f and its error are 10% larger. A real change would show in the other statistics too."""
    summary, name = run.summary, "friction_coefficient"
    errors = summary["sampling_errors"] | {name: 1.1 * summary["sampling_errors"][name]}
    return replace(run, summary=summary | {name: 1.1 * summary[name], "sampling_errors": errors})


def failures(pairs):
    verdicts = [solver.diff_statistics(*pair).passed for pair in pairs]
    return {"pairs": len(verdicts), "failed": verdicts.count(False)}


def measure(case, settings):
    runs = [solver.run(case, settings=settings | {"seed": seed}, threads=1) for seed in SEEDS]
    found = {"error_over_scatter": error_over_scatter(runs), "honest": failures(combinations(runs, 2))}
    if "friction_coefficient" in runs[0].summary:
        friction = [run.summary["friction_coefficient"] for run in runs]
        found["friction_scatter"] = float(np.std(friction, ddof=1) / np.mean(friction))
        found["more_friction"] = failures((a, with_more_friction(b)) for a, b in permutations(runs, 2))
    return found


def draw(flows):
    figure = Figure((10, 4), layout="constrained")
    axes = figure.subplots()
    axes.axhspan(0.7, 1.3, color="0.9")
    for name, found in flows.items():
        axes.plot(list(found["error_over_scatter"]), list(found["error_over_scatter"].values()), "o", label=name)
    axes.set(ylabel="reported error / scatter", ylim=(0, None), title=f"Sampling errors over {len(SEEDS)} seeds")
    axes.tick_params("x", rotation=90)
    figure.legend(loc="outside right upper", frameon=False)
    return figure


def main(names):
    """The flows that are not named keep their stored results."""
    stored = PLOTS / "sampling_errors.json"
    flows = json.loads(stored.read_bytes())["flows"] if stored.exists() else {}
    for name in names or FLOWS:
        flows[name] = report(name, measure(*FLOWS[name]))
        save("sampling_errors", {"seeds": len(SEEDS), "flows": flows}, draw(flows))


if __name__ == "__main__":
    main(sys.argv[1:])
