import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import solver

ROOT = Path(solver.__file__).parents[1]


@pytest.fixture(scope="session")
def mpiexec():
    """Run Python with some arguments on so many ranks, and give the finished process."""
    launcher = shutil.which("mpiexec", path=os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]))
    if not launcher:
        pytest.skip("needs mpiexec")
    # Ranks that wait must give way, since there may be more of them than cores.
    environment = os.environ | {"MPIR_CVAR_ENABLE_HEAVY_YIELD": "1", "PYTHONPATH": str(ROOT)}

    def run(ranks, *arguments, **variables):
        command = [launcher, "-n", str(ranks), sys.executable, *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, env=environment | variables, timeout=900)

    return run
