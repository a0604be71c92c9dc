"""The table that a network is trained on: the recipe's formulas, evaluated on the rows of each source."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from solver.grid.point_function import Output
from solver.physics.closures.formulas import ViscosityFormulas
from solver.physics.closures.point import point_of_columns
from solver.physics.closures.tensors import contract
from solver.studies.scoring.resources import Resources
from solver.studies.training.recipe import DataKeys, Recipe
from solver.studies.training.snapshots import Columns, filtered_rows
from surrogate_net.arrays import Array
from surrogate_net.errors import InputError
from surrogate_net.samples import load_columns
from surrogate_net.symbolic.evaluate import evaluate
from surrogate_net.symbolic.expr import Expr, as_expr, substitute, variable, variables

_BLOCKS = 16  # a table is cut into this many blocks of consecutive rows, which are held out like snapshots


class Table(NamedTuple):
    """`capacity` is the closure's dissipation per unit of its output, and `dissipation` the target subgrid one."""

    inputs: Array
    capacity: Array
    dissipation: Array
    held_out: Array


def _expressions(formulas: ViscosityFormulas, given: Collection[str] = ()) -> list[Expr]:
    """The inputs, and ν_t for outputs of 1 and ¼. Δ and Q follow from the other columns, unless they are `given`."""
    point = point_of_columns("delta" in given)
    if "q_criterion" in given:
        point = replace(point, q_criterion=variable("q_criterion"))
    inputs, viscosity = formulas.unlimited(point)
    return inputs + [substitute([viscosity], {variable(Output(0)): as_expr(c)})[0] for c in (1, 0.25)]


def read_table(path: str, formulas: ViscosityFormulas) -> Columns:
    """The columns that the formulas use, and the dissipation. An eddy viscosity is taken to dissipate ν_t |S|²."""
    strain = point_of_columns(False).strain
    squared = 2 * contract(strain, strain)
    columns = load_columns(path, [*sorted(variables([*_expressions(formulas), squared])), "dissipation"])
    count = len(columns["dissipation"])
    (per_viscosity,) = evaluate([squared], columns.__getitem__)
    return columns | {"per_viscosity": per_viscosity, "snapshot": _BLOCKS * np.arange(count) // count}


def table_of(columns: Columns, formulas: ViscosityFormulas, keys: DataKeys) -> Table:
    """The training rows, scaled so that `capacity` sums to the source's weight, whatever its units.

    Whole snapshots are held out, since neighbouring cells of one snapshot are alike.
    """
    roots = _expressions(formulas, columns)
    if missing := set(variables(roots)) - set(columns):
        raise InputError(f"closure: training cannot use {min(missing)}")
    with np.errstate(all="ignore"):
        *inputs, full, quarter, _ = np.broadcast_arrays(*evaluate(roots, columns.__getitem__), columns["snapshot"])
    if not np.isfinite([*inputs, full]).all():
        raise InputError("closure: a formula is not finite on the filtered flow")
    if not np.allclose(full, 4 * quarter, atol=0) or full.min() < 0:
        raise InputError("closure.viscosity: training needs the output times a factor that is never negative")
    capacity = full * columns["per_viscosity"]
    scale, counts = keys.weight / max(capacity.sum(), 1e-300), capacity > 1e-9 * capacity.mean()
    held_out = columns["snapshot"] % keys.hold_out_every == keys.hold_out_every - 1
    table = np.column_stack(inputs), scale * capacity, scale * columns["dissipation"], held_out
    return Table(*(column[counts] for column in table))


def joined(tables: Sequence[Table]) -> Table:
    return Table(*(np.concatenate(column) for column in zip(*tables, strict=True)))


def gather(recipe: Recipe, work: Path, resources: Resources) -> Table:
    """Tables come first, so that a fault in one is found before any run."""
    tables: list[Table] = []
    for keys in sorted(recipe.data, key=lambda keys: not keys.table):
        if keys.table:
            parts = [read_table(keys.table, recipe.closure)]
        else:
            parts = filtered_rows(keys, work, resources, recipe.closure.gradient)
        tables += [table_of(columns, recipe.closure, keys) for columns in parts]
    return joined(tables)
