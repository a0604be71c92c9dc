import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import solver

ROOT = Path(solver.__file__).parents[1]
# Ranks that wait must give way, since there may be more of them than cores. Tests may run as root in a container.
SETTINGS = {"MPIR_CVAR_ENABLE_HEAVY_YIELD": "1", "OMPI_MCA_mpi_yield_when_idle": "1", "PYTHONPATH": str(ROOT)}
SETTINGS |= {"OMPI_MCA_rmaps_base_oversubscribe": "1", "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe"}
SETTINGS |= {"OMPI_MCA_hwloc_base_binding_policy": "none", "OMPI_MCA_orte_execute_quiet": "1"}
SETTINGS |= {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}


@pytest.fixture(scope="session")
def mpiexec():
    """Run Python with some arguments on so many ranks, and give the finished process.

    For another library than the one beside Python, set MPIEXEC to its launcher, and MPI4PY_LIBMPI.
    """
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    launcher = os.environ.get("MPIEXEC") or shutil.which("mpiexec", path=path)
    if not launcher:
        pytest.skip("needs mpiexec")

    def run(ranks, *arguments, options=(), **variables):
        command = [launcher, *options, "-n", str(ranks), sys.executable, *map(str, arguments)]
        environment = os.environ | SETTINGS | variables
        return subprocess.run(command, capture_output=True, text=True, env=environment, timeout=900)

    run.is_hydra = "HYDRA" in subprocess.run([launcher, "--version"], capture_output=True, text=True).stdout
    return run
