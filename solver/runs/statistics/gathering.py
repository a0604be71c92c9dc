"""All that a run gathers as it goes, and keeps in its checkpoints."""

from collections.abc import Mapping

from solver.grid.fields import Field
from solver.grid.parts import Part
from solver.runs.simulation import Simulation
from solver.runs.statistics.averages import Averages
from solver.runs.statistics.wall_output import WallOutput
from surrogate_net.arrays import Array

_WALLS = "walls."


class Gathering(Averages):
    """The averages of the fields, and with the same samples those along the walls."""

    def __init__(self, simulation: Simulation) -> None:
        super().__init__(simulation)
        self.walls = WallOutput(simulation)

    def sample(self, dt: float) -> Field | None:
        if (pressure := super().sample(dt)) is not None:
            self.walls.add(dt, pressure)
        return pressure

    def parts(self) -> dict[str, Part]:
        grid = self._simulation.grid
        return super().parts() | {_WALLS + name: Part.of(grid, values) for name, values in self.walls.sums.items()}

    def resume(self, saved: Mapping[str, Array]) -> None:
        super().resume({name: values for name, values in saved.items() if not name.startswith(_WALLS)})
        self.walls.sums = {name.removeprefix(_WALLS): saved[name].copy() for name in saved if name.startswith(_WALLS)}
