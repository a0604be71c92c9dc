import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
import xarray

import solver
from solver.runs.output import write_fields

FILLING = """
import errno, pathlib, resource, signal, sys, numpy, xarray
from solver.runs.output import write_fields
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
fields = xarray.Dataset({name: (["y", "x"], numpy.ones((40, 50))) for name in "uvw"}, {"x": numpy.arange(50.0)})
write_fields(fields, path := pathlib.Path(sys.argv[1]))
whole, (_, hard) = path.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
for limit in [*range(0, len(whole), 3001), len(whole) - 1]:
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, hard))
    try:
        write_fields(2 * fields, path)
    except OSError as error:
        assert (error.errno, error.filename) == (errno.EFBIG, str(path))
    assert path.read_bytes() == whole and list(path.parent.iterdir()) == [path]
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs limits on a process")
def test_wherever_the_disk_fills_the_error_names_the_file_and_the_old_one_stays(tmp_path):
    arguments = [sys.executable, "-B", "-c", FILLING, tmp_path / "final.nc"]
    process = subprocess.run(arguments, cwd=solver.__path__[0] + "/..", capture_output=True, text=True)
    assert (process.returncode, process.stderr) == (0, "")


def test_writing_copies_one_field_at_a_time(tmp_path):
    values = np.random.default_rng(0).normal(size=(8, 40, 50, 62))[..., 1:-1]
    fields = xarray.Dataset({f"field_{n}": (["z", "y", "x"], field) for n, field in enumerate(values)})
    write_fields(fields.isel(z=[0]), tmp_path / "final.nc")  # which imports what it needs
    tracemalloc.start()
    write_fields(fields, tmp_path / "final.nc")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * values[0].nbytes
    xarray.testing.assert_identical(xarray.load_dataset(tmp_path / "final.nc"), fields)
