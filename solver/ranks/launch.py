"""A command that mpiexec or srun started several times: joining the others, and ending all of them with one message."""

from __future__ import annotations

import os
import sys
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

from surrogate_net.errors import InputError, missing_extra

# Where MPICH, Open MPI and Slurm put the number of ranks, and this one's own.
_VARIABLES = {
    "PMI_SIZE": "PMI_RANK",
    "OMPI_COMM_WORLD_SIZE": "OMPI_COMM_WORLD_RANK",
    "SLURM_STEP_NUM_TASKS": "SLURM_PROCID",
}
_PATIENCE = 2.0  # seconds for which a rank that has failed waits for the others to fail too

_joined: list[Any] = []  # the communicator for the work, and one for failures


def launched() -> tuple[int, int]:
    """This process's rank, and the number of them."""
    found = (
        (int(os.environ.get(rank, 0)), int(os.environ[size])) for size, rank in _VARIABLES.items() if size in os.environ
    )
    return next(found, (0, 1))


def world() -> Any:
    """The communicator, or None for a process by itself."""
    return _joined[0] if _joined else None


def _join(size: int) -> None:
    try:
        import mpi4py

        mpi4py.rc.thread_level = "funneled"
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        raise missing_extra(f"a run on {size} ranks needs an MPI library", "mpi", error) from None
    if MPI.COMM_WORLD.size != size:
        raise InputError(
            f"{size} ranks were started, but {MPI.get_vendor()[0]} sees {MPI.COMM_WORLD.size}; "
            "start them with the launcher of the MPI library that mpi4py uses"
        )
    _joined.extend([MPI.COMM_WORLD, MPI.COMM_WORLD.Dup()])


def _say(message: str) -> None:
    print(message, end="", file=sys.__stderr__ if launched()[0] else sys.stderr, flush=True)


def end(message: str, status: int) -> NoReturn:
    """Of the ranks that fail, the lowest speaks. If some do not, it ends them."""
    if not _joined:
        if launched()[0]:
            time.sleep(_PATIENCE)  # a launcher may end the first rank as soon as another has gone
        else:
            _say(message)
        sys.exit(status)
    comm = _joined[1]
    notes = [comm.Isend(b"", rank) for rank in range(comm.rank + 1, comm.size)]
    everyone, deadline = comm.Ibarrier(), time.monotonic() + _PATIENCE
    while not everyone.Test():
        if time.monotonic() > deadline and not comm.Iprobe():
            _say(message)
            time.sleep(0.2)  # while the launcher passes it on
            os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # MPI would add a message of its own
            comm.Abort(status)
        time.sleep(0.01)
    for rank in range(comm.rank):
        comm.Recv(bytearray(), rank)
    for note in notes:
        note.Wait()
    if not comm.rank:
        _say(message)
    sys.exit(status)


@contextmanager
def together(command: str | None, expected: tuple[type[Exception], ...]) -> Iterator[None]:
    """Only the first rank prints. The `expected` errors are left to the caller, who must call `end`."""
    rank, size = launched()
    if size == 1:
        yield
        return
    if rank:
        sys.stdout = sys.stderr = open(os.devnull, "w", encoding="utf-8")  # noqa: SIM115, PTH123
    if command != "run":
        raise InputError(f"only `eddyfold run` works on several ranks, and {size} were started")
    _join(size)
    try:
        yield
    except SystemExit as ending:
        if ending.code:
            end("", int(ending.code))
        raise
    except expected:
        raise
    except Exception:
        end(traceback.format_exc(), 1)
