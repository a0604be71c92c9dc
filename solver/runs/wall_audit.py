"""The checks on a wall law's network in a run: its inputs against their ranges, and its surrogate's error."""

import logging
from collections.abc import Mapping
from typing import Any

import numpy as np

from solver.backends.machine import one_blas_thread
from solver.errors import RunError
from solver.runs.audit import AUDITED_NODES, LARGEST_ERROR, Sample, report_failure
from solver.runs.extrapolation import MOST, against_ranges
from solver.runs.simulation import Simulation
from surrogate_net.arrays import Array

log = logging.getLogger("eddyfold")

_SCRAMBLE = 1e3 * np.sqrt([2, 3, 5, 7])  # for x, y, z and the step


def _sampled(simulation: Simulation, count: int) -> tuple[Sample, Array]:
    """What the law sees at about so many of the walls' elements, and the stress that it gave there.

    They are chosen by their places and the step alone, so they do not depend on how the grid is shared out.
    """
    model, ranks = simulation.walls.law, simulation.ranks
    assert model is not None
    function = model.stress_function
    lots = np.sum(model.elements.firsts / simulation.grid.size * _SCRAMBLE[:3], axis=1)
    lots = (lots + simulation.steps * _SCRAMBLE[3]) % 1
    rows = np.flatnonzero(lots * ranks.sum(model.count) < count)
    seen = model.evaluate([*function.inputs, *function.parts], rows)
    table = np.vstack(ranks.each(np.column_stack([lots[rows], model.friction_velocities[rows] ** 2, seen])))
    _, stress, inputs, parts = np.hsplit(table[np.lexsort(table.T[::-1])], [1, 2, 2 + len(function.inputs)])
    return Sample(inputs, parts, function.ending, 0.0, 0.0), stress.T


def sample_walls(simulation: Simulation, count: int) -> Sample:
    return _sampled(simulation, count)[0]


class WallAudit:
    """`record` holds the worst figures so far, or None if the law has no network."""

    def __init__(self, simulation: Simulation, progress: Mapping[str, Any] | None) -> None:
        self._simulation, self._model, self._keys = simulation, simulation.walls.law, simulation.case.closure
        self.record: dict[str, Any] | None = None
        if self._model and self._model.law.network:
            self.record = dict.fromkeys(("audit_error", "exact_from_step", "fallback_fraction", "extrapolation"))
            if progress:
                self.record = progress["record"]
                law = self._model.law.with_surrogate(progress["surrogate"])
                simulation.walls.use(law, self._keys.mode if progress["record"]["exact_from_step"] is None else "exact")
        self._kept = self.record

    @property
    def progress(self) -> dict[str, Any] | None:
        """Without the figures of an audit that only the run's end called for, unless that one failed."""
        surrogate = self._model and self._model.law.surrogate
        return self._kept and {"record": self._kept, "surrogate": surrogate and surrogate.to_json()}

    def __call__(self) -> None:
        simulation, model = self._simulation, self._model
        if not (self.record and model and (model.uses_surrogate or model.law.ranges)):
            return
        seen, stored = _sampled(simulation, AUDITED_NODES)
        self.record = self.record | self._range_figures(seen, self.record["extrapolation"])
        if model.uses_surrogate:
            self.record |= self._surrogate_figures(seen, stored, self.record)
        if simulation.steps % self._keys.audit_every == 0 or self.record["exact_from_step"] == simulation.steps:
            self._kept = self.record

    def _range_figures(self, seen: Sample, worst: dict[str, Any] | None) -> dict[str, Any]:
        assert self._model is not None
        if not (law := self._model.law).ranges:
            return {}
        inputs = dict(zip(law.formulas.inputs, seen.inputs.T, strict=True))
        figures, finding = against_ranges(law, [inputs[name] for name in law.ranges], worst, "wall's elements")
        if finding and not self._keys.allow_extrapolation:
            raise RunError(
                f"at step {self._simulation.steps}, {finding}. Check the wall law's `inputs`, `scales` and `ranges`, "
                "or set closure.allow_extrapolation = true"
            )
        if finding and not (worst and worst["far_outside"] > MOST):
            log.warning("at step %d, %s", self._simulation.steps, finding)
        return {"extrapolation": figures}

    def _surrogate_figures(self, seen: Sample, stored: Array, worst: dict[str, Any]) -> dict[str, Any]:
        simulation, model, tolerance = self._simulation, self._model, self._keys.tolerance
        assert model is not None
        law, approximation = model.law, model.law.surrogate and model.law.surrogate.approximation
        assert law.network is not None
        with one_blas_thread(), np.errstate(all="ignore"):
            error = seen.error(stored, seen.results(law.network.predict(seen.inputs)))
        fallen = 1 - float(np.mean(approximation.trusts(seen.inputs))) if approximation else 0.0
        now = {"audit_error": min(error, LARGEST_ERROR), "fallback_fraction": fallen}
        figures: dict[str, Any] = {name: max(value, worst[name] or 0.0) for name, value in now.items()}
        if error > tolerance:
            report_failure(f"at step {simulation.steps} the stress from the wall law's surrogate", error, self._keys)
            simulation.walls.use(law, "exact")
            figures["exact_from_step"] = simulation.steps
        return figures
