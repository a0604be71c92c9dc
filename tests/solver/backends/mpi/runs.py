"""Several runs in one start of the ranks."""

import argparse
import json
import runpy
from pathlib import Path

from mpi4py import MPI

import solver
from solver.physics import equations
from solver.runs import surrogates

parser = argparse.ArgumentParser()
parser.add_argument("jobs", type=json.loads, help="a list of what `solver.run` takes")
parser.add_argument("--surrogates", type=Path, help="a cache of their own for fitted surrogates")
parser.add_argument("--wide", action="store_true", help="add a term that reads two cells away")
options = parser.parse_args()
if options.surrogates:
    surrogates.cache_folder = lambda: options.surrogates
if options.wide:
    terms = runpy.run_path(str(Path(__file__).parents[3] / "wide_stencil.py"))
    equations.advective_flux = terms["advection_with_hyperviscosity"]
for job in options.jobs:
    solver.run(**job | {"split": job.get("split") and tuple(job["split"])}, comm=MPI.COMM_WORLD)
