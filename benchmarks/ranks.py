"""Two MPI ranks beside one, beside two threads and beside CaLES, and what a step sends between ranks.

    python -m benchmarks.ranks [LABEL=EXECUTABLE]...

The arguments are builds of CaLES, as benchmarks.cales takes them. The flow is Taylor–Green with the surrogate.
"""

import json
import os
import shutil
import subprocess
import sys
from collections import Counter
from functools import partial
from pathlib import Path

import solver
from benchmarks.cales import PEER_STEPS, STEPS, builds_in, cales, is_explicit
from benchmarks.common import Stepper, bars, gain, medians, report, save
from solver.runs.devices import open_ranks
from surrogate_net.timing import interleaved

CELLS, ROUNDS = 128, 5
CASE = solver.load_case("taylor_green", {"grid.cells": [CELLS] * 3, "time.steps": STEPS})


def timed(ranks):
    stepper = Stepper(CASE, 1, ranks)
    stepper.simulation.advance(1e-3)
    return stepper()


def counted(ranks):
    """What one rank sends in a step."""
    sent = Counter()

    class Counting:
        def __init__(self, comm):
            self._comm = comm

        def __getattr__(self, name):
            def call(*arguments):
                if name == "Issend":
                    sent.update(messages=1, bytes=arguments[0].nbytes)
                sent.update(reductions=name in ("Allreduce", "allgather"))
                return getattr(self._comm, name)(*arguments)

            return call

    simulation = solver.Simulation(CASE, 1, ranks=ranks)
    for group in (ranks, *ranks._groups.values()):
        group._comm = Counting(group._comm)
    simulation.advance(1e-3)
    return dict(sent)


def on_ranks(job, planes, rows):
    launcher = shutil.which("mpiexec", path=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    command = [launcher, "-n", str(planes * rows), sys.executable, "-m", "benchmarks.ranks", "--job", job]
    return json.loads(subprocess.run([*command, str(planes), str(rows)], check=True, stdout=subprocess.PIPE).stdout)


def serve(job, *split):
    from mpi4py import MPI

    with open_ranks(MPI.COMM_WORLD, tuple(map(int, split))) as ranks:
        found = {"timed": timed, "counted": counted}[job](ranks)
        if ranks.is_first:
            print(json.dumps(found))


def main(*arguments):
    traffic = {f"{p}x{q}": report((p, q), on_ranks("counted", p, q)) for p, q in ((2, 1), (4, 1), (2, 2))}
    builds = {label: path for label, path in builds_in(arguments).items() if is_explicit(label, "float64")}
    peers = {label: lambda p=path: cales(p, CASE, 2, PEER_STEPS[CELLS])[0] for label, path in builds.items()}
    ours = {
        "one rank": Stepper(CASE, 1),
        "two ranks": partial(on_ranks, "timed", 2, 1),
        "two threads": Stepper(CASE, 2),
    }
    times = interleaved(ours | peers, ROUNDS)
    speed = report("speed", {name: gain(times, name, "two ranks") for name in times if name != "two ranks"})
    shown = {name: time for name, time in medians(times).items() if name in ours}
    shown |= {"CaLES, two ranks": min(medians(times)[name] for name in peers)} if peers else {}
    results = {"rounds": ROUNDS, "times": medians(times), "speed_of_two_ranks_over": speed, "sent_in_a_step": traffic}
    save("ranks", results, bars({f"{CELLS}³": shown}, "ns per cell and step", "Taylor–Green, float64"))


if __name__ == "__main__":
    serve(*sys.argv[2:]) if sys.argv[1:2] == ["--job"] else main(*sys.argv[1:])
