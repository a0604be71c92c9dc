"""The GPU against the CPU, and then its speed.

    python -m benchmarks.gpu [check] [time]

Both parts run by default, and write plots/gpu_check.json, plots/gpu.json and plots/gpu.png. A failed check exits
with 1, and nothing is timed. The 512³ grid takes about 20 GB of the card's memory.
"""

import gc
import multiprocessing
import os
import runpy
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib.metadata import version
from pathlib import Path
from time import perf_counter

import numpy as np
from matplotlib.figure import Figure

import solver
from benchmarks.common import save
from solver.case.files import shipped_names
from solver.physics.closures.definition import load_closure
from solver.runs.devices import open_device
from solver.runs.march import March
from solver.studies.reports.timing import LABELS, one_round
from surrogate_net.timing import interleaved, spread

STEPS, PRECISIONS = 20, ("float64", "float32")
TOLERANCE = 1e-10  # between the devices in float64
# In float32 each device rounds in its own way, so each is measured from float64, and the GPU may be so much further.
FURTHER, ROUNDING = 3, 1e-6
SMALL = {"grid.cells": [36, 20, 27], "initial.noise": 0.1}
WAVY = "s + 0.05 * sin(2 * pi * s)"
# What the shipped cases leave out, in float64.
VARIANTS = {
    **{mode: ("taylor_green", SMALL | {"closure.mode": mode}) for mode in ("exact", "libm")},
    **{name: ("channel_180", SMALL | {"closure.name": name}) for name in shipped_names("closure")},
    "once a step": ("channel_180", SMALL | {"closure.update": "step"}),
    "dynamic in a box": ("taylor_green", SMALL | {"closure.name": "dynamic"}),
    "dynamic with a body": ("square_cylinder", {"closure.name": "dynamic"}),
    "wall model": ("channel_180", SMALL | {"boundaries.y": {"kind": "wall", "model": True}}),
    "duct": ("channel_180", {"grid.cells": [51, 12, 50], "boundaries.z": "wall"}),
    "stretched box": ("taylor_green", SMALL | {f"grid.stretch.{axis}": WAVY for axis in "xyz"}),
}
OWN_CLOSURE = """
smoothing = true
outputs = ["a", "b", "c"]
viscosity = "0.01 * delta**2 * strain * (1 + tanh(0.01 * a + 0.02 * b - 0.03 * c))"
inputs = { first = "dudy", second = "3 * w", third = "sxx", fourth = "tanh(ww)" }
"""
SIZES, TILE, ROUNDS = (256, 512), 128, 9
MODES = ("surrogate", "exact", "libm")
CASES, CASE_STEPS = ("taylor_green", "channel_180", "square_cylinder"), 100


def _largest_gap(found, expected):
    """Of each column or profile, over its largest value, or over 0.01 if it is all smaller."""
    gaps = [np.abs(found[name] - values).max() / max(np.abs(values).max(), 0.01) for name, values in expected.items()]
    return float(np.max(gaps))


def _gaps(found, expected):
    gaps = {part: _largest_gap(getattr(found, part), getattr(expected, part)) for part in ("series", "statistics")}
    return solver.diff(found.fields, expected.fields).fields | gaps


def _in(precision):
    return {"precision": precision, "closure.precision": precision}


def checked(name, settings, precision, oracle="cpu"):
    """A fixed step, half as long as the first would be, keeps all the runs at the same times."""
    settings = settings | _in("float64") | {"time.steps": STEPS, "statistics.start": 0, "statistics.every": 5}
    case = solver.load_case(name, settings)
    case = case.with_settings({"time.dt": min(0.4 * solver.Simulation(case, 1).measure().stable_step, 0.05)})
    reference = solver.run(case, threads=1, device=oracle)
    found = _gaps(solver.run(case, settings=_in(precision), device="cuda"), reference)
    if precision == "float64":
        return {"passed": all(gap <= TOLERANCE for gap in found.values()), "gpu": found}
    own = _gaps(solver.run(case, settings=_in(precision), threads=1), reference)
    return {
        "passed": all(found[part] <= FURTHER * gap + ROUNDING for part, gap in own.items()),
        "gpu": found,
        "cpu": own,
    }


def own_closures(folder):
    """The integer surrogate stands for an unrelated network, so that a wrong fall-back shows, and it has no tolerance.

    The oracle is NumPy, since a CPU rounds an integer layer's inputs through float32, and so is a level off at times.
    """
    made = runpy.run_path(str(Path(__file__).parents[1] / "tests" / "random_graphs.py"))
    for label, model, keys in [
        ("graph", made["random_graph"](1, 4, 3), {"closure.mode": "exact"}),
        ("integer layers", made["integer_surrogate"](0, 4, 3), {"closure.tolerance": 100, "closure.update": "step"}),
    ]:
        model.save(Path(folder, f"{label}.json"))
        (file := Path(folder, f"{label}.toml")).write_text(f'network = "{label}.json"{OWN_CLOSURE}')
        yield label, ("taylor_green", SMALL | keys | {"closure.name": str(file)}, "float64", "numpy")


def check(folder):
    jobs = {f"{name}, {precision}": (name, {}, precision) for precision in PRECISIONS for name in shipped_names("case")}
    jobs |= {label: (*variant, "float64") for label, variant in VARIANTS.items()} | dict(own_closures(folder))
    results = {}
    with ProcessPoolExecutor(min(os.cpu_count(), 16), multiprocessing.get_context("spawn")) as pool:
        for label, future in {label: pool.submit(checked, *job) for label, job in jobs.items()}.items():
            error = future.exception()
            results[label] = found = {"passed": False, "error": repr(error)} if error else future.result()
            worst = ", ".join(f"{part} {max(found[part].values()):.1e}" for part in ("gpu", "cpu") if part in found)
            print(f"{'ok' if found['passed'] else 'FAILED':<7}{label:<30}{found.get('error', worst)}", flush=True)
    save("gpu_check", {"steps": STEPS, "checks": results, **_hardware()})
    return all(found["passed"] for found in results.values())


def _hardware():
    return {"gpu": open_device("cuda").gpu, "cuda": {name: version(name) for name in ("numba-cuda", "cupy-cuda13x")}}


def _tiled(tile, cells, precision):
    """Copies of a turbulent box side by side, so that a table or a guard meets the inputs of a real flow."""
    copies = cells // TILE
    settings = {"grid.cells": [cells] * 3, "grid.size": [2 * np.pi * copies] * 3, "initial": {}}
    simulation = solver.Simulation(solver.load_case("taylor_green", settings | _in(precision)), device="cuda")
    simulation.set_velocity(np.tile(tile[name], [copies] * 3).T for name in "uvw")
    return simulation


def timed_box(simulation):
    """ns per cell and step. The contenders take turns on one flow."""
    kernels, network, parts = {}, simulation.closure.closure, {}
    contenders = {mode: (network, mode) for mode in MODES} | {"smagorinsky": (load_closure("smagorinsky"), "exact")}
    for name, contender in contenders.items():
        simulation.use_closure(*contender)
        kernels[name], parts[name] = simulation.closure, []

    def turn(name):
        simulation.closure = kernels[name]
        parts[name].append(one_round(simulation, 3))
        return parts[name][-1]["total"]

    times = interleaved({name: partial(turn, name) for name in kernels}, ROUNDS)
    return {
        name: {
            "ns_per_cell_step": spread(times[name]),
            "parts": {part: float(np.median([found[part] for found in parts[name]])) for part in parts[name][0]},
            "fallback_fraction": kernel.fallback_fraction,
        }
        for name, kernel in kernels.items()
    }


def timed_case(name):
    """ms per step of a shipped case, with its series and audits. The first hundred steps are left out."""
    case = solver.load_case(name, {"time.end": None, "time.steps": (ROUNDS + 1) * CASE_STEPS})
    clock = [perf_counter() for row in March(solver.Simulation(case, device="cuda")) if row["step"] % CASE_STEPS == 0]
    return {"cells": list(case.grid.cells), "ms_per_step": spread(1e3 * np.diff(clock[1:]) / CASE_STEPS)}


def figure(boxes, gpu):
    drawn = Figure((10, 5), layout="constrained")
    panels = drawn.subplots(len(PRECISIONS), len(SIZES), sharex=True, sharey=True, squeeze=False)
    for axes, (label, runs) in zip(panels.flat, boxes.items(), strict=True):
        names, left = [LABELS[name] for name in runs], np.zeros(len(runs))
        for part in ("momentum", "pressure", "closure"):
            axes.barh(names, widths := [run["parts"][part] for run in runs.values()], left=left, label=part)
            left = left + widths
        totals = np.array([run["ns_per_cell_step"]["median"] for run in runs.values()])
        bars = axes.barh(names, totals - left, left=left, color="0.7", label="measures")
        axes.bar_label(bars, [f"{total:.2f}" for total in totals], padding=3)
        axes.set(title=label, xmargin=0.12, ylim=(len(runs) - 0.5, -0.5))
        axes.use_sticky_edges = False
    panels[0, 0].set_xlim(left=0)
    drawn.supxlabel(f"ns per cell per step on an {gpu}", fontsize="medium")
    drawn.legend(*panels[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=4, frameon=False)
    return drawn


def time():
    settings = {"grid.cells": [TILE] * 3, "time.end": 9}
    fields = solver.run("taylor_green", settings=settings, device="cuda").fields
    tile, boxes, cases = {name: fields[name].to_numpy() for name in "uvw"}, {}, {}
    for name in CASES:
        cases[name] = timed_case(name)
        print(name, "{median:.2f} ms per step ({low:.2f} to {high:.2f})".format(**cases[name]["ms_per_step"]))
    for precision in PRECISIONS:
        for cells in SIZES:
            boxes[label := f"{cells}³, {precision}"] = runs = timed_box(_tiled(tile, cells, precision))
            gc.collect()  # a simulation refers to itself, and would hold its memory
            for name, run in runs.items():
                text = "{median:.3f} ns per cell per step ({low:.3f} to {high:.3f})".format(**run["ns_per_cell_step"])
                print(f"{label}  {name:<12}{text}", flush=True)
    save("gpu", {"rounds": ROUNDS, "boxes": boxes, "cases": cases, **_hardware()}, figure(boxes, _hardware()["gpu"]))


if __name__ == "__main__":
    wanted = sys.argv[1:] or ["check", "time"]
    if set(wanted) - {"check", "time"}:
        sys.exit(__doc__)
    open_device("cuda")
    with tempfile.TemporaryDirectory() as scratch:
        if "check" in wanted and not check(scratch):
            sys.exit(1)
    if "time" in wanted:
        time()
