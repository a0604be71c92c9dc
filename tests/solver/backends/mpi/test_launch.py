"""The command under mpiexec."""

import json
import os
import subprocess
import sys

import numpy as np
import psutil
import pytest

from solver.backends.mpi.environment import launched

pytestmark = pytest.mark.slow

SMALL = ["run", "taylor_green", "--closure=none", "--set=grid.cells=[8,6,10]", "--set=output.report=false"]
SLURM = {"SLURM_STEP_NUM_TASKS": "4", "SLURM_PROCID": "0"}
PMI = {"PMI_SIZE": "4", "PMI_RANK": "0", "PMI_FD": "11"}
# The command, with a fault on the last rank alone.
FAULTY = """
import sys
from solver.cli import main
from solver.runs.simulation import Simulation
from solver.backends.mpi.environment import launched
if launched().rank == 2:
    Simulation.advance = lambda *_: eval(sys.argv[1])
main(sys.argv[2:])
"""


def test_ranks_on_an_empty_cache_make_one_run_and_one_line(mpiexec, tmp_path):
    arguments = [*SMALL, "--set=time.steps=3", "--out", tmp_path / "run"]
    process = mpiexec(3, "-m", "solver", *arguments, EDDYFOLD_CACHE=str(tmp_path / "cache"))
    assert (process.returncode, process.stdout.count("\n")) == (0, 1), process.stderr
    summary = json.loads((tmp_path / "run" / "summary.json").read_text())
    assert (summary["ranks"], summary["blocks"], summary["steps"]) == (3, [1, 1, 3], 3)


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["--set=time.ned=1"], 2, "unknown key 'ned'"),
        (["--split=3x2"], 2, "the split 3x2 does not match the number of ranks, 2"),
        (["--set=grid.cells=[8,3,3]"], 2, "cannot be cut for 2 ranks"),
        (["--set=time.dt=20", "--set=time.end=1e4"], 1, "blew up"),
        (["--set=initial.u=sqrt(z - 1)"], 2, "initial.u is not finite"),  # on the first rank alone
    ],
)
def test_a_failure_has_one_message(mpiexec, tmp_path, arguments, status, message):
    process = mpiexec(2, "-m", "solver", *SMALL, *arguments, "--out", tmp_path)
    assert (process.returncode, process.stderr.count("error"), process.stdout) == (status, 1, ""), process.stderr
    assert message in process.stderr


@pytest.mark.parametrize(("fault", "message"), [("open('no such file')", "error: [Errno 2]"), ("1/0", "ZeroDivision")])
def test_a_fault_on_one_rank_ends_them_all(mpiexec, tmp_path, fault, message):
    process = mpiexec(3, "-c", FAULTY, fault, *SMALL, "--out", tmp_path)
    assert (process.returncode, process.stderr.count(message)) == (1, 1), process.stderr


def test_a_signal_to_one_rank_stops_them_all_at_a_checkpoint(mpiexec, tmp_path):
    script = """if True:
        import signal, sys, solver.cli
        from solver.backends.mpi.environment import launched
        from solver.runs.statistics.averages import Averages
        if launched().rank == 1:
            Averages.sample = lambda self, dt: self._simulation.steps == 3 and signal.raise_signal(signal.SIGTERM)
        solver.cli.main(sys.argv[1:])
    """
    process = mpiexec(2, "-c", script, *SMALL, "--out", tmp_path)
    assert (process.returncode, process.stderr.count("stopped at step 3")) == (130, 1), process.stderr
    assert np.load(tmp_path / "checkpoint.npz")["flow.steps"] == 3


@pytest.mark.parametrize(
    ("arguments", "hidden", "message"),
    [
        (SMALL, "mpi4py", "pip install '.[mpi]'"),
        (SMALL, "", "2 ranks were started, but"),
        (["compare", "taylor_green"], "", "only `eddyfold run` works on several ranks"),
    ],
)
def test_ranks_that_cannot_join_never_run_alone(command, monkeypatch, tmp_path, arguments, hidden, message):
    for name, value in (SLURM | {"SLURM_STEP_NUM_TASKS": "2", "SLURM_TASK_PID": str(os.getpid())}).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setitem(sys.modules, hidden, None)
    status, printed = command(*arguments)
    assert status == 2
    assert message in printed
    assert not list(tmp_path.iterdir())


def test_ranks_that_are_told_only_a_port_make_one_run(mpiexec, tmp_path):
    if not mpiexec.is_hydra:
        pytest.skip("needs MPICH's launcher")
    process = mpiexec(2, "-m", "solver", *SMALL, "--set=time.steps=1", "--out", tmp_path, options=["-pmi-port"])
    assert (process.returncode, process.stdout.count("\n")) == (0, 1), process.stderr
    assert json.loads((tmp_path / "summary.json").read_text())["ranks"] == 2


@pytest.mark.parametrize("arguments", [["--help"], ["cases"], [*SMALL, "--set=time.steps=1"]])
def test_commands_work_with_variables_left_from_slurm(command, monkeypatch, arguments):
    for name, value in SLURM.items():
        monkeypatch.setenv(name, value)
    status, printed = command(*arguments)
    assert status == 0, printed


@pytest.mark.parametrize(
    ("terminal", "step", "added", "expected"),
    [
        pytest.param("/dev/pts/1", "0", {}, (0, 1, True), id="typed in srun --pty"),
        pytest.param(None, "batch", {}, (0, 1, True), id="in a batch script submitted from there"),
        pytest.param(None, "1", {}, (0, 4, True), id="in a script that srun started"),
        pytest.param("/dev/pts/1", "0", {"MPI_LOCALNRANKS": "4"}, (0, 4, True), id="MPICH in srun --pty"),
        pytest.param(
            None, "batch", {"OMPI_COMM_WORLD_RANK": "1", "OMPI_COMM_WORLD_SIZE": "2"}, (1, 2, True), id="Open MPI"
        ),
        pytest.param(
            None, "1", {"PMI_ID": "5", "MPI_LOCALNRANKS": "2"}, (5, 2, False), id="-pmi-port on several nodes"
        ),
    ],
)
def test_only_a_launchers_own_processes_are_ranks(monkeypatch, terminal, step, added, expected):
    """Slurm's task is another process, with the variables that Slurm 22.05 gives it."""
    waiting = [sys.executable, "-c", "print(flush=True); input()", f"slurmstepd: [7.{step}]"]
    environment = os.environ | SLURM | PMI
    with subprocess.Popen(waiting, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as task:
        task.stdout.readline()
        monkeypatch.setattr(psutil.Process, "parent", lambda process: process)  # so it bears the daemon's title too
        monkeypatch.setattr(psutil.Process, "terminal", lambda process: terminal)
        for name, value in (SLURM | PMI | {"SLURM_TASK_PID": str(task.pid)} | added).items():
            monkeypatch.setenv(name, value)
        found = launched()
        task.communicate(b"\n")
    assert found == expected
