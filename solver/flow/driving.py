"""What keeps a flow going: a pressure gradient, a fixed bulk velocity, or linear forcing at a fixed power."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from solver.flow.equations import U, kinetic_energy, per_cell, volume_weighted
from solver.kernels.grid import AXES, VELOCITY
from solver.kernels.stencil import Stencils
from solver.kernels.sweep import Reduction
from solver.kernels.team import Team
from solver.setup.case import ForcingKeys
from surrogate_net.arrays import Array
from surrogate_net.symbolic.expr import ZERO


class Driver:
    """The acceleration is force + growth · u. `held` lists the axes along which the mean velocity is fixed."""

    def __init__(self, keys: ForcingKeys, stencils: Stencils, team: Team) -> None:
        self._keys, self._values = keys, np.zeros(4)
        self.force = self._values[:3]
        self.force -= keys.pressure_gradient or 0.0
        # Linear forcing (Lundgren 2003) would also feed a mean flow, so that is held at zero.
        self._bulk = np.array(keys.bulk_velocity or (0.0,) * 3)
        self.held = [i for i in AXES if keys.power or self._bulk[i]]
        self.axes = [i for i in AXES if i in self.held or self.force[i]]
        self.amplifies = bool(keys.power)
        if self.held:
            energy = kinetic_energy(stencils) if keys.power else ZERO
            means = [
                volume_weighted(stencils, value)
                for value in (*(per_cell(stencils, U[i], i) for i in self.held), energy)
            ]
            self._means = stencils.grid.device.build(Reduction, "bulk", stencils, team, VELOCITY, means, [])

    @property
    def state(self) -> dict[str, Array]:
        return {"forcing": self._values}

    @property
    def growth(self) -> float:
        return float(self._values[3])

    def adjusting(self, velocity: list[Array], span: float) -> Callable[[], list[float]]:
        """A function that gives what must be added to each held component, as the velocity is now."""
        if not self.held:
            return lambda: []
        self._means.start(*velocity)
        return partial(self._shortfall, span)

    def _shortfall(self, span: float) -> list[float]:
        """The force takes this up, so that the next stage needs less."""
        *means, energy = self._means.results()
        shortfall = self._bulk[self.held] - means
        if self._keys.power:
            self._values[3] = self._keys.power / (2 * energy) if energy > 0 else 0
        elif span:
            self.force[self.held] += shortfall / span
        return shortfall.tolist()
