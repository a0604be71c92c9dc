"""`dump`: named quantities, and a closure's inputs and results, at the cells of a stored flow."""

import csv
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import xarray

from solver.case.case import Case
from solver.case.fingerprints import file_hashes, require_same_files
from solver.grid.grid import VELOCITY
from solver.grid.stencil import Cell, field
from solver.physics.closures.definition import load_closure
from solver.physics.closures.quantities import at_point
from solver.physics.homogeneity import with_axes
from solver.runs.audit import random_nodes
from solver.runs.folders import require_replaceable
from solver.runs.simulation import Simulation
from solver.runs.stored import Fields, open_fields
from surrogate_net.arrays import Array
from surrogate_net.errors import InputError, unknown
from surrogate_net.files import protecting_inputs, reading, replacing
from surrogate_net.symbolic.expr import Expr, variables
from surrogate_net.symbolic.parse import parse

_CHUNK = 32_768  # cells at a time, so that a formula's intermediate values take little memory


def _simulation(fields: xarray.Dataset, closure: str | Path | None, threads: int | None) -> Simulation:
    if "case" not in fields.attrs:
        raise InputError("these fields do not record their case; use a snapshot or final.nc as a run wrote it")
    case = with_axes(Case.parse(json.loads(fields.attrs["case"]))).with_settings(
        {"initial": {}, "closure.mode": "exact"}
    )
    try:
        loaded = load_closure(closure or case.closure.name)
    except InputError as error:
        raise InputError(
            f"{error}{'' if closure else '. The run had this closure; give its place with --closure'}"
        ) from None
    if not closure and loaded.hash != fields.attrs.get("closure_hash"):
        raise InputError(f"{case.closure.name!r} has changed since the run; to use it as it is now, add --closure")
    require_same_files(case, json.loads(fields.attrs.get("file_hashes", "{}")), file_hashes(case))
    simulation = Simulation(case, threads, loaded)
    lower, centres = ([fields[name + part].to_numpy().T for name in VELOCITY] for part in ("", "_centre"))
    if lower[0].shape != simulation.grid.cells:
        raise InputError(f"the fields have {list(lower[0].shape)} cells, and their case {list(simulation.grid.cells)}")
    simulation.time = float(fields["time"])
    simulation.set_scalars(fields[name].to_numpy().T for name in case.scalars)
    simulation.adopt(lower, centres, simulation.time)
    return simulation


@protecting_inputs()
def dump(
    source: Fields,
    quantities: Sequence[str] = (),
    *,
    closure: str | Path | None = None,
    nodes: int | None = None,
    threads: int | None = None,
    out: Path | str | None = None,
) -> dict[str, Array]:
    """Columns for each quantity or "NAME=FORMULA", and then the closure's inputs, exact outputs and results.

    There is a row for each cell, x fastest, or for so many random `nodes`. `out` is a .npz or .csv file.
    """
    if out and Path(out).suffix.lower() not in (".npz", ".csv"):
        raise unknown("kind of file", Path(out).suffix, (".npz", ".csv"))
    if nodes is not None and nodes < 1:
        raise InputError(f"the number of nodes must be at least 1, not {nodes}")
    simulation = _simulation(open_fields(source), closure, threads)
    if out:
        require_replaceable(Path(out))
    expressions, used = simulation.closure.expressions, simulation.closure.closure
    known = at_point(point := simulation.context.point(used.formulas.gradient)) | used.formulas.definitions_at(point)
    own = dict(
        zip([*used.formulas.inputs, *used.formulas.outputs], expressions.inputs + expressions.outputs, strict=True)
    )
    results = {name: field(name) for name in expressions.results}
    results |= {scalar.name: scalar.transport.c for scalar in simulation.scalars if scalar.name not in own}
    own, known = own | results, known | results
    columns: dict[str, Expr] = {}
    for text in quantities:
        name, _, formula = (part.strip() for part in text.partition("="))
        with reading(f"the quantity {text[:80]!r}"):
            value = own[name] if name in own and name not in known and not formula else parse(formula or name, known)
            if not name.isidentifier() or (own | columns).get(name, value) is not value:
                raise InputError("its column needs a name that no other has; write NAME=FORMULA")
        columns[name] = value
    found = _evaluate(simulation, columns | own, nodes)
    if out:
        _write(found, Path(out))
    return found


def _evaluate(simulation: Simulation, columns: dict[str, Expr], count: int | None) -> dict[str, Array]:
    kernel, grid = simulation.closure, simulation.grid
    simulation.context.provide(columns.values())
    if Cell("dynamic_coefficient") in variables(columns.values()):
        simulation.context.dynamic.update()
    formulas, network = kernel.closure.formulas, kernel.closure.network
    early = {name: value for name, value in columns.items() if name not in formulas.outputs}
    nodes = random_nodes(simulation, count or grid.count, stream=7)
    found = {name: np.empty(len(nodes[0])) for name in columns}
    for start in range(0, len(nodes[0]), _CHUNK):
        rows = slice(start, start + _CHUNK)
        values = simulation.stencils.evaluate(list(early.values()), simulation.state, tuple(n[rows] for n in nodes))
        part = dict(zip(early, values, strict=True))
        if network:
            outputs = network.predict(np.column_stack([part[name] for name in formulas.inputs]))
            part |= zip(formulas.outputs, outputs.T, strict=True)
        for name, column in part.items():
            found[name][rows] = column
    return found


def _write(columns: dict[str, Any], path: Path) -> None:
    with replacing(path) as scratch:
        if path.suffix.lower() == ".npz":
            with scratch.open("wb") as file:
                np.savez(file, **columns)
            return
        with scratch.open("w", newline="", encoding="utf-8") as text:
            csv.writer(text, lineterminator="\n").writerow(columns)
            np.savetxt(text, np.column_stack(list(columns.values())), "%.17g", ",")
