"""What the averages along walls and bodies add to a step, with a sample every tenth step as by default."""

import argparse
from time import perf_counter

import numpy as np

import solver
from benchmarks.common import report, save
from solver.runs.march import March
from solver.runs.statistics.wall_output import WallOutput

CASES = ("cavity", "cylinder", "channel_180", "channel_5200", "square_cylinder", "periodic_hill")
STEPS = 20


def share(name, threads):
    """Each sample follows a step, so it finds the caches as it would in a run."""
    case = solver.load_case(name, {"time.steps": STEPS, "time.end": None})
    simulation = solver.Simulation(case, threads)
    march, walls, steps, samples = March(simulation), WallOutput(simulation), [], []
    for _ in march:
        steps.append(march.seconds)
        pressure = simulation.current_pressure()  # which the averages of the fields need anyway
        simulation.backend.synchronise()
        start = perf_counter()
        walls.add(1.0, pressure)
        samples.append(perf_counter() - start)
    step, sample = float(np.quantile(np.diff(steps), 0.25)), float(np.quantile(samples, 0.25))
    percent = 100 * sample / case.statistics.every / step
    return {"step_ms": round(1e3 * step, 3), "percent": round(percent, 2), "set_up_seconds": round(samples[0], 2)}


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("cases", nargs="*", default=CASES)
    parser.add_argument("--threads", type=int)
    options = parser.parse_args()
    save("wall_output", {"cases": {name: report(name, share(name, options.threads)) for name in options.cases}})


if __name__ == "__main__":
    main()
