"""Every feature through the command line and through Python, on a small input and a large one.

The sizes are not those of any shipped case. Each job is run once beforehand, so that compiling does not count.
"""

import contextlib
import json
import subprocess
import tempfile
from pathlib import Path
from time import perf_counter

import numpy as np

import solver
import surrogate_net
from benchmarks.common import report, save
from benchmarks.scaling import COMMAND

PLAIN = {"time.end": 1e6, "output.report": False, "statistics": {}}
FLOWS = {  # the case, its two grids, and what else differs
    "odd sizes": ("taylor_green", [21, 27, 35], [105, 135, 99], {}),
    "prime sizes": ("taylor_green", [23, 29, 31], [101, 127, 113], {}),
    "2-D": ("taylor_green", [120, 100, 1], [1200, 1000, 1], {"closure.name": "smagorinsky"}),
    "walls all round": ("taylor_green", [30, 24, 28], [120, 96, 112], {"boundaries": dict.fromkeys("xyz", "wall")}),
    "stretching": ("channel_180", [20, 36, 28], [120, 108, 100], {}),
    "a body": ("square_cylinder", [120, 96, 6], [240, 192, 30], {}),
    "dynamic": ("taylor_green", [30, 24, 28], [120, 96, 112], {"closure.name": "dynamic"}),
    "statistics": ("channel_180", [20, 36, 28], [120, 108, 100], {"statistics": {"start": 0}}),
    "snapshots": ("taylor_green", [30, 24, 28], [120, 96, 112], {"time.dt": 0.01, "output.snapshot_every": 0.05}),
    "a report": ("taylor_green", [30, 24, 28], [120, 96, 112], {"output.report": True}),
}


def seconds(job):
    start = perf_counter()
    return job(), perf_counter() - start


def both_ways(call, arguments):
    call()
    result, in_python = seconds(call)
    _, by_command = seconds(lambda: subprocess.run([*COMMAND, *arguments], check=True, capture_output=True))
    return result, {"python_seconds": round(in_python, 2), "command_seconds": round(by_command, 2)}


def flow(case, cells, more, steps):
    settings = PLAIN | {"grid.cells": cells, "time.steps": steps} | more
    keys = [f"--set={key}={json.dumps(value).replace(':', '=')}" for key, value in settings.items()]
    result, found = both_ways(
        lambda: solver.run(case, settings=settings, out="run", overwrite=True),
        ["run", case, *keys, "--out", "run", "--overwrite"],
    )
    return found | {"cells": cells, "steps": steps, "ns_per_cell_step": round(result.summary["ns_per_cell_step"], 1)}


def models(sizes, rows):
    x = np.random.default_rng(0).normal(size=(rows, sizes[0])).clip(-2, 2)
    target = np.sin(x[:, :1] / 2) + 0.1 * x[:, 1:2] * x[:, -1:]
    surrogate_net.train(surrogate_net.Network.random(sizes, "tanh", "identity"), x, target, steps=1000).save("net.json")
    np.savetxt("x.csv", x, delimiter=",")
    jobs = {
        "simplify": (
            lambda: surrogate_net.simplify(surrogate_net.load("net.json"), x).save("fast.json"),
            ["simplify", "net.json", "--samples", "x.csv", "-o", "other.json"],
        ),
        "import and explain": (
            lambda: str(surrogate_net.explain(surrogate_net.load("fast.json"))),
            ["explain", "fast.json"],
        ),
        "export": (
            lambda: surrogate_net.export(surrogate_net.load("fast.json"), "net.f90", "fortran", "net"),
            ["export", "fast.json", "--to", "fortran", "--name", "net", "-o", "net.f90"],
        ),
    }
    return {name: both_ways(*job)[1] | {"layers": sizes, "rows": rows} for name, job in jobs.items()}


def main():
    results = {}
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(Path(folder)):
        for name, (case, small, large, more) in FLOWS.items():
            results[name] = report(name, {"small": flow(case, small, more, 100), "large": flow(case, large, more, 25)})
        small, large = models([3, 6, 1], 3000), models([5, 48, 48, 1], 200_000)
        results |= {name: report(name, {"small": small[name], "large": large[name]}) for name in small}
    save("features", {"features": results})


if __name__ == "__main__":
    main()
