"""`train`: from a recipe to a closure file, with its network and its surrogate."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from time import perf_counter
from typing import Any

import tomli_w

from solver.closures.definition import Closure, ClosureFile
from solver.closures.surrogates import fit_surrogate, sample_run
from solver.runs import output
from solver.runs.progress import Bars
from solver.setup.case import dotted, load_case
from solver.training.data import gather
from solver.training.fitting import choose, fit, split
from solver.training.recipe import load_recipe
from surrogate_net.files import reading, write_text


def train(
    recipe: str | Path,
    out: Path | str,
    *,
    settings: Mapping[str, Any] | None = None,
    threads: int | None = None,
    overwrite: bool = False,
    progress: bool = False,
) -> Path:
    """Follow a shipped recipe or a recipe file, and return the path of the closure file that it writes in `out`."""
    plan, bars, folder = load_recipe(recipe, settings), Bars(progress), Path(out)
    name = output.safe_name(plan.name)
    model_file, closure_file = folder / f"{name}.json", folder / f"{name}.toml"
    output.earlier_results(folder, rf"{name}\.(json|toml)", overwrite)
    with reading(recipe):
        cases = [load_case(plan.data.case, dotted(run), closure="none", mode="exact") for run in plan.surrogate.runs]
        fitting, validation = split(gather(plan, threads, bars), plan.data.hold_out_every)
    output.start_folder(folder, [])

    sizes = plan.fit.hidden
    trials = [fit(plan, sizes[n], fitting, validation) for n in bars.count("Training each size", len(sizes))]
    network = choose(trials)
    record = {
        "recipe": plan.model_dump(include={"seed", "data", "fit", "surrogate"}),
        "rows": {"fitting": len(fitting.inputs), "validation": len(validation.inputs)},
        "validation_loss": {repr(trial.network): round(trial.validation_loss, 5) for trial in trials},
    }

    def write(**more: float) -> None:
        formulas = plan.closure.model_dump()
        file = {"version": 1, "description": plan.description, "network": model_file.name, **formulas}
        write_text(closure_file, tomli_w.dumps(file | {"training": record | more}))

    # The network is the dear part, so it is safe on disk before anything else is tried.
    network.save(model_file)
    write()
    closure = Closure(name, ClosureFile.parse(plan.closure.model_dump()), network)
    samples = [sample for case in cases for sample in sample_run(case, closure, threads, bars)]
    with bars.working("Fitting the surrogate"):
        start = perf_counter()
        surrogate = fit_surrogate(network, samples, plan.surrogate.tolerance, seed=plan.seed)
    surrogate.save(model_file)
    write(fit_seconds=round(perf_counter() - start, 1))
    return closure_file
