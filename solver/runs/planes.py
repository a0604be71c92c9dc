"""The planes of velocity that a run records for another's inflow: plane_0.nc and so on.

They are classic netCDF, in which each time's record follows the last and one number in the header counts them. So the
file can grow a plane at a time, be cut back to a checkpoint, and be read whenever the run is stopped.
"""

import io
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from solver.case.inflow import PlaneKeys
from solver.grid.grid import AXES, AXIS_NAMES, VELOCITY, Grid
from solver.physics.inflow.recorded import open_planes
from solver.runs.folders import checked_by_first
from solver.runs.march import Row
from solver.runs.simulation import Simulation
from surrogate_net.arrays import Array
from surrogate_net.errors import InputError
from surrogate_net.files import naming, naming_when_full, replacing

FORMAT_VERSION = 1
_COUNT = slice(4, 8)  # the header's bytes that hold the number of records


def _coordinates(grid: Grid, axis: int, is_across: bool) -> Array:
    """Of a component that is `across` this axis, or along it. A bounded axis has values on its two faces too."""
    if axis not in grid.bounded:
        return grid.faces(axis) if is_across else grid.centres(axis)
    return grid.edges(axis) if is_across else np.insert(grid.edges(axis)[[0, -1]], 1, grid.centres(axis))


class Plane:
    """The faces of cells that are nearest to the place asked for. Tangential components are interpolated to them."""

    def __init__(self, simulation: Simulation, keys: PlaneKeys, path: Path) -> None:
        self._simulation, self._keys, self._path, grid = simulation, keys, path, simulation.grid
        self._axis, wanted = keys.place
        self._index = int(np.abs(grid.whole.edges(self._axis) - wanted).argmin())
        self._position = float(grid.whole.edges(self._axis)[self._index])
        self._along = [axis for axis in reversed(AXES) if axis != self._axis]
        widths = grid.whole.widths(self._axis, halo=True)[self._index :][:2]
        self._shares = widths[::-1] / widths.sum()  # of the cells below and above
        self._dimensions = [[AXIS_NAMES[a] + "_face" * (a == i) for a in self._along] for i in AXES]
        self._lines = {
            name: (axis, _coordinates(grid.whole, axis, axis == i))
            for i in AXES
            for axis, name in zip(self._along, self._dimensions[i], strict=True)
        }
        shapes = ([len(self._lines[name][1]) for name in names] for names in self._dimensions)
        value = np.dtype(grid.precision).newbyteorder(">")
        self._record = np.zeros(1, [("time", ">f8"), *((u, value, n) for u, n in zip(VELOCITY, shapes, strict=True))])
        self._header, self._records = self._first_bytes()[: -self._record.nbytes], 0

    def _layers(self) -> Array:
        """Each component over the whole plane and one cell around it, on every rank."""
        grid, axis = self._simulation.grid, self._axis
        whole, window = grid.whole.cells, grid.window
        layers = np.zeros((3, *(whole[a] + 2 for a in self._along)))
        if window[axis].start <= min(self._index, whole[axis] - 1) < window[axis].stop:
            own = [
                np.arange(w.start - (w.start == 0), w.stop + (w.stop == n)) for w, n in zip(window, whole, strict=True)
            ]
            own[axis] = np.array([self._index])
            above = grid.indices(np.ix_(*(line - w.start for line, w in zip(own, window, strict=True)))).squeeze(axis).T
            for i, u in enumerate(self._simulation.velocity):
                values = u[above]
                if i != axis:
                    values = self._shares[0] * u[above - grid.strides[axis]] + self._shares[1] * values
                layers[i][np.ix_(*(own[a] + 1 for a in self._along))] = values
        return grid.ranks.sum(layers)

    def _trimmed(self, values: Array, component: int) -> Array:
        for n, axis in enumerate(self._along):
            lines = values.swapaxes(0, n)
            if axis not in self._simulation.grid.bounded:
                lines = lines[1:-1]
            elif axis == component:
                lines = lines[1:]
            else:
                lines[[0, -1]] = (lines[[0, -1]] + lines[[1, -2]]) / 2
            values = lines.swapaxes(0, n)
        return values

    def _first_bytes(self) -> bytes:
        """A file with one record, from which SciPy finds the size of each."""
        from scipy.io import netcdf_file

        grid, homogeneous = self._simulation.grid, self._simulation.context.homogeneous
        with netcdf_file(memory := io.BytesIO(), "w", version=2) as file:
            file.format_version, file.position = FORMAT_VERSION, np.float64(self._position)
            file.homogeneous_axes = " ".join(AXIS_NAMES[axis] for axis in homogeneous) or "none"
            file.createDimension("time", None)
            for name, (axis, line) in self._lines.items():
                file.createDimension(name, len(line))
                (variable := file.createVariable(name, "d", [name]))[:] = line
                if axis not in grid.bounded:
                    variable.period = np.float64(grid.size[axis])
            for name, dimensions in zip(("time", *VELOCITY), [[], *self._dimensions], strict=True):
                values = self._record[name]
                file.createVariable(name, values.dtype.char, ["time", *dimensions])[0] = values[0]
            file.flush()
            return memory.getvalue()

    def _keep(self, records: int, last: bytes = b"") -> None:
        """End the file after so many records. The header never counts one that is not whole."""
        end = len(self._header) + records * self._record.nbytes
        with naming_when_full(self._path), self._path.open("r+b") as file:
            file.seek(end - len(last))
            file.write(last)
            file.seek(_COUNT.start)
            file.write(records.to_bytes(4))
            file.truncate(end)
        self._records = records

    def rewind(self) -> None:
        """Drop what was recorded after the checkpoint from which the run goes on."""
        if not self._path.exists():
            return
        with naming(self._path), self._path.open("rb") as file, open_planes(self._path) as planes:
            if file.read(len(self._header))[_COUNT.stop :] != self._header[_COUNT.stop :]:
                raise InputError("it holds another plane than output.planes now gives; move it away to go on")
            times = planes["time"].to_numpy()
        if kept := int(np.searchsorted(times, self._simulation.time, "right")):
            self._keep(kept)
        else:
            self._path.unlink()

    def record(self) -> None:
        simulation = self._simulation
        if simulation.time < self._keys.start or simulation.steps % self._keys.every:
            return
        layers = self._layers()
        if simulation.ranks.is_first:
            self._record["time"] = simulation.time
            for i, name in enumerate(VELOCITY):
                self._record[name] = self._trimmed(layers[i], i)
            if self._records:
                self._keep(self._records + 1, self._record.tobytes())
            else:
                with replacing(self._path) as scratch:
                    scratch.write_bytes(self._header + self._record.tobytes())
                self._records = 1


def with_planes(
    rows: Iterable[Row], simulation: Simulation, wanted: Iterable[PlaneKeys], folder: Path
) -> Iterator[Row]:
    """Record the planes before each row goes on, and so before any checkpoint of its step."""
    planes = [Plane(simulation, keys, folder / f"plane_{n}.nc") for n, keys in enumerate(wanted)]
    for plane in planes:
        checked_by_first(simulation.ranks, plane.rewind)
    for row in rows:
        for plane in planes:
            plane.record()
        yield row
