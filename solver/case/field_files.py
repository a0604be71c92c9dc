"""Reading the netCDF files of a run, from which a case may start."""

from collections.abc import Iterable
from pathlib import Path

import xarray

from solver.case.fingerprints import fields_file
from surrogate_net.errors import InputError
from surrogate_net.files import reading

_REQUIRED = ("u", "v", "w", "p", "nu_t", "time")


def read_netcdf(path: Path, required: Iterable[str] = (), load: bool = True) -> xarray.Dataset:
    with reading(path):
        path.stat()
        try:
            data = (xarray.load_dataset if load else xarray.open_dataset)(path, engine="h5netcdf")
        except OSError:
            raise InputError("not a whole netCDF-4 file") from None
        if missing := [name for name in required if name not in data.variables]:
            raise InputError(f"not the fields of a run: it has no {missing[0]!r}")
    return data


def read_fields(source: Path, load: bool = True) -> xarray.Dataset:
    """From a run's folder, or from one netCDF file."""
    return read_netcdf(fields_file(source), _REQUIRED, load)


def fields_on_disk(source: Path) -> xarray.Dataset:
    """The same, but each value is read only when it is indexed. The caller closes it."""
    return read_fields(source, load=False)
