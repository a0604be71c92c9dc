"""What history.nc holds: averages over the homogeneous planes at equal intervals of time, for a flow that evolves."""

from collections.abc import Callable, Mapping

import numpy as np
import xarray

from solver.grid.grid import AXES, AXIS_NAMES
from solver.runs.output import FORMAT_VERSION, snapshot_interval
from solver.runs.simulation import Simulation
from surrogate_net.arrays import Array
from surrogate_net.errors import InputError


class History:
    """Each entry follows the first step past its time, as a snapshot does. Every rank has them all."""

    def __init__(self, simulation: Simulation, plane_averages: Callable[[], Mapping[str, Array]]) -> None:
        self._simulation, self._averages = simulation, plane_averages
        self._every, self._entries = simulation.case.statistics.history_every, dict[str, list[Array]]()
        self._kept = [axis for axis in AXES if axis not in simulation.context.homogeneous]
        if self._every and len(self._kept) > 1:
            raise InputError(
                "statistics.history_every needs a mean flow that varies along one axis at most, and this varies along "
                f"{' and '.join(AXIS_NAMES[axis] for axis in self._kept)}; use snapshots, or set statistics.axes"
            )

    def sample(self) -> None:
        time, times = self._simulation.time, self._entries.get("time")
        if snapshot_interval(time, self._every) > (snapshot_interval(float(times[-1]), self._every) if times else -1):
            for name, values in {"time": np.array(time), **self._averages()}.items():
                self._entries.setdefault(name, []).append(values.squeeze())

    @property
    def state(self) -> dict[str, Array]:
        return {name: np.array(entries) for name, entries in self._entries.items()}

    def resume(self, state: Mapping[str, Array]) -> None:
        self._entries = {name: list(values) for name, values in state.items()}

    def dataset(self) -> xarray.Dataset | None:
        if not (state := self.state):
            return None
        lines = {"time": state.pop("time")} | {
            AXIS_NAMES[a]: self._simulation.grid.whole.centres(a) for a in self._kept
        }
        variables = {name: (list(lines), values) for name, values in state.items()}
        return xarray.Dataset(variables, lines, {"format_version": FORMAT_VERSION})
