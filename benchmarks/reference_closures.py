"""Two networks that others trained, run from the closure files in benchmarks/closures.

    python -m benchmarks.reference_closures FOLDER

FOLDER holds channel_coefficient and subgrid_stress. A check that fails ends it with an error.
"""

import re
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np

import solver
from benchmarks.closure_networks import gradients, square
from benchmarks.common import save
from benchmarks.reference_networks import stress_inputs, stress_network
from solver.physics.equations import STRESS
from solver.runs.march import March

# The box and the viscosity that the network was trained on.
CHANNEL = {"grid.cells": [40, 50, 30], "grid.size": [4, 2, 2], "grid.stretch.y": "tanh(1.7*(2*s - 1))"}
CHANNEL |= {"fluid.viscosity": 2e-5 / 0.1335, "time.end": 100, "statistics.start": 40}


def channel_coefficient(source, file):
    shutil.copy(source / "ML_LES.npz", file.parent)
    summary = solver.run("channel_395", closure=file, settings=CHANNEL, progress=True).summary
    found = {key: summary[key] for key in ("steps", "re_tau", "extrapolation", "audit_error", "fallback_fraction")}
    file.write_text(re.sub(r"(?s)\[scales\].*?\n\n", "", file.read_text()))
    try:
        solver.run("channel_395", closure=file, settings=CHANNEL)
    except solver.RunError as error:
        return found | {"without_scales": str(error)}
    sys.exit("the run went on without its scales")


def subgrid_stress(source, file):
    low, high = np.loadtxt(source / "OutScaling.dat", skiprows=1).reshape(6, 2).T
    network = stress_network(source).with_output_scaling(high - low, low)
    network.save(file.with_suffix(".json"))
    case = solver.load_case(
        "decaying_turbulence", {"grid.cells": [32] * 3, "time.steps": 30}, closure=file, mode="exact"
    )
    simulation = solver.Simulation(case.with_settings({"closure.precision": "float64"}))
    list(March(simulation))
    g, delta, fields = gradients(simulation), simulation.grid.spacing(0), simulation.fields()
    inputs, axes = stress_inputs(g, case.fluid.viscosity / delta**2)
    in_frame = (delta**2 * square(g)[:, None] * network.predict(inputs))[:, [[0, 3, 4], [3, 1, 5], [4, 5, 2]]]
    expected = axes @ in_frame @ axes.mT
    gap = max(np.abs(fields[name].ravel() - expected[:, i, j]).max() for (i, j), name in STRESS.items())
    assert gap < 1e-10 * np.abs(expected).max(), gap
    summary = solver.run(case, "surrogate", progress=True).summary
    found = {key: summary[key] for key in ("steps", "time", "audit_error", "exact_from_step", "fallback_fraction")}
    return found | {"largest_gap_to_numpy": float(gap / np.abs(expected).max())}


def main(folder):
    with tempfile.TemporaryDirectory() as scratch:
        shutil.copytree(Path(__file__).with_name("closures"), scratch, dirs_exist_ok=True)
        results = {}
        for check in (subgrid_stress, channel_coefficient):
            results[check.__name__] = check(Path(folder, check.__name__), Path(scratch, f"{check.__name__}.toml"))
            print(results[check.__name__], flush=True)
    save("reference_closures", results)


if __name__ == "__main__":
    main(*sys.argv[1:])
