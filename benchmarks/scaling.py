"""How the cost grows with threads and with the grid, the memory of a large run, and the wait before a first step."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from time import perf_counter, sleep

import numpy as np

import solver
from benchmarks.common import Stepper, bars, gain, medians, report, save
from surrogate_net.timing import interleaved, spread

ROUNDS = 5
COMMAND = [sys.executable, "-m", "solver"]


def steps():
    def stepper(cells, threads):
        settings = {"grid.cells": [cells] * 3, "time.steps": max(2, 2**24 // cells**3), "closure.audit_every": 25}
        return Stepper(solver.load_case("taylor_green", settings), threads)

    contenders = {f"{n}³ on {threads}": stepper(n, threads) for n in (64, 128, 256) for threads in (1, 2)}
    times = interleaved(contenders, ROUNDS)
    return {
        "times": medians(times),
        "two_threads": {f"{n}³": gain(times, f"{n}³ on 1", f"{n}³ on 2") for n in (64, 128, 256)},
        "growth_from_128_to_256": {
            threads: gain(times, f"256³ on {threads}", f"128³ on {threads}") for threads in "12"
        },
    }


def peak_memory(cells=256):
    """Resident bytes per cell of a whole command in float64, with snapshots, checkpoints and the report."""
    settings = [f"grid.cells={[cells] * 3}", "time.steps=3", "output.snapshot_every=0.02", "output.checkpoint_steps=2"]
    with tempfile.TemporaryDirectory() as folder:
        process = subprocess.Popen(
            [*COMMAND, "run", "taylor_green", "--out", folder, *(f"--set={s}" for s in settings)]
        )
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / cells**3


def first_step(case, cache):
    """Seconds from the command's start until series.csv has the row of step 1."""
    with tempfile.TemporaryDirectory() as folder:
        series, start = Path(folder, "series.csv"), perf_counter()
        command, environment = [*COMMAND, "run", case, "--out", folder], os.environ | cache
        with subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL) as process:
            while not (series.exists() and series.read_bytes().count(b"\n") > 2):
                assert process.poll() is None
                sleep(0.02)
            seconds = perf_counter() - start
            process.kill()
    return seconds


def help_seconds():
    start = perf_counter()
    subprocess.run([*COMMAND, "--help"], check=True, capture_output=True)
    return perf_counter() - start


def waits():
    found = {"help": spread(np.array([help_seconds() for _ in range(9)]))}
    for case in ("taylor_green", "channel_395", "square_cylinder"):
        with tempfile.TemporaryDirectory() as folder:
            cache = {"EDDYFOLD_CACHE": folder, "NUMBA_CACHE_DIR": folder}
            first, *later = (first_step(case, cache) for _ in range(4))
        found[case] = {"first_run": first, "later_runs": spread(np.array(later))}
    return found


def main():
    parts = {"peak_bytes_per_cell": peak_memory, "seconds": waits, "steps": steps}
    results = {name: report(name, measure()) for name, measure in parts.items()}
    times = results["steps"]["times"]
    groups = {f"{n}³": {"one thread": times[f"{n}³ on 1"], "two threads": times[f"{n}³ on 2"]} for n in (64, 128, 256)}
    save("scaling", results, bars(groups, "ns per cell and step", "Taylor–Green with the surrogate, float64"))


if __name__ == "__main__":
    main()
