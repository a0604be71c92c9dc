"""What a launcher's environment variables say of this process, before any MPI library is loaded."""

import os
from collections.abc import Mapping
from typing import NamedTuple

import psutil


class Launch(NamedTuple):
    rank: int
    size: int  # at least
    is_exact: bool  # whether `size` is the number of ranks

    @property
    def is_alone(self) -> bool:
        return self.is_exact and self.size == 1


# The variables for the rank and the size, and whether that size counts all the ranks. mpiexec's come before Slurm's,
# since it may start its own daemons with srun.
_LAUNCHERS = (
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", True),  # Open MPI
    ("PMI_ID", "MPI_LOCALNRANKS", False),  # MPICH with -pmi-port
    ("PMI_RANK", "PMI_SIZE", True),  # MPICH and its relatives, and Slurm with PMI-2
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS", True),
    ("PMIX_RANK", "", False),  # any other launcher with PMIx, which has no variable for the size
)


def _of_mpi(variables: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in variables.items() if name.startswith(("PMI", "OMPI_COMM_", "MPI_"))}


def _own_variables() -> Mapping[str, str]:
    """Without those that are only inherited.

    Slurm gives the first rank's variables to the shell of `srun --pty`, and sbatch copies them from there to a batch
    script. What such a shell or script starts is no rank, unless a launcher in between has set variables of its own.
    """
    if os.environ.get("SLURM_PROCID", "0") != "0":
        return os.environ
    try:
        task = psutil.Process(int(os.environ["SLURM_TASK_PID"]))
        is_shell = task.pid != os.getpid() and task.terminal()
        if not is_shell and not _is_batch_script(task):
            return os.environ
        if _of_mpi(task.environ()) == _of_mpi(os.environ):
            return {}
    except KeyError, psutil.Error:  # no task of Slurm's is in sight
        pass
    return _of_mpi(os.environ)


def _is_batch_script(task: psutil.Process) -> bool:
    """Its parent's title is like `slurmstepd: [1234.batch]`."""
    daemon = task.parent()
    return daemon is not None and ".batch]" in " ".join(daemon.as_dict(["cmdline"], ad_value=[])["cmdline"])


def launched() -> Launch:
    variables = _own_variables()
    for rank, size, is_exact in _LAUNCHERS:
        if rank in variables and (size in variables or not is_exact):
            return Launch(int(variables[rank]), int(variables.get(size, 1)), is_exact)
    return Launch(0, 1, True)
