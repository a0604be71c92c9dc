"""The table that a network is trained on, from a fine-grid run that is filtered as it goes."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from solver.closures.audit import random_nodes
from solver.closures.formulas import Output
from solver.closures.point import point_on
from solver.flow.simulation import Simulation
from solver.runs.march import March
from solver.runs.progress import Bars
from solver.setup.case import Case, dotted, load_case
from solver.training.filtering import filter_into
from solver.training.recipe import Recipe
from surrogate_net.arrays import Array
from surrogate_net.errors import InputError
from surrogate_net.symbolic.expr import as_expr, substitute, variable


class Table(NamedTuple):
    """With output c, the closure dissipates c · capacity at a node, where the fine flow dissipates `dissipation`."""

    inputs: Array
    capacity: Array
    dissipation: Array
    snapshot: Array  # each row's snapshot, counted from 0


def fine_case(recipe: Recipe) -> Case:
    case = load_case(recipe.data.case, dotted(recipe.data.settings), closure="none")
    if not case.is_plain_box or case.bodies:
        raise InputError("data.case: filtering needs a periodic, uniform grid without bodies")
    for ratio in recipe.data.ratios:
        if any(n > 1 and (n % ratio or n < 4 * ratio) for n in case.grid.cells):
            raise InputError(f"data.ratios: {ratio} must divide {list(case.grid.cells)} into 4 cells or more")
    if len(recipe.closure.outputs) != 1 or not recipe.closure.inputs or not recipe.closure.viscosity:
        raise InputError("closure: training needs a viscosity, at least one input, and exactly one output")
    return case


def _rows(recipe: Recipe, coarse: Simulation, dissipation: Array, per_viscosity: Array) -> list[Array]:
    inputs, formula = recipe.closure.unlimited(point_on(coarse.stencils))
    at_outputs = [substitute([formula], {variable(Output(0)): as_expr(c)})[0] for c in (1, 0.25)]
    nodes = random_nodes(coarse, recipe.data.rows, stream=5)
    *columns, full, quarter = coarse.stencils.evaluate(inputs + at_outputs, coarse.state, nodes)
    if not np.isfinite([*columns, full]).all():
        raise InputError("closure: a formula is not finite on the filtered flow")
    if not np.allclose(full, 4 * quarter, atol=0) or full.min() < 0:
        raise InputError("closure.viscosity: training needs the output times a factor that is never negative")
    return [np.column_stack(columns), full * per_viscosity[nodes], dissipation[nodes]]


def gather(recipe: Recipe, threads: int | None, bars: Bars) -> Table:
    case = fine_case(recipe)
    with bars.working("Setting up and compiling"):
        fine = Simulation(case, threads)
        coarse = {
            ratio: Simulation(case.with_settings({"grid.cells": [-(-n // ratio) for n in case.grid.cells]}), 1)
            for ratio in recipe.data.ratios
        }
    parts: list[list[Array]] = []
    taken = -1
    for _ in bars.follow("Fine-grid run", March(fine)):
        if (due := math.floor(fine.time / recipe.data.snapshot_every + 1e-9)) > taken:
            taken = due
            for ratio, fields in filter_into(fine, coarse).items():
                coarse[ratio].steps = fine.steps  # so that each snapshot samples other nodes
                rows = _rows(recipe, coarse[ratio], *fields)
                parts.append([*rows, np.full(len(rows[0]), len(parts) // len(coarse))])
    return Table(*(np.concatenate(column) for column in zip(*parts, strict=True)))
