"""The scalars that a case starts from."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from solver.case.case import Case
from solver.case.values import formula_in
from solver.grid.grid import AXIS_NAMES, Grid
from solver.physics.initial import _stored, resampled
from solver.physics.scalar_surfaces import finite_values
from surrogate_net.arrays import Array
from surrogate_net.files import reading


def _from_run(path: str, name: str, grid: Grid) -> Array | None:
    from solver.case.field_files import fields_on_disk

    with reading("initial.run"), fields_on_disk(Path(path)) as fields:
        if name not in fields:
            return None
        given = [fields[letter].to_numpy() for letter in AXIS_NAMES]
        return resampled(partial(_stored, fields[name]), given, grid.positions(None), grid)


def initial_scalars(case: Case, grid: Grid) -> Iterator[Array]:
    """Each from an earlier run, if that has one of its name, and else from its formula."""
    for name, keys in case.scalars.items():
        values = _from_run(case.initial.run, name, grid) if case.initial.run else None
        if values is None:
            centres = list(np.ix_(*grid.positions(None)))
            values = finite_values(formula_in(keys.initial, "xyz"), centres, f"scalars.{name}.initial")
        yield values
