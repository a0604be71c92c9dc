"""The time of a step with each contender, measured in interleaved rounds that all start from one flow."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import partial
from time import perf_counter
from typing import Any
from unittest.mock import patch

import numpy as np

from solver.physics.closures.model import FREE_NETWORK, ClosureModel
from solver.runs.audit import audit
from solver.runs.progress import Bars
from solver.runs.simulation import Simulation
from surrogate_net.arrays import Array
from surrogate_net.timing import in_turns, spread

LABELS = {
    "libm": "Network, library exp",
    "exact": "Network, exact",
    "neuron": "Per-neuron surrogate",
    "surrogate": "Best surrogate",
    "formula": "Short formula",
    FREE_NETWORK: "A free network (ceiling)",
    "smagorinsky": "Smagorinsky",
}
ROUNDS = 15
_LONG_STEP = 0.015  # seconds, beside which cold caches do not count
_UPDATES_PER_ROUND, _GPU_GAIN = 600_000, 250
Start = tuple[Simulation, Mapping[str, Array], ClosureModel]


def labels(runs: Mapping[str, Any]) -> dict[str, str]:
    """Of those contenders that ran. Only some closures have a short formula."""
    return {name: label for name, label in LABELS.items() if name in runs}


def start_from(simulation: Simulation, state: Mapping[str, Array], kernel: ClosureModel) -> None:
    simulation.restore(state)
    simulation.closure = kernel
    simulation.closure.update()


def _parts(simulation: Simulation, dt: float) -> dict[str, float]:
    """The seconds of each part of one step, timed one after another. A real run fuses them."""
    seconds: dict[str, float] = defaultdict(float)
    times = [perf_counter()]

    def ending(part: str) -> None:
        simulation.backend.synchronise()
        times.append(perf_counter())
        seconds[part] += times[-1] - times[-2]

    def timed(before: str, part: str, method: Callable[..., None]) -> Callable[..., None]:
        def call(*arguments: float) -> None:
            ending(before)
            method(*arguments)
            ending(part)

        return call

    pressure, closure = simulation.pressure, simulation.closure
    with (
        patch.object(pressure, "project", timed("momentum", "pressure", pressure.project)),
        patch.object(closure, "update", timed("closure", "closure", closure.update)),
        patch.object(closure, "update_within_step", timed("closure", "closure", closure.update_within_step)),
    ):
        simulation.advance(dt)
    return seconds


def one_round(simulation: Simulation, steps: int) -> dict[str, float]:
    """Nanoseconds per cell and step. Like a run, it includes the measures and the audit's share."""
    dt = simulation.case.time.safety * min(simulation.measure().stable_step, 1e30)
    start = perf_counter()
    simulation.advance(dt)  # brings this contender's code and data into the caches
    if (first := perf_counter() - start) > _LONG_STEP and not simulation.device.gpu:
        steps, seconds = 1, {"total": first}
    else:
        start = perf_counter()
        for _ in range(steps):
            simulation.advance(dt)
        seconds = {"total": perf_counter() - start}
    seconds |= {part: steps * value for part, value in _parts(simulation, dt).items()}
    if simulation.closure.uses_surrogate:
        start = perf_counter()
        audit(simulation)
        share = (perf_counter() - start) * steps / simulation.case.closure.audit_every
        seconds["total"] += share
        seconds["closure"] += share
    return {part: 1e9 * value / (steps * simulation.grid.count) for part, value in seconds.items()}


def timed_from(start: Start) -> dict[str, float]:
    simulation = start[0]
    start_from(*start)
    updates = _UPDATES_PER_ROUND * (_GPU_GAIN if simulation.device.gpu else 1)
    return one_round(simulation, int(np.clip(updates / simulation.grid.count, 1, 20)))


def time_steps(starts: Mapping[str, Start], bars: Bars) -> dict[str, dict[str, Array]]:
    """For each contender, the time of each round: "total", "closure", "pressure" and "momentum"."""
    contenders = {name: partial(timed_from, start) for name, start in starts.items()}
    rounds = in_turns(contenders, bars.count("Timing in interleaved rounds", ROUNDS))
    return {name: {part: np.array([r[part] for r in found]) for part in found[0]} for name, found in rounds.items()}


def summarise(times: Mapping[str, Mapping[str, Array]]) -> dict[str, dict[str, Any]]:
    """Each contender's figures. The network's time is what its closure takes beyond one with a free network.

    Ratios and differences are taken within a round, so that a drift in the machine's speed cancels.
    """
    network = {name: parts["closure"] - times[FREE_NETWORK]["closure"] for name, parts in times.items()}
    network["smagorinsky"] = 0 * network["smagorinsky"]
    figures: dict[str, dict[str, Any]] = {}
    for name, parts in times.items():
        total, pressure, own = (float(np.median(t)) for t in (parts["total"], parts["pressure"], network[name]))
        figures[name] = {
            "ns_per_cell_step": total,
            "quartiles": spread(parts["total"]),
            "parts": {
                "network": max(own, 0),
                "stencils": total - pressure - max(own, 0),
                "pressure": pressure,
            },
            "speed_up_over_libm": spread(times["libm"]["total"] / parts["total"]),
            "speed_up_over_exact": spread(times["exact"]["total"] / parts["total"]),
            "cost_over_smagorinsky": spread(parts["total"] / times["smagorinsky"]["total"]),
            "network_time_removed": spread(1 - network[name] / np.maximum(network["exact"], 1e-9)),
        }
    return figures
