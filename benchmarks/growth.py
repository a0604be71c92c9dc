"""Time and memory at ten times the usual size of each input. Neither should grow faster than the input."""

import contextlib
import tempfile
import tracemalloc
from pathlib import Path

import numpy as np

import solver
import surrogate_net
from benchmarks.common import report, save
from benchmarks.features import seconds
from solver.physics.bodies.sections import read_section
from solver.physics.closures.definition import load_closure
from surrogate_net import Network


def table(scale):
    np.savetxt("rows.csv", np.random.default_rng(0).normal(size=(10_000 * scale, 4)), delimiter=",")
    return lambda: surrogate_net.load_samples("rows.csv", Network.random([4, 1]))


def weights(scale):
    Network.random([4, 200, 100 * scale, 1]).save("model.json")
    return lambda: surrogate_net.load("model.json")


def formulas(scale):
    lines = [f'definitions.d{n + 1} = "0.5 * d{n} + {n} * ss / (1 + d{n}**2)"' for n in range(90 * scale)]
    Path("own.toml").write_text("\n".join([f'viscosity = "d{len(lines)}"', 'definitions.d0 = "strain"', *lines]))
    return lambda: load_closure("own.toml")


def outline(scale):
    angles = np.linspace(0, 2 * np.pi, 200 * scale)
    np.savetxt("foil.dat", np.column_stack([np.cos(angles), 0.1 * np.sin(angles)]))
    return lambda: read_section(Path("foil.dat"))


def steps(scale):
    settings = {"grid.cells": [16] * 3, "time.steps": 100 * scale, "time.dt": 0.001, "output.report": False}
    return lambda: solver.run("taylor_green", settings=settings, out="run", overwrite=True)


def cost(job):
    job()
    tracemalloc.start()
    job()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return np.array([min(seconds(job)[1] for _ in range(3)), peak])


def main():
    results = {}
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for make in (table, weights, formulas, outline, steps):
            usual, large = (cost(make(scale)) for scale in (1, 10))
            found = zip(("seconds", "bytes", "time_ratio", "memory_ratio"), [*large, *(large / usual)], strict=True)
            results[make.__name__] = report(make.__name__, {name: float(value) for name, value in found})
    save("growth", {"inputs": results})


if __name__ == "__main__":
    main()
