"""Calibration inside the running solver, on the statistics of a scoreboard's calibration cases."""

from __future__ import annotations

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from solver.closures.definition import Closure
from solver.errors import RunError
from solver.flow.simulation import Simulation
from solver.runs import output
from solver.runs.running import finish
from solver.scoring.batch import Job, misfits
from solver.scoring.board import Entry, load_board
from solver.scoring.means import Means
from solver.scoring.misfit import Misfit
from solver.scoring.scoring import energies
from solver.scoring.store import Store, key_of
from solver.setup.case import Case, dotted
from solver.training.kalman import Ensemble
from solver.training.recipe import CalibrationKeys
from solver.training.tilting import TiltedFile
from surrogate_net.arrays import Array
from surrogate_net.errors import InputError, unknown
from surrogate_net.files import reading

# A member's surrogate need only be near its network, and its seeds must not be those that are scored.
_MEMBER_SETTINGS = {"closure.mode": "surrogate", "closure.tolerance": 1.0, "closure.audit_every": 10**9}
_FIRST_SEED = 1000


class Calibration:
    """Making one checks its keys, and runs nothing."""

    def __init__(self, keys: CalibrationKeys, seed: int) -> None:
        self._keys, self._seed = keys, seed
        self._board, _, every = load_board(keys.board)
        allowed = {entry.name: entry for entry in every if entry.group == "calibration"}
        self._cases: dict[Entry, Case] = {}
        for name, own in keys.cases.items():
            with reading("calibration.cases"):
                if name not in allowed:
                    raise unknown("calibration case", name, allowed)
                self._cases[allowed[name]] = allowed[name].case.with_settings(dotted(own.settings) | _MEMBER_SETTINGS)
        if keys.members < 2 * (len(keys.terms) + 1):
            raise InputError(f"calibration.members: a constant and these terms need {2 * len(keys.terms) + 2} or more")

    def _start(self, entry: Entry, closure: Closure, before: Path, path: Path, means: Means) -> Case:
        """Members of a case that averages over time share a developed flow, which follows the ensemble's mean."""
        case, start = self._cases[entry], entry.case.statistics.start
        if not start:
            return case
        if not path.exists():
            settings = {"time.end": start, "statistics": {}} | ({"initial.run": str(before)} if before.exists() else {})
            with means.bars.working(f"Developing {entry.name}"):
                simulation = Simulation(case.with_settings(settings), 1, closure, device=means.device)
                output.write_fields(finish(simulation).fields, path)
        return case.with_settings({"initial.run": str(path)})

    def run(self, closure: Closure, whitening: Array, work: Path, means: Means) -> dict[str, Any]:
        """The terms' weights, and each iteration's mean errors. Finished iterations are kept in `work`."""
        keys, entries, formulas = self._keys, list(self._cases), closure.formulas.model_dump()
        energy = energies(entries, Store(self._board), means)
        measures = [entry.flow.model_dump(include={"figures", "profile", "fine"}) for entry in entries]
        own = keys.model_dump(exclude={"iterations", "board"})
        stem = f"calibration_{key_of(closure.hash, own, *self._cases.values(), measures, self._seed)}"

        def tilt(member: Array) -> Closure:
            weights = (whitening @ member).tolist()
            return replace(closure, formulas=TiltedFile(**formulas, terms=keys.terms, weights=weights))

        ensemble, errors = Ensemble.prior(len(whitening), keys.spread), []
        for number in range(keys.iterations):
            if not (path := work / f"{stem}_{number}.json").exists():
                cases = {}
                for n, entry in enumerate(entries):
                    before, flow = (work / f"{stem}_{number + step}_start_{n}.nc" for step in (-1, 0))
                    start = self._start(entry, tilt(ensemble.mean), before, flow, means)
                    cases[entry] = start.with_settings({"seed": _FIRST_SEED + number})
                members = ensemble.members(keys.members, np.random.default_rng([self._seed, number]))
                jobs = [Job(e, case, c, energy[e.name]) for c in map(tilt, members) for e, case in cases.items()]
                found = list(misfits(f"Calibrating, {number + 1} of {keys.iterations}", jobs, means))
                output.write_json(self._finished(members, found), path)
            with reading(path):
                done = json.loads(path.read_bytes())
            ensemble = ensemble.updated(np.array(done["members"]), np.array(done["residuals"]), keys.spread)
            errors.append(done["errors"])
        return {"weights": (whitening @ ensemble.mean).tolist(), "errors": errors}

    def _finished(self, members: Array, found: list[Misfit | str]) -> dict[str, Any]:
        """Members with a run that failed are left out."""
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
