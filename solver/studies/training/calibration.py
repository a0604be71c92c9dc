"""Calibration inside the running solver, on the statistics of a scoreboard's calibration cases."""

import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from solver.case.case import Case, dotted
from solver.case.fingerprints import NUMERICS_VERSION
from solver.errors import RunError
from solver.physics.closures.definition import Closure
from solver.physics.closures.formulas import ViscosityFormulas
from solver.runs import output
from solver.runs.running import finish
from solver.runs.simulation import Simulation
from solver.studies.scoring.batch import Job, misfits
from solver.studies.scoring.board import Entry, load_board
from solver.studies.scoring.misfit import Misfit
from solver.studies.scoring.resources import Resources
from solver.studies.scoring.scoring import energies
from solver.studies.scoring.store import Store, key_of
from solver.studies.training.fitting import refit
from solver.studies.training.kalman import Ensemble
from solver.studies.training.logit_correction import CorrectedClosureFile, correction_formula, whitening
from solver.studies.training.recipe import CalibrationKeys, Recipe
from surrogate_net.arrays import Array
from surrogate_net.errors import unknown
from surrogate_net.files import reading
from surrogate_net.formats.loading import load
from surrogate_net.network.network import Network, chain_of
from surrogate_net.network.surrogate import Surrogate
from surrogate_net.simplifier.search import simplify
from surrogate_net.symbolic.parse import parse

# An ensemble member's surrogate need only be roughly right, and its seeds must differ from the scoreboard's.
_MEMBER_SETTINGS = {"closure.mode": "surrogate", "closure.tolerance": 1.0, "closure.audit_every": 10**9}
_FIRST_SEED, _ROUGH_TOLERANCE = 1000, 0.03
_ClosureOfMember = Callable[[Array], Closure]


def _constants(formulas: ViscosityFormulas, names: Sequence[str]) -> Array:
    for name in names:
        if name not in formulas.definitions:
            raise unknown("definition", name, formulas.definitions)
    return np.array([parse(formulas.definitions[name], {}).value for name in names], float)


def _rough_surrogate(network: Network, rows: Array, work: Path, resources: Resources) -> Surrogate:
    if not (path := work / f"surrogate_{network.hash[:20]}.json").exists():
        with resources.bars.working("Fitting a surrogate to calibrate"):
            simplify(network, rows, _ROUGH_TOLERANCE, max_fallback=0.005, interactive=False).save(path)
    surrogate = load(path)
    assert isinstance(surrogate, Surrogate)
    return surrogate


class Calibration:
    """One stage of calibration. The constructor checks its keys, and `run` does the work."""

    def __init__(self, recipe: Recipe, keys: CalibrationKeys) -> None:
        self._recipe, self._keys, self._names = recipe, keys, [*recipe.closure.inputs, *recipe.closure.outputs]
        correction_formula(keys.terms, self._names, None)
        with reading("calibration.constants"):
            _constants(recipe.closure, keys.constants)
        self._board, _, every = load_board(keys.board)
        allowed = {entry.name: entry for entry in every if entry.group == "calibration"}
        self._cases: dict[Entry, Case] = {}
        for name, own in keys.cases.items():
            with reading("calibration.cases"):
                if name not in allowed:
                    raise unknown("calibration case", name, allowed)
                self._cases[allowed[name]] = allowed[name].case.with_settings(dotted(own.settings) | _MEMBER_SETTINGS)

    def run(self, closure: Closure, rows: Array, work: Path, resources: Resources) -> tuple[Closure, dict[str, Any]]:
        """The calibrated closure, without a surrogate, and a record. `rows` are typical inputs of its network."""
        assert closure.network
        keys, formulas, network = self._keys, closure.formulas, chain_of(closure.network, "calibration")
        rows = np.hstack([rows, network.predict(rows)])
        basis, start = whitening(keys.terms, self._names, rows), _constants(formulas, keys.constants)
        fast = replace(closure, surrogate=_rough_surrogate(network, rows[:, :-1], work, resources))

        def values(member: Array) -> tuple[list[float], dict[str, float]]:
            weights, changes = np.split(member, [len(basis)])
            return (basis @ weights).tolist(), dict(zip(keys.constants, (start + changes).tolist(), strict=True))

        def closure_of(member: Array) -> Closure:
            weights, constants = values(member)
            file = CorrectedClosureFile(**formulas.model_dump(), terms=keys.terms, weights=weights, constants=constants)
            return replace(fast, formulas=file)

        best, errors = self._invert(closure, closure_of, work, resources)
        weights, constants = values(best)
        record: dict[str, Any] = {"errors": errors}
        if keys.terms:
            record["weights"] = {term: round(weight, 3) for term, weight in zip(keys.terms, weights, strict=True)}
            with resources.bars.working("Training the calibration in"):
                wanted = correction_formula(keys.terms, self._names, weights).predict(rows)
                network, error = refit(self._recipe, network, rows[:, :-1], wanted)
            record["refit_error"] = round(error, 5)
        definitions = formulas.definitions | {name: f"{value:.4g}" for name, value in constants.items()}
        return Closure(closure.name, formulas.model_copy(update={"definitions": definitions}), network), record

    def _start(self, entry: Entry, closure: Closure, before: Path, path: Path, resources: Resources) -> Case:
        """Members of a case that averages over time share a developed flow, which follows the ensemble's mean."""
        case, start = self._cases[entry], entry.case.statistics.start
        if not start:
            return case
        if not path.exists():
            settings = {"time.end": start, "statistics": {}} | ({"initial.run": str(before)} if before.exists() else {})
            with resources.bars.working(f"Developing {entry.name}"):
                simulation = Simulation(case.with_settings(settings), 1, closure, device=resources.device)
                output.write_fields(finish(simulation).fields, path)
        return case.with_settings({"initial.run": str(path)})

    def _invert(
        self, closure: Closure, closure_of: _ClosureOfMember, work: Path, resources: Resources
    ) -> tuple[Array, list[dict[str, float]]]:
        """The ensemble's final mean, and each iteration's mean errors. Finished iterations are kept in `work`."""
        keys, entries = self._keys, list(self._cases)
        energy = energies(entries, Store(self._board), resources)
        measures = [entry.flow.model_dump(include={"figures", "profile", "fine"}) for entry in entries]
        own = keys.model_dump(exclude={"iterations", "board"})
        key = key_of(closure.hash, own, *self._cases.values(), measures, energy, self._recipe.seed, NUMERICS_VERSION)
        stem = f"calibration_{key}"
        ensemble, errors = Ensemble.prior(len(keys.terms) + len(keys.constants), keys.spread), []
        for number in range(keys.iterations):
            if not (path := work / f"{stem}_{number}.json").exists():
                cases = {}
                for n, entry in enumerate(entries):
                    before, flow = (work / f"{stem}_{number + step}_start_{n}.nc" for step in (-1, 0))
                    start = self._start(entry, closure_of(ensemble.mean), before, flow, resources)
                    cases[entry] = start.with_settings({"seed": _FIRST_SEED + number})
                members = ensemble.members(keys.members, np.random.default_rng([self._recipe.seed, number]))
                jobs = [Job(e, case, c, energy[e.name]) for c in map(closure_of, members) for e, case in cases.items()]
                found = list(misfits(f"Calibrating, {number + 1} of {keys.iterations}", jobs, resources))
                output.write_json(self._finished(members, found), path)
            with reading(path):
                done = json.loads(path.read_bytes())
            ensemble = ensemble.updated(np.array(done["members"]), np.array(done["residuals"]), keys.spread)
            errors.append(done["errors"])
        return ensemble.mean, errors

    def _finished(self, members: Array, found: list[Misfit | str]) -> dict[str, Any]:
        """The record of an iteration: parameters, scaled residuals and errors, without members whose run failed."""
        count, names = len(self._cases), self._keys.cases
        runs = [[run for run in found[n : n + count] if isinstance(run, Misfit)] for n in range(0, len(found), count)]
        good = [n for n, own in enumerate(runs) if len(own) == count]
        if len(good) <= members.shape[1]:
            failure = next(run for run in found if isinstance(run, str))
            raise RunError(f"too many members failed to calibrate; try a lower calibration.spread. One said: {failure}")
        cases = {name: np.array([runs[n][c].joined() for n in good]) for c, name in enumerate(names)}
        return {
            "members": members[good].tolist(),
            "residuals": np.hstack([values / names[name].scale for name, values in cases.items()]).tolist(),
            "errors": {name: round(float(np.linalg.norm(values.mean(axis=0))), 4) for name, values in cases.items()},
        }
