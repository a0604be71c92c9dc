import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from threading import Barrier

import solver
from solver import InputError
from solver.runs.folders import chosen_folder, claimed

SMALL = ["taylor_green", "--set=grid.cells=[12,10,14]", "--set=time.steps=2", "--set=output.report=false"]
HOLD = """
import sys
from solver.runs.folders import claimed
with claimed(sys.argv[1]):
    print(flush=True)
    input()
"""


def at_once(enter, count=8):
    """What each of so many threads gets from a context that all enter together, and that none leaves early."""
    barrier = Barrier(count, timeout=60)

    def work(_):
        with ExitStack() as stack:
            barrier.wait()
            try:
                found = stack.enter_context(enter())
            except InputError:
                found = "refused"
            barrier.wait()
        return found

    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(work, range(count)))


def test_runs_that_start_together_get_folders_of_their_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("runs/a_2").mkdir(parents=True)
    assert set(at_once(lambda: chosen_folder(None, "a"))) == {Path(f"runs/a_{n}") for n in range(3, 11)}
    with chosen_folder(None, "a", latest=True) as latest:
        assert latest == Path("runs/a_2")  # the others stayed empty, and must not hide it from --resume


def test_one_of_those_that_claim_a_folder_together_gets_it(tmp_path):
    for _ in range(10):
        assert at_once(lambda: claimed(tmp_path)).count(None) == 1
    assert not list(tmp_path.iterdir())


def test_no_command_enters_a_claimed_folder_until_its_owner_is_killed(command, tmp_path):
    assert command("run", *SMALL, "--out=a")[0] == 0
    (tmp_path / "link").symlink_to("a")
    before = (tmp_path / "a" / "final.nc").read_bytes()
    arguments, pipe = [sys.executable, "-c", HOLD, tmp_path / "a"], subprocess.PIPE
    with subprocess.Popen(arguments, cwd=solver.__path__[0] + "/..", stdin=pipe, stdout=pipe) as owner:
        owner.stdout.readline()
        for words in (
            ["run", *SMALL, "--overwrite"],
            ["run", *SMALL, "--set=time.steps=4", "--resume"],
            ["compare", *SMALL],
            ["validate", "cavity"],
            ["score"],
            ["train", "network"],
        ):
            status, printed = command(*words, "--out=link")
            assert (status, "another run is writing here" in printed) == (2, True), words
        owner.kill()
    assert (tmp_path / "a" / "final.nc").read_bytes() == before
    assert command("run", *SMALL, "--set=time.steps=4", "--resume", "--out=a")[0] == 0


def test_a_refused_run_leaves_no_folder(command, tmp_path):
    for out in ([], ["--out=a/b"]):
        assert command("run", *SMALL, "--set=initial.u=log(x-1)", *out)[0] == 2
    assert not list(tmp_path.iterdir())
