"""`train`: from a recipe to a closure file, with its network and its surrogate.

Each stage keeps its result in the folder `work`, under the hash of all that decides it. So a recipe that is run
again goes on where it stopped, and one that was changed repeats only what the change affects.
"""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from time import perf_counter
from typing import Any

import tomli_w

from solver.physics.closures.definition import Closure, ClosureFile
from solver.physics.closures.formulas import ViscosityFormulas
from solver.runs import folders, output
from solver.runs.progress import Bars
from solver.runs.surrogates import fit_surrogate, sample_run
from solver.studies.explaining import explain
from solver.studies.scoring.resources import Resources
from solver.studies.scoring.store import key_of
from solver.studies.training.calibration import Calibration
from solver.studies.training.data import Table, gather
from solver.studies.training.fitting import Trial, choose, fit, split, typical_rows
from solver.studies.training.recipe import Recipe, load_recipe
from solver.studies.training.snapshots import check_source
from solver.version import __version__
from surrogate_net.files import protecting_inputs, reading, require_not_input, write_text
from surrogate_net.formats import native
from surrogate_net.formats.loading import network_of
from surrogate_net.network.network import AnyNetwork, Network, chain_of
from surrogate_net.network.surrogate import Surrogate


def _fitted(plan: Recipe, table: Table, work: Path, bars: Bars) -> tuple[Network, dict[str, Any]]:
    (fitting, validation), trials = split(table), []
    rows = hashlib.sha256(b"".join(column.tobytes() for column in table)).hexdigest()
    keys = rows, plan.seed, plan.fit.model_dump(exclude={"hidden"}), list(plan.closure.inputs), plan.closure.outputs
    for n in bars.count("Training each size", len(plan.fit.hidden)):
        if not (path := work / f"fit_{key_of(*keys, plan.fit.hidden[n])}.json").exists():
            network, loss = fit(plan, plan.fit.hidden[n], fitting, validation)
            output.write_json({"network": network.to_json(), "validation_loss": loss}, path)
        with reading(path):
            stored = json.loads(path.read_bytes())
            trials.append(
                Trial(chain_of(network_of(native.loads(stored["network"])), "training"), stored["validation_loss"])
            )
    return choose(trials), {
        "rows": {"fitting": len(fitting.inputs), "validation": len(validation.inputs)},
        "validation_loss": {repr(trial.network): round(trial.validation_loss, 5) for trial in trials},
    }


@protecting_inputs()
def train(
    recipe: str | Path,
    out: Path | str,
    *,
    settings: Mapping[str, Any] | None = None,
    threads: int | None = None,
    device: str = "cpu",
    overwrite: bool = False,
    resume: bool = False,
    progress: bool = False,
) -> Path:
    """Follow a shipped recipe or a recipe file, and return the path of the closure file that it writes in `out`.

    With `resume`, it may replace the unfinished closure that a stopped recipe left there.
    """
    (written, plan), resources = load_recipe(recipe, settings), Resources.checked(threads, device, progress)
    with folders.claimed(out):
        return _train(recipe, written, plan, Path(out), resources, overwrite, resume)


def _train(
    recipe: str | Path, written: Recipe, plan: Recipe, folder: Path, resources: Resources, overwrite: bool, resume: bool
) -> Path:
    bars, name, work = resources.bars, folders.safe_name(plan.name), folder / "work"
    model_file, closure_file, unfinished = folder / f"{name}.json", folder / f"{name}.toml", work / f"{name}.unfinished"
    folders.earlier_results(
        folder,
        rf"{name}(\.json|\.toml{r'|_formula\.toml' if plan.formula else ''})",
        overwrite or (resume and unfinished.exists()),
    )
    with reading(recipe):  # all that can be refused comes before any run
        formulas = ClosureFile.parse(plan.closure.model_dump() | {"meanings": plan.meanings})
        closure = Closure(name, formulas, Network.random([len(formulas.inputs), 1]))
        cases, stages = plan.surrogate_cases(), [Calibration(plan, keys) for keys in plan.calibration]
        for number, keys in enumerate(plan.data):
            with reading(f"data.{number}"):
                check_source(keys)
        require_not_input(model_file, closure_file)
        work.mkdir(exist_ok=True)
        folders.clear_folder(work, [])
        table = gather(plan, work, resources)
        network, record = _fitted(plan, table, work, bars)
        closure = replace(closure, network=network)
        for stage in stages:
            closure, moved = stage.run(closure, typical_rows(table, plan.seed), work, resources)
            record.setdefault("calibration", []).append(moved)
    record |= {
        "eddyfold": __version__,
        "recipe": written.model_dump(exclude_defaults=True, exclude={"closure", "meanings"}),
    }

    def write(model: AnyNetwork | Surrogate, **more: float) -> None:
        model.save(model_file)
        formula_keys = closure.formulas.model_dump(include=set(ViscosityFormulas.model_fields))
        file = {"version": 1, "description": plan.description, "network": model_file.name, **formula_keys}
        file |= {"meanings": plan.meanings} if plan.meanings else {}
        write_text(closure_file, tomli_w.dumps(file | {"training": more | record}))

    # The network took most of the time, so it is saved before the surrogate is fitted.
    assert closure.network
    unfinished.touch()
    write(closure.network)
    samples = [sample for case in cases for sample in sample_run(case, closure, resources.threads, bars)]
    with bars.working("Fitting the surrogate"):
        start = perf_counter()
        surrogate = fit_surrogate(closure.network, samples, plan.surrogate.tolerance, seed=plan.seed)
    write(surrogate, fit_seconds=round(perf_counter() - start, 1))
    if plan.formula:
        with bars.working("Searching for a formula"):
            found = explain(
                closure_file, tolerance=plan.surrogate.tolerance, seed=plan.seed, **plan.formula.model_dump()
            )
        found.save(folder / f"{name}_formula.toml")
    unfinished.unlink()
    return closure_file
