"""A step of this solver beside one of CaLES, on the Taylor–Green vortex in float64.

    python -m benchmarks.cales LABEL=EXECUTABLE...

Each executable is a CaLES build with TIMING=1; its label should name its flags. The fastest one counts.
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import solver
from benchmarks.common import gain, save
from solver.runs.march import March
from surrogate_net.timing import interleaved

ROUNDS = 5
STEPS = {64: 50, 128: 25}
OURS = {
    "smagorinsky": {"closure.name": "smagorinsky"},
    "surrogate": {},
    "surrogate, network in float64": {"closure.precision": "float64"},
}


def cales_step(executable, cells, ranks):
    """The median of the step times that CaLES prints. Its output is off, and it checks its step every tenth."""
    never = 10**6
    periodic = ", ".join(["'P'"] * 6)
    settings = [
        f"ng = {cells}, {cells}, {cells}",
        f"l = {2 * np.pi}, {2 * np.pi}, {2 * np.pi}",
        "gtype = 1, gr = 0., cfl = 0.8, dtmax = 1.e5, dt_f = -1., visci = 1600., inivel = 'tgv', is_wallturb = F",
        f"nstep = {STEPS[cells] // 2}, time_max = 100., tw_max = 1., stop_type = T, F, F",
        "restart = F, is_overwrite_save = T, nsaves_max = 0, dims = 0, 0",
        f"icheck = 10, iout0d = {never}, iout1d = {never}, iout2d = {never}, iout3d = {never}, isave = {never}",
        f"cbcvel = {periodic}, {periodic}, {periodic}, cbcpre = {periodic}, cbcsgs = {periodic}",
        "bcvel = 18*0., bcpre = 6*0., bcsgs = 6*0., bforce = 3*0., is_forced = 3*F, velf = 3*0.",
    ]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "data").mkdir()
        text = ["&dns", *settings, "/", "&les", "sgstype = 'smag', lwm = 6*0, hwm = 0.", "/", ""]
        Path(folder, "input.nml").write_text("\n".join(text))
        command = ["mpirun", "--oversubscribe", *["--allow-run-as-root"] * (os.geteuid() == 0), "-n", str(ranks)]
        lines = subprocess.run([*command, executable], cwd=folder, capture_output=True, text=True, check=True)
    lines = lines.stdout.splitlines()
    seconds = [float(lines[n + 1].split()[0]) for n, line in enumerate(lines) if "elapsed time" in line]
    return 1e9 * np.median(seconds[1:]) / cells**3


def our_step(settings, cells, threads):
    """The mean over a run's first steps, with measures and audits, as summary.json gives it."""
    case = solver.load_case("taylor_green", settings | {"grid.cells": [cells] * 3, "time.steps": STEPS[cells]})
    march = March(solver.Simulation(case, threads))
    list(march)
    assert march.exact_from_step is None
    return 1e9 * march.seconds / (STEPS[cells] * cells**3)


def main():
    resource.setrlimit(resource.RLIMIT_STACK, (resource.getrlimit(resource.RLIMIT_STACK)[1],) * 2)
    builds = {f"CaLES {label}": str(Path(path).resolve()) for label, path in (a.rsplit("=", 1) for a in sys.argv[1:])}
    if not builds:
        sys.exit(__doc__)
    results = {}
    for cells, cores in [(64, 1), (64, 2), (128, 1), (128, 2)]:
        contenders = {name: partial(cales_step, path, cells, cores) for name, path in builds.items()}
        contenders |= {name: partial(our_step, settings, cells, cores) for name, settings in OURS.items()}
        times = interleaved(contenders, ROUNDS)
        peer = min(builds, key=lambda name, times=times: np.median(times[name]))
        results[f"{cells}³, {cores} core{'s' * (cores > 1)}"] = found = {
            "ns_per_cell_step": {name: float(np.median(t)) for name, t in times.items()},
            "fastest_peer": peer,
            "speed_over_peer": {name: gain(times, peer, name) for name in OURS},
            "surrogate_cost_over_smagorinsky": gain(times, "surrogate", "smagorinsky"),
        }
        print(time.strftime("%X"), cells, cores, found, flush=True)

    figure = Figure((9, 3.8), layout="constrained")
    axes, places = figure.subplots(), np.arange(len(results))
    for n, name in enumerate([None, *OURS]):
        heights = [found["ns_per_cell_step"][name or found["fastest_peer"]] for found in results.values()]
        label = f"eddyfold, {name}" if name else "CaLES, Smagorinsky"
        axes.bar_label(axes.bar(places + 0.21 * (n - 1.5), heights, 0.2, label=label), fmt="%.0f")
    axes.set(xticks=places, xticklabels=list(results), ylabel="ns per cell per step", title="Taylor–Green, float64")
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    save("cales", {"rounds": ROUNDS, "runs": results}, figure)


if __name__ == "__main__":
    main()
