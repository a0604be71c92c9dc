"""Several runs in one start of the ranks. The argument is a JSON list of what `solver.run` takes."""

import json
import sys

from mpi4py import MPI

import solver

for job in json.loads(sys.argv[1]):
    solver.run(**job | {"split": job.get("split") and tuple(job["split"])}, comm=MPI.COMM_WORLD)
