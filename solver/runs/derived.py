"""The quantities that `output.quantities` adds to the snapshots and to final.nc, such as Q and the vorticity."""

from collections.abc import Mapping

import numpy as np
import xarray

from solver.grid.backend import Assignments, Kernel
from solver.grid.grid import AXIS_NAMES, VELOCITY
from solver.grid.stencil import field
from solver.physics.closures.quantities import at_point
from solver.physics.fields import WRITTEN
from solver.runs import output
from solver.runs.simulation import Simulation
from surrogate_net.errors import InputError
from surrogate_net.files import naming
from surrogate_net.symbolic.parse import parse

_SPARE = "phi"  # a field that holds nothing between steps
_TAKEN = {*WRITTEN, "time", *AXIS_NAMES, *(f"{x}_face" for x in AXIS_NAMES), *(f"{u}_centre" for u in VELOCITY)}


class DerivedFields:
    """Each is a closure's quantity or "NAME=FORMULA", at the cells' centres."""

    def __init__(self, simulation: Simulation) -> None:
        self._simulation, self._kernels = simulation, dict[str, tuple[str, Kernel]]()
        if not (texts := simulation.case.output.quantities):
            return
        known = at_point(simulation.context.point("staggered")) | {"nu_t": simulation.nu_t}
        known |= {name: field(name) for name in simulation.case.scalars}
        del known["dynamic_coefficient"]  # which belongs to one closure's state
        for text in texts:
            name, _, formula = (part.strip() for part in text.partition("="))
            with naming(f"output.quantities: {text[:80]!r}"):
                value = parse(formula or name, known)
                if not name.isidentifier() or name in {*_TAKEN, *simulation.case.scalars, *self._kernels}:
                    raise InputError("it needs a name that no other field has; write NAME=FORMULA")
            simulation.context.provide([value])
            kernel = simulation.backend.kernel(Assignments("derived", {_SPARE: value}, fills_halos=False))
            self._kernels[name] = formula or name, kernel

    def with_the_others(self, file_hashes: Mapping[str, str]) -> xarray.Dataset:
        """All that a snapshot holds."""
        simulation, derived = self._simulation, {}
        for name, (formula, kernel) in self._kernels.items():
            kernel()
            values = np.array(simulation.grid.view(simulation.state[_SPARE]).T, order="C")
            derived[name] = ("z", "y", "x"), values, {"long_name": formula}
        return output.dataset(simulation, file_hashes).assign(derived)
