"""A closure: formulas for the eddy viscosity and the subgrid stress, which may use the outputs of a network."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from solver.case.files import locate, read_toml
from solver.grid.grid import Grid
from solver.grid.point_function import PointFunction
from solver.grid.stencil import Cell, Stencils
from solver.physics.closures.formulas import Formulas
from solver.physics.closures.learned import Learned, LearnedFile
from solver.physics.closures.point import Walls, point_on
from solver.physics.fields import DIAGONAL, DYNAMIC, held_outputs, network_outputs
from surrogate_net.errors import InputError
from surrogate_net.files import reading
from surrogate_net.symbolic.expr import variables

_ANY_POINT = point_on(Stencils(Grid((2, 2, 2), (1, 1, 1)), 0), Walls({}, True))


class ClosureFile(LearnedFile, Formulas):
    pass


@dataclass(frozen=True)
class Closure(Learned[ClosureFile]):
    fit_seconds: float | None = None  # that the surrogate took, if known

    _NEED_A_NETWORK = (*Learned._NEED_A_NETWORK, "smoothing")

    def __post_init__(self) -> None:
        file = self.formulas
        if file.viscosity is None and not file.stress:
            raise InputError("give a `viscosity`, a `stress`, or both")
        if file.diffusivity is not None and file.prandtl != ClosureFile.model_fields["prandtl"].default:
            raise InputError("give `prandtl` or `diffusivity`, not both")
        if self._anywhere.outputs and not self._anywhere.uses_network:
            raise InputError("neither `viscosity` nor `stress` uses the network's `outputs`")
        self._check_network(self._anywhere.results)

    @cached_property
    def _anywhere(self) -> PointFunction:
        return self.formulas.expressions(_ANY_POINT)

    @cached_property
    def is_dynamic(self) -> bool:
        return Cell("dynamic_coefficient") in variables([*self._anywhere.inputs, *self._anywhere.results.values()])

    def fields(self, update: str) -> list[str]:
        """Those that it writes beside ν_t, if its network is evaluated at each "stage" or "step"."""
        names = list(self._anywhere.results)[1:]
        if self.formulas.smoothing:
            names += network_outputs(len(self.formulas.outputs))
        if update == "step":
            names += held_outputs(len(self.formulas.outputs))
        if self.formulas.gradient != "staggered":
            names += DIAGONAL
        if self.is_dynamic:
            names += DYNAMIC
        return names


def load_closure(name: str | Path) -> Closure:
    """A shipped closure by name, or a closure file. Paths within a file start from its folder."""
    path = locate("closure", name)
    with reading(path):
        if "friction_velocity" in (keys := read_toml(path)):
            raise InputError("this is a wall law, which a case names as closure.wall_law")
        file = ClosureFile.parse(keys)
        seconds = file.training.get("fit_seconds")
        return Closure(path.stem, file, *file.models(path.parent), seconds if isinstance(seconds, float) else None)
