"""Messages past what MPI can count in 32 bits."""

import os

import pytest

from solver.backends.machine import free_memory

IN_PIECES = """
import numpy as np
from mpi4py import MPI
from solver.backends.mpi import communicator as mpi

class Limited(MPI.Intracomm):
    def Issend(self, values, rank):
        assert values.size <= 100
        return super().Issend(values, rank)

    def Allreduce(self, place, values, operation):
        assert values.size <= 100
        return super().Allreduce(place, values, operation)

mpi._LONGEST = 100
ranks = mpi.MpiRanks(Limited(MPI.COMM_WORLD))
values, found = np.arange(777.0).reshape(7, 111), np.zeros((2, 7, 111))
other = 1 - ranks.rank
ranks.transfer([(other, values + ranks.rank), (other, -values)], [(other, found[0]), (other, found[1])])()
np.testing.assert_array_equal(found, [values + other, -values])
np.testing.assert_array_equal(ranks.sum(values.T * (1 + ranks.rank)), 3 * values.T)
"""
FULL_SIZE = """
import numpy as np
from mpi4py import MPI
from solver.backends.mpi.communicator import MpiRanks

ranks = MpiRanks(MPI.COMM_WORLD)
values = np.zeros(2**28 + 1)
values[[0, -1]] = 1 + ranks.rank
assert list(ranks.from_first(lambda: values)[[0, -1]]) == [1, 1]
ranks.transfer([(1, values)], [])() if ranks.is_first else ranks.transfer([], [(0, values)])()
assert list(values[[0, -1]]) == [1, 1]
"""


def test_long_messages_go_in_pieces(mpiexec):
    process = mpiexec(2, "-m", "mpi4py", "-c", IN_PIECES)
    assert process.returncode == 0, process.stderr


@pytest.mark.skipif("MPIEXEC" not in os.environ, reason="the MPICH of the test extra counts in 64 bits")
@pytest.mark.skipif(free_memory() < 10e9, reason="needs 10 GB")
def test_two_gibibytes_arrive(mpiexec):
    process = mpiexec(2, "-m", "mpi4py", "-c", FULL_SIZE)
    assert process.returncode == 0, process.stderr
