"""What our own transforms and thread pool gain over the libraries' ways of doing the same.

    python -m benchmarks.own_parts

The transforms of all planes, there and back, are set against SciPy's. A Smagorinsky step with fused passes is set
against one in which each kernel ends before the next begins, as under numba's own parallel loops.
"""

from functools import partial
from time import perf_counter

import numpy as np
import scipy.fft

import solver
from benchmarks.common import gain, medians, report, save
from surrogate_net.timing import interleaved

SIZES, THREADS, ROUNDS = (64, 128, 256), (1, 2), 11


def unfused(simulation):
    pool = simulation.backend.queue.pool
    run = pool.run

    def run_and_finish(*arguments, reach):
        run(*arguments, reach=reach)
        pool.finish()

    pool.run = run_and_finish
    return simulation


def measured(cells, threads):
    settings = {"grid.cells": [cells] * 3, "initial.noise": 0.1, "closure.name": "smagorinsky"}
    case = solver.load_case("taylor_green", settings)
    fused, plain = solver.Simulation(case, threads), unfused(solver.Simulation(case, threads))
    transforms, potential = fused.pressure._poisson._transforms, fused.state["phi"]
    values = np.random.default_rng(0).normal(size=fused.grid.cells)

    def ours():
        transforms.forward(potential.memory)
        transforms.backward(potential.memory)
        fused.backend.wait()

    def scipys():
        scipy.fft.irfft2(scipy.fft.rfft2(values, workers=threads), workers=threads, overwrite_x=True)

    def timed(function):
        start = perf_counter()
        function()
        return 1e9 * (perf_counter() - start) / fused.grid.count

    contenders = {"ours": ours, "SciPy": scipys}
    contenders |= {"fused": partial(fused.advance, 1e-3), "unfused": partial(plain.advance, 1e-3)}
    times = interleaved({name: partial(timed, function) for name, function in contenders.items()}, ROUNDS)
    gains = {"transforms": gain(times, "SciPy", "ours"), "fusion": gain(times, "unfused", "fused")}
    return {"ns_per_cell": medians(times), "speed_up": gains}


if __name__ == "__main__":
    runs = {f"{cells}³, {threads} threads": (cells, threads) for cells in SIZES for threads in THREADS}
    save("own_parts", {"rounds": ROUNDS, "runs": {name: report(name, measured(*run)) for name, run in runs.items()}})
