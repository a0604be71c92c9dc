"""The whole step with a surrogate, beside the same network run exact, with a library exp, and by ONNX Runtime.

    python -m benchmarks.in_the_solver [KEPT]

Each network follows Vreman's model from four invariants. Its surrogate is fitted to the vortex at 48³, so the timed
grids are unseen. Surrogates are saved in KEPT, and reused.
"""

import sys
from dataclasses import replace
from functools import partial
from pathlib import Path
from time import perf_counter

import numpy as np
from matplotlib.figure import Figure

import solver
import surrogate_net
from benchmarks.closure_networks import trained
from benchmarks.common import gain, medians, report, save
from benchmarks.runtime import BatchedClosure, onnx_runtime, pytorch
from solver.physics.closures.definition import Closure, ClosureFile
from solver.physics.closures.model import FREE_NETWORK, ClosureModel
from solver.runs.audit import audit, random_nodes, sample
from solver.runs.march import March
from solver.runs.progress import Bars
from solver.runs.surrogates import fit_surrogate, sample_run
from surrogate_net.timing import interleaved, per_row

SIZES = {"8": [8], "2×16": [16, 16], "2×64": [64, 64], "2×128": [128, 128]}
ROUNDS = {32: 9, 64: 5, 128: 3, 256: 1}
BASELINES = ("exact", "ONNX Runtime", "libm")
FORMULAS = ClosureFile.parse(
    {
        "definitions": {"inverse": "1 / sqrt(ss + ww + 1e-24)"},
        "inputs": {name: f"{name} * inverse**{n}" for name, n in {"ss": 2, "sss": 3, "wsw": 3, "wssw": 4}.items()},
        "outputs": ["c"],
        "viscosity": "0.07 * delta**2 * (ss + ww) * inverse * c",
    }
)


def closure_of(hidden, kept):
    path = kept and Path(kept, f"vreman_{'_'.join(map(str, hidden))}.json")
    if path and path.exists():
        surrogate = surrogate_net.load(path)
    else:
        network = trained("Vreman", hidden, "sigmoid", 0)[0]
        case = solver.load_case("taylor_green", {"grid.cells": [48] * 3, "initial.noise": 0.01, "time.end": 14})
        samples = sample_run(case, with_network(network), None, Bars(False))
        surrogate = fit_surrogate(network, samples, 0.01)
        if path:
            surrogate.save(path)
    return replace(with_network(surrogate.network), surrogate=surrogate)


def with_network(network):
    return Closure("vreman_network", FORMULAS, network)


def turbulent(cells):
    """A float64 simulation of the vortex at its peak of dissipation. Above 128³, it holds copies of that flow."""
    own, copies = min(cells, 128), max(cells // 128, 1)
    settings = {"grid.cells": [own] * 3, "precision": "float32", "initial.noise": 0.01, "time.end": 9}
    source = solver.Simulation(solver.load_case("taylor_green", settings, closure="vreman"))
    list(March(source))
    settings = {"grid.cells": [cells] * 3, "grid.size": [2 * np.pi * copies] * 3}
    simulation, fields = solver.Simulation(solver.load_case("taylor_green", settings)), source.fields()
    simulation.set_velocity(np.tile(fields[name], [copies] * 3) for name in "uvw")
    return simulation


def timed(simulation, start, kernel):
    """ns per cell and step, with the measures and a surrogate's share of its audit."""
    simulation.restore(start)
    simulation.closure, steps = kernel, max(1, 200_000 // simulation.grid.count)
    dt, began = 0.8 * simulation.measure().stable_step, perf_counter()
    for _ in range(steps):
        simulation.advance(dt)
    seconds, began = (perf_counter() - began) / steps, perf_counter()
    if kernel.uses_surrogate:
        audit(simulation)
        seconds += (perf_counter() - began) / simulation.case.closure.audit_every
    return 1e9 * seconds / simulation.grid.count


def whole_steps(simulation, start, closure, batch):
    context, cells = simulation.context, simulation.grid.cells[0]
    kernels = {m: ClosureModel(closure, m, "float32", context) for m in ("surrogate", "exact", "libm", FREE_NETWORK)}
    kernels["ONNX Runtime"] = BatchedClosure(closure, context, batch)
    simulation.restore(start)
    errors = {}
    for name in ("surrogate", "ONNX Runtime"):
        simulation.closure = kernels[name]
        simulation.closure.update()
        errors[name] = audit(simulation)
    assert errors["ONNX Runtime"] < 1e-4
    times = interleaved({name: partial(timed, simulation, start, k) for name, k in kernels.items()}, ROUNDS[cells])
    return {
        "ns_per_cell_step": medians(times),
        "speed_up": {name: gain(times, name, "surrogate") for name in BASELINES},
        "ceiling": {name: gain(times, name, FREE_NETWORK) for name in BASELINES},
        "viscosity_error": errors["surrogate"],
        "fallback_fraction": kernels["surrogate"].fallback_fraction,
    }


def alone(simulation, closure):
    """The network by itself on one thread, on rows from this flow."""
    simulation.use_closure(closure, "exact")
    rows = sample(simulation, random_nodes(simulation, 16_384, stream=9)).inputs.astype(np.float32, order="C")
    network, surrogate = closure.network, closure.surrogate
    peers = {"ONNX Runtime": onnx_runtime(network, rows), "PyTorch": pytorch(network, rows)}
    times = interleaved(peers | {"exact": per_row(network, rows), "surrogate": per_row(surrogate, rows)}, 15)
    speed_up = {name: gain(times, name, "surrogate") for name in ("exact", *peers)}
    return {"form": surrogate.description, "ns_per_row": medians(times), "speed_up": speed_up}


def best_batch(simulation, start, closure):
    """Of ONNX Runtime, within this solver. It compiles the other modes too, before any is timed."""
    for mode in ("surrogate", "exact", "libm", FREE_NETWORK):
        simulation.use_closure(closure, mode)
        simulation.closure.update()
    kernels = {batch: BatchedClosure(closure, simulation.context, batch) for batch in (512, 1024, 4096, 16_384)}
    times = medians(interleaved({batch: partial(timed, simulation, start, k) for batch, k in kernels.items()}, 3))
    return min(times, key=times.get)


def main(kept=None):
    closures, results, batches = {name: closure_of(hidden, kept) for name, hidden in SIZES.items()}, {}, {}
    for cells in (64, 32, 128, 256):
        start = (simulation := turbulent(cells)).copy_state()
        for name, closure in closures.items():
            if name not in results:
                results[name] = {"alone": report(name, alone(simulation, closure)), "steps": {}}
                batches[name] = best_batch(simulation, start, closure)
            found = whole_steps(simulation, start, closure, batches[name]) | {"threads": simulation.backend.threads}
            results[name]["steps"][cells] = report(f"{name} at {cells}³", found)
    figure, grids = Figure((11, 3.8), layout="constrained"), sorted(ROUNDS)
    for axes, baseline in zip(figure.subplots(1, 3, sharey=True), BASELINES, strict=True):
        for n, (name, found) in enumerate(results.items()):
            for key, style, label in (("speed_up", "o-", f"{name} neurons"), ("ceiling", ":", None)):
                values = [found["steps"][cells][key][baseline]["median"] for cells in grids]
                axes.semilogy([f"{cells}³" for cells in grids], values, style, color=f"C{n}", label=label)
        axes.set_yticks(ticks := [1, 2, 5, 10, 20, 50, 100, 200], map(str, ticks))
        axes.set(title=f"over {baseline}", xlabel="cells")
        axes.grid(axis="y")
    figure.supylabel("speed-up of the whole step", size="medium")
    lines = axes.get_legend_handles_labels()[0]
    figure.legend(handles=lines, loc="outside lower center", ncols=4, frameon=False, title="dotted: a free network")
    save("in_the_solver", {"rounds": ROUNDS, "onnx_batches": batches, "networks": results}, figure)


if __name__ == "__main__":
    main(*sys.argv[1:])
