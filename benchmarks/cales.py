"""A step of this solver beside one of CaLES, on the Taylor–Green vortex and in a stretched channel.

    python -m benchmarks.cales LABEL=EXECUTABLE...

Each executable is a CaLES build with TIMING=1. Its label should name its flags, and must hold SINGLE_PRECISION or
IMPDIFF if it was built so. In each case, the fastest build of that precision counts. Results are kept for each
width of vector.
"""

import os
import re
import resource
import subprocess
import sys
import tempfile
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np

import solver
from benchmarks.common import VECTOR_BITS, Stepper, bars, gain, medians, report, save
from surrogate_net.timing import interleaved

ROUNDS = {64: 11, 128: 5}  # by the cells along x
STEPS = 25  # ours, which hold one audit
PEER_STEPS = {64: 12, 128: 4}
OURS = {"smagorinsky": {"closure.name": "smagorinsky"}, "surrogate": {}}


def cales(executable, case, ranks, steps, flow=None):
    """The median ns per cell of the steps that CaLES prints, and its last step size. Its walls are normal to z."""
    walls, never = bool(case.forcing.bulk_velocity), 10**6
    order = (0, 2, 1) if walls else (0, 1, 2)

    def faces(kind):
        return ", ".join(["'P'"] * 4 + [f"'{kind if walls else 'P'}'"] * 2)

    settings = [
        f"ng = {', '.join(str(case.grid.cells[axis]) for axis in order)}",
        f"l = {', '.join(str(case.grid.size[axis]) for axis in order)}",
        f"gtype = 1, gr = {4.2 * walls}, cfl = {case.time.safety}, dtmax = 1.e5, dt_f = -1.",  # the same tanh
        f"visci = {1 / case.fluid.viscosity}, inivel = '{'poi' if walls else 'tgv'}', is_wallturb = F",
        f"nstep = {steps}, time_max = 100., tw_max = 1., stop_type = T, F, F",
        f"restart = {'FT'[walls]}, is_overwrite_save = T, nsaves_max = 0, dims = 0, 0",
        f"icheck = 10, iout0d = {never}, iout1d = {never}, iout2d = {never}, iout3d = {never}, isave = {never}",
        f"cbcvel = {faces('D')}, {faces('D')}, {faces('D')}, cbcpre = {faces('N')}, cbcsgs = {faces('D')}",
        f"bcvel = 18*0., bcpre = 6*0., bcsgs = 6*0., bforce = 3*0., is_forced = {'FT'[walls]}, F, F, velf = 1., 0., 0.",
    ]
    with tempfile.TemporaryDirectory() as folder:
        if flow:  # it stores each component on the cell's upper face
            fields = [np.roll(flow["uvw"[axis]], -1, axis) for axis in order] + [flow["p"]]
            values = [field.transpose(order).ravel("F") for field in fields]
            np.concatenate([*values, [0, 0]]).tofile(Path(folder, "fld.bin"))
        text = ["&dns", *settings, "/", "&les", "sgstype = 'smag', lwm = 6*0, hwm = 0.", "/", ""]
        Path(folder, "input.nml").write_text("\n".join(text))
        command = ["mpirun", "--oversubscribe", *["--allow-run-as-root"] * (os.geteuid() == 0), "-n", str(ranks)]
        printed = subprocess.run([*command, executable], cwd=folder, capture_output=True, text=True).stdout
    seconds = list(map(float, re.findall(r"elapsed time.*\n\s*(\S+)", printed)))
    assert len(seconds) == steps, printed[-2000:]
    return 1e9 * np.median(seconds[1:]) / np.prod(case.grid.cells), float(re.findall(r"dt =\s*(\S+)", printed)[-1])


def compared(case, peers, ours):
    times = interleaved(peers | ours, ROUNDS[case.grid.cells[0]])
    peer = min(peers, key=lambda name: np.median(times[name]))
    return {
        "times": medians(times),
        "fastest_peer": peer,
        "speed_over_peer": {name: gain(times, peer, name) for name in ours},
        "surrogate_cost_over_smagorinsky": gain(times, "surrogate", "smagorinsky"),
    }


def is_explicit(label, precision):
    return ("SINGLE_PRECISION" in label) == (precision == "float32") and "IMPDIFF" not in label


def vortex(builds, precision, cells, cores):
    """In ns per cell and step."""
    case = solver.load_case("taylor_green", {"precision": precision, "grid.cells": [cells] * 3, "time.steps": STEPS})
    peers = {
        label: lambda path=path: cales(path, case, cores, PEER_STEPS[cells])[0]
        for label, path in builds.items()
        if is_explicit(label, precision)
    }
    return peers and compared(
        case, peers, {name: Stepper(case.with_settings(own), cores) for name, own in OURS.items()}
    )


def channel(builds, folder, cores):
    """In µs per cell and unit of simulated time. All start from one turbulent flow, at 0.8 of their own stable step."""
    settings = {"precision": "float64", "closure.precision": "float32", "initial.run": folder, "time.steps": STEPS}
    case = solver.load_case("channel_395", settings)
    flow = solver.Simulation(case).fields()

    def peer(path):
        time, step = cales(path, case, cores, 6, flow)
        return time / step / 1000

    def ours(stepper):
        return stepper() * STEPS / stepper.simulation.time / 1000

    peers = {label: partial(peer, path) for label, path in builds.items() if "SINGLE_PRECISION" not in label}
    return compared(
        case, peers, {name: partial(ours, Stepper(case.with_settings(own), cores)) for name, own in OURS.items()}
    )


def builds_in(arguments):
    """The executables by their labels. They need all the stack that there is."""
    resource.setrlimit(resource.RLIMIT_STACK, (resource.getrlimit(resource.RLIMIT_STACK)[1],) * 2)
    return {f"CaLES {label}": str(Path(path).resolve()) for label, path in (a.rsplit("=", 1) for a in arguments)}


def main(*arguments):
    if not (builds := builds_in(arguments)):
        sys.exit(__doc__)
    results = {}
    for precision, cells, cores in product(("float64", "float32"), (64, 128), (1, 2)):
        if found := vortex(builds, precision, cells, cores):
            name = f"{precision}, {cells}³, {cores} core{'s' * (cores > 1)}"
            results[name] = report(name, found)
    with tempfile.TemporaryDirectory() as folder:
        solver.run("channel_395", settings={"time.end": 25, "statistics": {}, "output.report": False}, out=folder)
        for cores in (1, 2):
            name = f"channel*, float64, {cores} core{'s' * (cores > 1)}"
            results[name] = report(name, channel(builds, folder, cores))
    groups = {
        name: {"CaLES, Smagorinsky": found["times"][found["fastest_peer"]]}
        | {f"eddyfold, {own}": found["times"][own] for own in OURS}
        for name, found in results.items()
    }
    figure = bars(groups, "ns per cell and step\n* µs per cell and unit of time", "Taylor–Green, and the channel")
    save(f"cales_{VECTOR_BITS}", {"rounds": ROUNDS, "runs": results}, figure)


if __name__ == "__main__":
    main(*sys.argv[1:])
