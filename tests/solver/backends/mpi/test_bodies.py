from pathlib import Path

import pytest

pytestmark = pytest.mark.slow


def test_ranks_agree_on_the_shares_of_overlapping_bodies_and_on_a_blocked_flow(mpiexec):
    process = mpiexec(4, "-m", "mpi4py", Path(__file__).with_name("bodies.py"))
    assert process.returncode == 0, process.stderr
