"""A command that mpiexec or srun started several times: joining the others, and ending all of them with one message."""

import os
import sys
import time
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn

from solver.backends.mpi.environment import Launch, launched
from surrogate_net.errors import InputError, missing_extra

_PATIENCE = 2.0  # seconds for which a rank that has failed waits for the others to fail too

_joined: list[Any] = []  # the communicator for the work, and one for failures


def world() -> Any:
    """The communicator, or None for a process by itself."""
    return _joined[0] if _joined else None


def _join(launch: Launch) -> None:
    least = max(launch.size, launch.rank + 1)
    try:
        import mpi4py

        mpi4py.rc.thread_level = "funneled"
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        raise missing_extra("a run on ranks needs an MPI library", "mpi", error) from None
    if MPI.COMM_WORLD.size > 1:
        _joined.extend([MPI.COMM_WORLD, MPI.COMM_WORLD.Dup()])
    elif least > 1:
        raise InputError(
            f"{'' if launch.is_exact else 'at least '}{least} ranks were started, but {MPI.get_vendor()[0]} sees 1; "
            "start them with the launcher of the MPI library that mpi4py uses"
        )


def _say(message: str) -> None:
    print(message, end="", file=sys.__stderr__ if launched().rank else sys.stderr, flush=True)


def end(message: str, status: int) -> NoReturn:
    """Of the ranks that fail, the lowest speaks. If some do not, it ends them."""
    if not _joined:
        launch = launched()
        if 0 < launch.rank < launch.size:  # the first rank knows of this one, and speaks for it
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
def together(arguments: Sequence[str], expected: tuple[type[Exception], ...]) -> Iterator[None]:
    """Only the first rank prints. The `expected` errors are left to the caller, who must call `end`."""
    launch = launched()
    if launch.rank:
        sys.stdout = sys.stderr = open(os.devnull, "w", encoding="utf-8")  # noqa: SIM115, PTH123
    if arguments and "--help" not in arguments and not launch.is_alone:
        if arguments[0] == "run" or not launch.is_exact:
            _join(launch)
        if arguments[0] != "run" and (_joined or launch.is_exact):
            size = world().size if _joined else launch.size
            raise InputError(f"only `eddyfold run` works on several ranks, and {size} were started")
    if not _joined:
        yield
        return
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
