"""How far runs lie from their references. Each measure of a case counts equally in its error."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from solver.case.case import Case
from solver.errors import RunError
from solver.physics.closures.definition import Closure
from solver.runs.running import finish
from solver.runs.simulation import Simulation
from solver.runs.statistics.channel import wall_units
from solver.runs.statistics.headline import spectrum_misfit
from solver.runs.stored import Result
from solver.studies.scoring.board import Entry
from solver.studies.scoring.references import at_intervals
from surrogate_net.arrays import Array


class Misfit(NamedTuple):
    """For each measure, its relative residuals and their standard errors within the run."""

    measures: dict[str, tuple[Array, Array]]
    left_surrogate: bool

    def joined(self, part: int = 0) -> Array:
        """The residuals in one vector, whose norm is the case's error. With `part` 1, their standard errors."""
        found = [pair[part] / np.sqrt(len(pair[0]) * len(self.measures)) for pair in self.measures.values()]
        return np.concatenate(found)


def _measures(entry: Entry, case: Case, result: Result, energy: Sequence[float]) -> dict[str, tuple[Array, Array]]:
    flow, summary, errors = entry.flow, result.summary, result.summary["sampling_errors"]
    found: dict[str, tuple[Any, Any]] = {}
    for name in [*flow.figures, *["re_tau"] * bool(flow.profile)]:
        if name not in errors:
            raise RunError(f"the run gives no {name}, only: {', '.join(errors) or 'its series'}")
    for name, published in flow.figures.items():
        found[name] = summary[name] / published - 1, (errors[name] or 0) / abs(published)
    if flow.profile and result.statistics is not None:
        ours = wall_units(case, result.statistics, summary["re_tau"], errors["re_tau"])
        speed, error = (
            np.interp(flow.profile.y_plus, ours["y_plus"], values) / flow.profile.u_plus
            for values in (ours["u_plus"], ours.get("u_plus_error", 0 * ours["u_plus"]))
        )
        found["profile"] = speed - 1, error
    if entry.has_spectra and result.statistics is not None:
        found["spectrum"] = spectrum_misfit(case, result.statistics), 0
    if len(energy):
        history = at_intervals(result.series["time"], result.series["kinetic_energy"])
        for order, name in enumerate(("energy", "decay_rate")):
            value, right = np.diff(history, order), np.diff(energy, order)
            found[name] = (-1) ** order * (value - right) / np.sqrt(np.mean(np.square(right))), 0
    return {name: (np.atleast_1d(value), error + 0 * np.atleast_1d(value)) for name, (value, error) in found.items()}


def misfit(entry: Entry, case: Case, closure: Closure, energy: Sequence[float], device: str = "cpu") -> Misfit | str:
    """Of one run on one thread, or the reason that it failed. `energy` is the filtered reference, if there is one."""
    try:
        result = finish(Simulation(case, 1, closure, device=device))
        return Misfit(_measures(entry, case, result, energy), result.summary["exact_from_step"] is not None)
    except RunError as error:
        return str(error)


def score_of(runs: Sequence[Misfit | str]) -> dict[str, Any]:
    """The error of the mean over the runs. Its sampling error is what a perfect closure would score."""
    if failures := [run for run in runs if isinstance(run, str)]:
        return {"error": None, "sampling_error": None, "failure": failures[0]}
    good = [run for run in runs if isinstance(run, Misfit)]
    residuals = np.array([run.joined() for run in good])
    noise = residuals.std(axis=0, ddof=1) / np.sqrt(len(good)) if len(good) > 1 else good[0].joined(1)
    return {
        "error": float(np.linalg.norm(residuals.mean(axis=0))),
        "sampling_error": float(np.linalg.norm(noise)),
        "left_surrogate": any(run.left_surrogate for run in good),
        "residuals": {
            name: np.mean([run.measures[name][0] for run in good], axis=0).round(5).tolist()
            for name in good[0].measures
        },
    }
