"""`export` of a whole closure: with its surrogate, with its exact network, and test vectors for both."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from solver.case.case import Case, load_case
from solver.physics.closures.definition import Closure
from solver.physics.closures.learned import Scales
from solver.physics.wall_law import WallLaw, load_closure_or_law
from solver.runs.progress import Bars
from solver.runs.surrogates import ready_closure, ready_wall_law
from solver.studies.exporting.pointwise import Pointwise, PointwiseWallLaw
from surrogate_net.errors import InputError, unknown
from surrogate_net.exporting.export import LANGUAGES, MARK, columns_in_words, sources, write_files
from surrogate_net.files import protecting_inputs
from surrogate_net.network.network import AnyNetwork
from surrogate_net.network.surrogate import Surrogate

_CHECK_PROGRAMS = {"c": "check.c", "fortran": "check.f90", "fortran+c": "check.f90"}
_ROUNDING = {"float64": 1e-9, "float32": 1e-3}  # of each result's largest value
_Models = dict[str, AnyNetwork | Surrogate | None]  # by the ending of each one's name


def _render(template: str, **values: object) -> str:
    loader = jinja2.PackageLoader(__package__, "templates")
    keys: dict[str, Any] = {"keep_trailing_newline": True, "trim_blocks": True, "lstrip_blocks": True}
    return (
        jinja2.Environment(loader=loader, undefined=jinja2.StrictUndefined, **keys)
        .get_template(template)
        .render(values, mark=MARK)
    )


def _functions(
    closure: Closure | WallLaw, form: Pointwise, models: _Models, path: Path, to: str, name: str, precision: str
) -> dict[Path, str]:
    notes = [f"The closure {closure.name}, with the SHA-256 {closure.hash}"]
    notes += columns_in_words(form.columns, form.results)
    notes += form.notes(closure)
    if closure.formulas.scales != Scales():
        notes += [f"It takes the units of the case that its scales were given for: {closure.formulas.scales}."]
    files: dict[Path, str] = {}
    for ending, model in models.items():
        files |= sources(model, path.with_stem(path.stem + ending), to, name + ending, precision, notes, form.wrapping)
    return files


def _checks(form: Pointwise, models: _Models, path: Path, to: str, name: str, precision: str) -> dict[Path, str]:
    rows, table = form.check_rows(), path.with_name(f"{path.stem}_check.csv")
    values = np.hstack([rows, *(form.predict(model, rows) for model in models.values())])
    if not np.isfinite(values).all():
        raise InputError(
            "the closure is not finite at rest, in pure shear or on a random gradient; guard its divisions"
        )
    header = ",".join([*form.columns, *(result + ending for ending in models for result in form.results)])
    files = {table: "\n".join([f"# {MARK}", header, *(",".join(map(repr, row)) for row in values.tolist()), ""])}
    if to in _CHECK_PROGRAMS:
        sizes = {"rows": len(rows), "inputs": len(form.columns), "outputs": len(form.results)}
        shown = {"names": [name + ending for ending in models], "precision": precision, "limit": _ROUNDING[precision]}
        files[path.with_stem(table.stem)] = _render(_CHECK_PROGRAMS[to], **sizes, **shown)
    return files


def _openfoam(closure: Closure, models: _Models, folder: Path, name: str, precision: str) -> dict[Path, str]:
    if closure.is_dynamic:
        raise InputError("the dynamic coefficient needs this solver's grid, so it cannot go to OpenFOAM")
    if folder.is_file():
        raise InputError(f"{folder}: an OpenFOAM library is a folder, and this is a file")
    form = Pointwise.of(closure, own_delta=True)
    files = _functions(closure, form, models, folder / "closure.C", "c", f"{name}_eddyfold", precision)
    shown = {
        "name": name,
        "endings": list(models),
        "columns": form.columns,
        "has_stress": bool(closure.formulas.stress),
    }
    shown["outputs"] = len(form.results)
    shown["real"] = "float" if precision == "float32" else "double"
    templates = {"model.C": "openfoam.C", "Make/files": "openfoam.files", "Make/options": "openfoam.options"}
    return files | {folder / path: _render(template, **shown) for path, template in templates.items()}


@protecting_inputs()
def export(
    closure: str | Path,
    path: Path | str,
    to: str,
    name: str,
    precision: str = "float64",
    *,
    exact: bool = False,
    case: Case | str | Path | None = None,
    settings: Mapping[str, Any] | None = None,
    threads: int | None = None,
    progress: bool = False,
) -> list[Path]:
    """Write a closure or a wall law in "c", "fortran", "fortran+c" or "python", and return the files.

    A closure can also be a folder for "openfoam".
    If its network has no surrogate, `case` gives the one that a run of that case would use.
    """
    if to not in (known := (*LANGUAGES, "openfoam")):
        raise unknown("language", to, known)
    loaded, path = load_closure_or_law(closure), Path(path)
    if to == "openfoam" and isinstance(loaded, WallLaw):
        raise InputError(f"{loaded.name!r} is a wall law, and only a subgrid closure goes to OpenFOAM; use --to c")
    form = Pointwise.of(loaded) if isinstance(loaded, Closure) else PointwiseWallLaw.of_law(loaded)
    if exact:
        loaded = replace(loaded, surrogate=None)
    elif case and isinstance(loaded, WallLaw):
        flow = load_case(case, {**(settings or {}), "closure.wall_law": str(closure)}, mode="surrogate")
        loaded = ready_wall_law(flow, threads, Bars(progress)) or loaded
    elif case:
        loaded = ready_closure(load_case(case, settings, closure=closure, mode="surrogate"), threads, Bars(progress))
    elif loaded.network and not loaded.surrogate:
        raise InputError(f"the closure {loaded.name!r} has no surrogate yet; add --case CASE to fit one, or --exact")
    models: _Models = {"": loaded.surrogate, "_exact": loaded.network} if loaded.surrogate else {"": loaded.network}
    if to == "openfoam" and isinstance(loaded, Closure):
        return write_files(_openfoam(loaded, models, path, name, precision), path)
    files = _functions(loaded, form, models, path, to, name, precision)
    return write_files(files | _checks(form, models, path, to, name, precision), path)
