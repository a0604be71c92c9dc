"""Writing netCDF files so that a full disk is an OSError.

Once a write has failed, HDF5 cannot close its file, and the process ends in a segmentation fault. So HDF5 writes
through a Python file that tells it of no failure, and the error is raised after it has closed.
"""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5netcdf

from surrogate_net.files import replacing


class _DeferringFile(io.FileIO):
    """Keeps the first failure, which may be an interrupt, and writes nothing after it."""

    failure: BaseException | None = None

    def write(self, data: Any) -> int:
        whole = left = memoryview(data).cast("B")
        try:
            while left and not self.failure:
                left = left[super().write(left) :]
        except BaseException as error:
            self.failure = error.with_traceback(None)  # whose frames would keep a view of HDF5's memory
        return len(whole)

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.failure = self.failure or error
            return self.tell()


@contextmanager
def new_netcdf(path: Path) -> Iterator[h5netcdf.File]:
    """A file that appears at `path` once it is whole."""
    with replacing(path) as scratch, _DeferringFile(scratch, "w+") as raw:
        try:
            with h5netcdf.File(raw, "w") as file:
                yield file
        finally:
            if raw.failure:
                raise raw.failure
