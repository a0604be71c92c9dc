"""Each kernel of a step beside the limits that the machine sets it, on one thread in float64.

The memory's limit is the time to move the fields that a kernel must read and write, at the speed of a large copy. The
arithmetic's limit is the time for its operations, if all of them paired into multiply-adds at the measured peak.
"""

import ast
import math
from time import perf_counter

import numpy as np
from matplotlib.figure import Figure

import solver
from benchmarks.common import report, save
from solver.backends.cpu.source import grid_lanes
from solver.physics.momentum import RK3_STAGES
from surrogate_net.codegen.runtime import broadcast, kernel, load, store
from surrogate_net.timing import interleaved
from surrogate_net.timing import spread as quartiles

CELLS, ROUNDS = 128, 21
_WIDTH = 8 * grid_lanes("float64")  # eight registers
_FUNCTIONS = ("sqrt", "abs", "maximum", "minimum", "max_or_first", "floor", "select")


@kernel
def _multiply_adds(values, count):
    x, factor = load(values, 0, _WIDTH), broadcast(values[0], _WIDTH)
    for _ in range(count):
        x = x * factor + factor
    store(values, 0, x)


def operations(routine):
    """The arithmetic on vectors that a generated function holds, without its indices."""

    def count(node):
        name = node.func.id if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) else None
        if name in ("load", "prefetch", "range", "min", "max", "evaluate") or isinstance(
            node, ast.Subscript | ast.Tuple
        ):
            return 0
        if isinstance(node, ast.Assign) and getattr(node.targets[0], "id", "") in ("n", "m", "line_length"):
            return 0
        own = isinstance(node, ast.BinOp) or name in _FUNCTIONS
        return own + sum(map(count, node.args[2:] if name == "store" else ast.iter_child_nodes(node)))

    return count(ast.parse(routine.source))


def main():
    settings = {"grid.cells": [CELLS] * 3, "initial.noise": 0.1}
    # Repeating the solve and the correction would ruin the flow, so they get a spare one with a zero potential.
    s, spare = (solver.Simulation(solver.load_case("taylor_green", settings), 1) for _ in range(2))
    pressure, poisson, phi, count = s.pressure, spare.pressure._poisson, spare.state["phi"].memory, s.grid.count
    spare.backend.wait()
    phi[...] = 0
    transforms, (source, target), values = poisson._transforms, np.ones((2, 2**26)), np.full(_WIDTH, 0.5)
    kernels = {  # the call, the fields that it moves, and its operations on each cell in float64
        "momentum": (
            lambda: s.momentum.predict(RK3_STAGES[1], 1e-9, False),
            13,
            operations(s.momentum._kernel(False).routine),
        ),
        "divergence": (lambda: pressure.divergence(s.velocity), 4, operations(pressure._divergence.routine)),
        "transform, one way": (lambda: transforms.forward(phi), 2, 5 * math.log2(CELLS)),
        "across the planes": (lambda: poisson._across.solve(phi), 2, 9),
        "correction": (spare.pressure._correct, 7, operations(pressure._correct.routine)),
        # It works in float32, at twice the rate. The table takes 40 more operations.
        "closure": (s.closure.update, 4, (operations(s.closure.kernels[0].routine) + 40) / 2),
        "measures": (s.measure, 4, operations(s._measuring(False).routine)),
    }

    def timer(function, units):
        def timed():
            start = perf_counter()
            function()
            s.backend.wait()
            spare.backend.wait()
            return 1e9 * (perf_counter() - start) / units

        return timed

    machine = {
        "byte": timer(lambda: np.multiply(source, 1.0, target), 2 * source.nbytes),
        "operation": timer(lambda: _multiply_adds(values, 10**6), 2 * _WIDTH * 10**6),
    }
    times = interleaved(machine | {name: timer(found[0], count) for name, found in kernels.items()}, ROUNDS)
    byte, operation = (float(np.median(times[name])) for name in machine)
    results = {
        name: report(
            name,
            {"ns_per_cell": quartiles(times[name]), "bytes": 8 * fields, "operations": work}
            | {"memory_limit": 8 * fields * byte, "arithmetic_limit": work * operation},
        )
        for name, (_, fields, work) in kernels.items()
    }
    figure = Figure((8, 3.8), layout="constrained")
    axes = figure.subplots()
    axes.barh(list(results), [f["ns_per_cell"]["median"] for f in results.values()], color="#b8c4ce", label="measured")
    for limit, marker in (("memory", "o"), ("arithmetic", "s")):
        axes.plot([f[f"{limit}_limit"] for f in results.values()], list(results), marker, label=f"{limit} limit")
    axes.set(xlabel="ns per cell and call", title=f"Copy {1 / byte:.0f} GB/s, peak {1 / operation:.0f} GFLOP/s")
    axes.invert_yaxis()
    axes.legend(frameon=False)
    save("limits", {"cells": CELLS, "copy_gb_per_s": 1 / byte, "gflops": 1 / operation, "kernels": results}, figure)


if __name__ == "__main__":
    main()
