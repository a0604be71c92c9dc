"""All that a run gathers as it goes, and keeps in its checkpoints."""

from collections.abc import Mapping

from solver.grid.fields import Field
from solver.grid.parts import Part
from solver.runs.derived import DerivedFields
from solver.runs.simulation import Simulation
from solver.runs.statistics.averages import Averages
from solver.runs.statistics.history import History
from solver.runs.statistics.wall_output import WallOutput
from surrogate_net.arrays import Array

_WALLS, _HISTORY = _PREFIXES = "walls.", "history."


class Gathering(Averages):
    """The averages of the fields; with the same samples, those along the walls; and the history of plane averages."""

    def __init__(self, simulation: Simulation) -> None:
        super().__init__(simulation)
        self.walls, self.history = WallOutput(simulation), History(simulation, self.instant)
        self.derived = DerivedFields(simulation)

    def sample(self, dt: float) -> Field | None:
        self.history.sample()
        if (pressure := super().sample(dt)) is not None:
            self.walls.add(dt, pressure)
        return pressure

    def notes(self) -> list[str]:
        """A checkpoint of an earlier eddyfold has no sums along the walls."""
        if "weight" in self.walls.sums and (share := self.walls.sums["weight"][0] / self._state["weights"][0]) < 0.999:
            return [f"The averages along walls cover only the last {share:.0%} of the time that the others do."]
        return []

    def parts(self) -> dict[str, Part]:
        found = super().parts()
        for prefix, state in ((_WALLS, self.walls.sums), (_HISTORY, self.history.state)):
            found |= {prefix + name: Part.of(self._simulation.grid, values) for name, values in state.items()}
        return found

    def resume(self, saved: Mapping[str, Array]) -> None:
        def under(prefix: str) -> dict[str, Array]:
            return {name.removeprefix(prefix): saved[name].copy() for name in saved if name.startswith(prefix)}

        super().resume({name: values for name, values in saved.items() if not name.startswith(_PREFIXES)})
        self.walls.sums = under(_WALLS)
        self.history.resume(under(_HISTORY))
