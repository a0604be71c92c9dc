"""What keeps a flow going: a pressure gradient, a fixed bulk velocity, or linear forcing at a fixed power."""

import math

import numpy as np

from solver.case.case import ForcingKeys
from solver.grid.backend import Backend
from solver.grid.grid import AXES, VELOCITY, Grid
from solver.physics.bodies.immersed import Bodies
from solver.physics.equations import U, kinetic_energy, per_cell, volume_weighted
from surrogate_net.arrays import Array
from surrogate_net.symbolic.expr import ZERO

NUDGES = tuple(f"nudge_{u}" for u in VELOCITY)
_GROWTH_IN_A_STEP = 0.2


def fluid_fraction(grid: Grid, bodies: Bodies, component: int) -> float:
    """The share of the box in which that velocity component is free to move."""
    return 1 - grid.mean(bodies.blocked(component)).item()


class Forcing:
    """The acceleration is force + growth · u. `held` lists the axes along which the mean velocity is fixed."""

    def __init__(self, keys: ForcingKeys, backend: Backend, bodies: Bodies) -> None:
        stencils = backend.stencils
        self._keys, self._values = keys, np.zeros(4)
        self.force = self._values[:3]
        self.force -= keys.pressure_gradient or 0.0
        # Linear forcing (Lundgren 2003) would also feed a mean flow, so that is held at zero.
        self._bulk = np.array(keys.bulk_velocity or (0.0,) * 3)
        if keys.bulk_over == "fluid":
            self._bulk *= [fluid_fraction(stencils.grid, bodies, i) for i in AXES]
        self.held = [i for i in AXES if keys.power or self._bulk[i]]
        self.axes = [i for i in AXES if i in self.held or self.force[i]]
        self.amplifies = bool(keys.power)
        self.speed = 0.0  # the flow's RMS speed
        grid, self._unapplied = stencils.grid.whole, np.zeros(3)
        self._carries = bool(keys.pressure_gradient) and grid.precision == "float32"
        # From rest, a constant force reaches a Courant number of 1 in the inverse of this time.
        self._starting_rate = math.sqrt(sum(abs(self.force[i]) / grid.widths(i).min() for i in grid.active_axes))
        if self.held:
            energy = kinetic_energy(stencils) if keys.power else ZERO
            means = [
                volume_weighted(stencils, value)
                for value in (*(per_cell(stencils, U[i], i) for i in self.held), energy)
            ]
            self._means = backend.reduction("bulk", means, [])

    @property
    def state(self) -> dict[str, Array]:
        return {"forcing": self._values} | ({"unapplied_impulse": self._unapplied} if self._carries else {})

    @property
    def rate(self) -> float:
        """The inverse of the longest step that follows the forcing, however slow the flow is now."""
        return self._starting_rate + self.growth / _GROWTH_IN_A_STEP

    def impulse(self, span: float) -> list[float]:
        """What the force adds to each component in the time `span`.

        In float32 a weak force would be rounded away. So it is applied in multiples of the spacing of the numbers at
        four times the RMS speed, which are added exactly, and the rest waits for later stages.
        """
        impulse = span * self.force
        if self._carries and (unit := float(np.spacing(np.float32(4 * self.speed)))) > 1e-30:
            due = impulse + self._unapplied
            impulse = unit * np.round(due / unit)
            self._unapplied[:] = due - impulse
        return impulse.tolist()

    @property
    def growth(self) -> float:
        return float(self._values[3])

    def measure(self) -> None:
        """Take the means of the velocity as it is now."""
        if self.held:
            self._means.start()

    def nudges(self, span: float) -> dict[str, float]:
        """What each held component lacked then. The force takes this up, so that the next stage needs less."""
        if not self.held:
            return {}
        *means, energy = self._means.results()
        shortfall = self._bulk[self.held] - means
        if self._keys.power:
            self._values[3] = self._keys.power / (2 * energy) if energy > 0 else 0
        elif span:
            self.force[self.held] += shortfall / span
        return {NUDGES[i]: value for i, value in zip(self.held, shortfall.tolist(), strict=True)}
