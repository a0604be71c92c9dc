"""Exported closures in pimpleFoam: do they give our results on its gradients, and what does a step cost beside WALE?

    python -m benchmarks.openfoam

It needs the environment of OpenFOAM 2412, with wmake. The exit status is 1 if a check fails.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import solver
from benchmarks.common import gain, save
from solver.physics.closures.definition import load_closure
from solver.physics.closures.point import GRADIENT
from solver.studies.exporting.pointwise import Pointwise
from surrogate_net.timing import interleaved

CELLS, STEPS, ROUNDS, VISCOSITY, GROWTH = (32, 40, 32), 40, 7, 2 / 5585, 8
SIDES = {"left": "0 4 7 3", "right": "1 2 6 5", "back": "0 3 2 1", "front": "4 5 6 7"}
CORNERS = [(x, y, z) for z in (0, np.pi) for x, y in ((0, 0), (2 * np.pi, 0), (2 * np.pi, 2), (0, 2))]
# model: (closure, whether its network runs exact). The shipped network cannot tell the gradient from its transpose.
CHECKED = {"network": ("network", False), "network, exact": ("network", True), "mixed": ("mixed", False)}


def write(path, kind, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"FoamFile {{ version 2.0; format ascii; class {kind}; object {path.name}; }}\n{text}\n")


def read(path):
    count, rest = re.search(r"(?s)internalField\s+nonuniform\s+\S+\s+(\d+)(.*?);", path.read_text()).groups()
    return np.array(re.sub(r"[()]", " ", rest).split(), float).reshape(int(count), -1)


def foam(folder, *command):
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"{command[0]} failed:\n{done.stdout[-3000:]}{done.stderr[-3000:]}")
    return done.stdout


def channel(case):
    """A channel at Re_τ 180, which starts from a turbulent flow of ours."""
    settings = {"grid.cells": list(CELLS), "time.end": 30}
    start = solver.run("channel_180", closure="smagorinsky", settings=settings).fields
    velocity = "\n".join(
        "({} {} {})".format(*u) for u in zip(*(start[f"{u}_centre"].data.flat for u in "uvw"), strict=True)
    )
    cyclic = (
        f"{side} {{ type cyclic; neighbourPatch {list(SIDES)[n ^ 1]}; faces (({face})); }}"
        for n, (side, face) in enumerate(SIDES.items())
    )
    dictionaries = {
        "system/blockMeshDict": f"""
            vertices ({" ".join("({} {} {})".format(*corner) for corner in CORNERS)});
            blocks (hex (0 1 2 3 4 5 6 7) ({" ".join(map(str, CELLS))})
                simpleGrading (1 ((1 1 {GROWTH}) (1 1 {1 / GROWTH})) 1));
            boundary (walls {{ type wall; faces ((0 1 5 4) (3 7 6 2)); }} {" ".join(cyclic)});""",
        "system/controlDict": f"""
            libs ("libnetwork.so" "libmixed.so");
            startFrom startTime; startTime 0; stopAt endTime; deltaT 0.05; endTime {0.05 * STEPS};
            writeControl timeStep; writeInterval {STEPS}; writePrecision 17; runTimeModifiable false;""",
        "system/fvSchemes": """
            ddtSchemes { default backward; } gradSchemes { default Gauss linear; } divSchemes { default Gauss linear; }
            laplacianSchemes { default Gauss linear uncorrected; } interpolationSchemes { default linear; }
            snGradSchemes { default uncorrected; } wallDist { method meshWave; }""",
        "system/fvSolution": """
            solvers {
                p { solver GAMG; smoother DICGaussSeidel; tolerance 1e-5; relTol 0.1; }
                pFinal { $p; relTol 0; }
                "U.*" { solver smoothSolver; smoother symGaussSeidel; tolerance 1e-5; relTol 0; }
            }
            PIMPLE { nOuterCorrectors 1; nCorrectors 2; pRefCell 0; pRefValue 0; }""",
        "constant/transportProperties": f"transportModel Newtonian; nu {VISCOSITY};",
        "constant/fvOptions": "drive { type meanVelocityForce; selectionMode all; fields (U); Ubar (1 0 0); }",
    }
    for name, text in dictionaries.items():
        write(case / name, "dictionary", text)
    fields = {
        "U": ("Vector", "1 -1", f"nonuniform List<vector> {np.prod(CELLS)} ({velocity})", "noSlip"),
        "p": ("Scalar", "2 -2", "uniform 0", "zeroGradient"),
        "nut": ("Scalar", "2 -1", "uniform 0", "fixedValue; value uniform 0"),
    }
    for name, (kind, units, values, wall) in fields.items():
        faces = f'walls {{ type {wall}; }} "({"|".join(SIDES)})" {{ type cyclic; }}'
        text = f"dimensions [0 {units} 0 0 0 0]; internalField {values}; boundaryField {{ {faces} }}"
        write(case / "0" / name, f"vol{kind}Field", text)
    foam(case, "blockMesh")


def step_time(case, model, exact=False):
    """Nanoseconds per cell and step, by pimpleFoam's own clock, without the first steps and the one that writes."""
    keys = f"LESModel {model}; turbulence on; delta cubeRootVol; {model}Coeffs {{ exact {str(exact).lower()}; }}"
    write(case / "constant/turbulenceProperties", "dictionary", f"simulationType LES; LES {{ {keys} }}")
    shutil.rmtree(case / f"{0.05 * STEPS:g}", ignore_errors=True)
    clock = np.array(re.findall(r"ExecutionTime = (\S+)", foam(case, "pimpleFoam")), float)[3:-1]
    return 1e9 * (clock[-1] - clock[0]) / ((len(clock) - 1) * np.prod(CELLS))


def largest_gap(case, name, exact):
    """Between OpenFOAM's fields and the closure in NumPy on the same gradients, over each field's largest value."""
    step_time(case, name, exact)
    foam(case, "postProcess", "-latestTime", "-funcs", "(grad(U) writeCellVolumes writeCellCentres)")
    last, closure = case / f"{0.05 * STEPS:g}", load_closure(name)
    gradient, volume, y = read(last / "grad(U)").reshape(-1, 3, 3).mT, read(last / "V")[:, 0], read(last / "C")[:, 1]
    assert gradient[y < 0.02, 0, 1].mean() > 1, "this must be du/dy"
    dx, dz = 2 * np.pi / CELLS[0], np.pi / CELLS[2]
    columns = {letters: gradient[:, i, j] for (i, j), letters in GRADIENT.items()}
    columns |= {"dx": dx, "dy": volume / (dx * dz), "dz": dz, "nu": VISCOSITY, "wall_distance": 1 - np.abs(1 - y)}
    columns |= zip("uvw", read(last / "U").T, strict=True)
    form = Pointwise.of(closure)
    rows = np.column_stack(np.broadcast_arrays(*(columns[column] for column in form.columns)))
    ours = form.predict(closure.network if exact else closure.surrogate, rows)
    theirs = np.hstack([read(last / field) for field in ("nut", "tau")[: len(form.results)]])
    return float(np.max(np.abs(theirs - ours).max(axis=0) / np.abs(ours).max(axis=0)))


def main():
    with tempfile.TemporaryDirectory() as folder:
        case, libraries = Path(folder, "channel"), str(Path(folder, "lib"))
        os.environ["FOAM_USER_LIBBIN"] = libraries
        os.environ["LD_LIBRARY_PATH"] = os.pathsep.join(filter(None, [libraries, os.environ.get("LD_LIBRARY_PATH")]))
        for name in ("network", "mixed"):
            solver.export(name, Path(folder, name), "openfoam", name)
            foam(Path(folder, name), "wmake")
        channel(case)
        gaps = {label: largest_gap(case, *keys) for label, keys in CHECKED.items()}
        print("Largest gaps:", gaps, flush=True)
        contenders = {"WALE": ("WALE",), **CHECKED}
        times = interleaved({label: partial(step_time, case, *keys) for label, keys in contenders.items()}, ROUNDS)
    results = {
        "openfoam": os.environ.get("WM_PROJECT_VERSION"),
        "cells": CELLS,
        "rounds": ROUNDS,
        "largest_gap": gaps,
        "ns_per_cell_step": {label: round(float(np.median(found))) for label, found in times.items()},
        "cost_over_wale": {label: gain(times, label, "WALE") for label in CHECKED},
    }
    print(results)
    save("openfoam", results)
    sys.exit(max(gaps.values()) > 1e-9 or results["cost_over_wale"]["network"]["median"] > 1.1)


if __name__ == "__main__":
    main()
