"""The velocity that a case starts from."""

from __future__ import annotations

import numpy as np

from solver.kernels.grid import AXES, VELOCITY, Grid
from solver.setup.case import Case, position_formula
from surrogate_net.arrays import Array
from surrogate_net.errors import InputError
from surrogate_net.symbolic.evaluate import evaluate


def initial_component(case: Case, grid: Grid, component: int) -> Array:
    """The case's formula on that component's faces, indexed [x, y, z], with any noise."""
    name = VELOCITY[component]
    position = np.ix_(*(grid.faces(axis) if axis == component else grid.centres(axis) for axis in AXES))
    with np.errstate(all="ignore"):
        (values,) = evaluate([position_formula(getattr(case.initial, name))], position.__getitem__)
    if not np.all(np.abs(values) < 1e15):  # so that squares fit in float32
        raise InputError(f"{case.name}: initial.{name} is not finite, or exceeds 1e15, somewhere on the grid")
    if case.initial.noise:
        values = values + case.initial.noise * np.random.default_rng([case.seed, component]).normal(size=grid.cells)
    return np.broadcast_to(values, grid.cells)
