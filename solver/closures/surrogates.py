"""Fitting a closure's surrogate to the inputs that flows give it, with the tolerance applied to ν_t."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from solver.closures.audit import Sample, random_nodes, sample
from solver.closures.definition import Closure, load_closure
from solver.flow.simulation import Simulation
from solver.runs.march import March, Row
from solver.runs.progress import Bars
from solver.setup.case import Case
from surrogate_net.arrays import Array
from surrogate_net.errors import InputError
from surrogate_net.network.network import Network
from surrogate_net.simplifier.search import simplify
from surrogate_net.simplifier.surrogate import Surrogate

_INTERVALS, _NODES, _ROWS = 20, 8192, 400_000
# Of the tolerance: the audit's small sample scatters, and other flows differ from the sampled ones.
_MARGIN = 0.7
_MAX_LOOSENING, _MAX_FALLBACK = 3, 0.0005
_SHORT_RUN = 600  # steps


def sampled(rows: Iterable[Row], march: March, samples: list[Sample]) -> Iterator[Row]:
    """Pass on the rows of a march, and add to `samples` at even intervals through it."""
    taken = -1
    for row in rows:
        if (due := int(march.fraction_done * _INTERVALS)) > taken:
            samples.append(sample(march.simulation, random_nodes(march.simulation, _NODES, stream=4)))
            taken = due
        yield row


def fitting_rows(network: Network, samples: Sequence[Sample], seed: int) -> Array:
    """Half the rows are drawn evenly, and half by how far an error in the outputs would move their ν_t."""
    rng, rows = np.random.default_rng(seed), []
    for seen in samples:
        outputs = network(seen.inputs)
        nudged = outputs + 1e-3 * (np.abs(outputs).mean(axis=0) + 1e-12)
        leverage = (seen.eddy_viscosity(nudged) - seen.eddy_viscosity(outputs)) ** 2
        chances = 1 / len(outputs) + (leverage / leverage.sum() if leverage.any() else 0 * leverage)
        rows.append(rng.choice(seen.inputs, _ROWS // len(samples), p=chances / chances.sum()))
    return np.vstack(rows)


def fit_surrogate(
    network: Network, samples: Sequence[Sample], tolerance: float, method: str = "auto", seed: int = 0
) -> Surrogate:
    """The cheapest surrogate whose ν_t is within `tolerance` on each of the samples."""
    exact = [seen.eddy_viscosity(network(seen.inputs)) for seen in samples]

    def accept(model: Callable[[Array], Array]) -> bool:
        return all(s.error(model, nu_t) <= _MARGIN * tolerance for s, nu_t in zip(samples, exact, strict=True))

    rows = fitting_rows(network, samples, seed)
    # ν_t's error is measured against its size, and the simplifier's against the outputs' spread.
    outputs = network(rows)
    size_over_spread = np.min(np.sqrt(np.mean(outputs**2, axis=0)) / np.maximum(outputs.std(axis=0), 1e-30))
    on_outputs = min(tolerance * float(np.clip(_MARGIN * size_over_spread, 1, _MAX_LOOSENING)), 0.5)
    return simplify(network, rows, on_outputs, method, max_fallback=_MAX_FALLBACK, accept=accept, seed=seed)


def sample_run(case: Case, closure: Closure, threads: int | None, bars: Bars) -> list[Sample]:
    """What the closure sees through a run with the exact network."""
    samples: list[Sample] = []
    march = March(Simulation(case.with_settings({"closure.mode": "exact"}), threads, closure))
    for _ in sampled(bars.follow(f"Sampling {case.name}", march), march, samples):
        pass
    return samples


def fit_to_case(
    network: Network, case: Case, tolerance: float, method: str, seed: int, threads: int | None, bars: Bars
) -> Surrogate:
    """Put `network` in the formulas of the case's closure, and fit its surrogate on a short run."""
    given = load_closure(case.closure.name)
    same = given.network is not None and given.network.hash == network.hash
    if not same and network.input_names != tuple(given.formulas.inputs):
        raise InputError(
            f"the closure {given.name!r} is not for this network, so the case cannot give its inputs; "
            "add --closure with a closure file that names it"
        )
    network = network.with_names(list(given.formulas.inputs), given.formulas.outputs)
    closure = Closure(given.name, given.formulas, network)
    samples = sample_run(case.with_settings({"time.steps": case.time.steps or _SHORT_RUN}), closure, threads, bars)
    with bars.working("Fitting and probing candidates"):
        return fit_surrogate(network, samples, tolerance, method, seed)
