"""Fitting a closure's surrogate to the inputs that flows give it, with the tolerance applied to ν_t."""

import hashlib
import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from solver.case.case import Case
from solver.case.fingerprints import NUMERICS_VERSION, file_hashes
from solver.grid.ranks import ALONE, Ranks
from solver.physics.closures.definition import Closure, load_closure
from solver.physics.closures.learned import Learned
from solver.physics.wall_law import WallLaw, wall_law_of
from solver.runs.audit import Sample, random_nodes, sample
from solver.runs.march import March, Row
from solver.runs.progress import Bars
from solver.runs.simulation import Simulation
from solver.runs.wall_audit import sample_walls
from solver.version import __version__
from surrogate_net.arrays import Array
from surrogate_net.codegen.cache import cache_folder, read_checked, write_checked
from surrogate_net.errors import InputError
from surrogate_net.network.network import AnyNetwork
from surrogate_net.network.surrogate import Surrogate

log = logging.getLogger("eddyfold")

_INTERVALS, _NODES, _ROWS = 20, 8192, 400_000
# Of the tolerance: the audit's small sample scatters, and other flows differ from the sampled ones.
_MARGIN = 0.7
_MAX_LOOSENING, _MAX_FALLBACK = 3, 0.0005
_SHORT_RUN = 600  # steps
# The keys of a case that change neither its flow nor the fit.
_INCIDENTAL: Any = {
    "name": True,
    "output": True,
    "statistics": {"start", "every", "probes"},
    "closure": {"name", "mode"},
}


def _sample_cells(simulation: Simulation) -> Sample:
    return sample(simulation, random_nodes(simulation, _NODES, stream=4))


def sampled(
    rows: Iterable[Row], march: March, samples: list[Sample], take: Callable[[Simulation], Sample] = _sample_cells
) -> Iterator[Row]:
    """Pass on the rows of a march, and add to `samples` at even intervals through it."""
    taken = -1
    for row in rows:
        if (due := int(march.fraction_done * _INTERVALS)) > taken:
            samples.append(take(march.simulation))
            taken = due
        yield row


def fitting_rows(network: AnyNetwork, samples: Sequence[Sample], seed: int) -> Array:
    """Half the rows are drawn evenly, and half by how far an error in the outputs would move their results."""
    rng, rows = np.random.default_rng(seed), []
    for seen in samples:
        outputs = network(seen.inputs)
        nudged = outputs + 1e-3 * (np.abs(outputs).mean(axis=0) + 1e-12)
        changes = (seen.results(nudged) - seen.results(outputs)) ** 2
        leverage = np.sum(changes / np.maximum(changes.sum(axis=1, keepdims=True), 1e-300), axis=0)
        chances = 1 / len(outputs) + (leverage / leverage.sum() if leverage.any() else 0 * leverage)
        rows.append(rng.choice(seen.inputs, _ROWS // len(samples), p=chances / chances.sum()))
    return np.vstack(rows)


def fit_surrogate(
    network: AnyNetwork, samples: Sequence[Sample], tolerance: float, method: str = "auto", seed: int = 0, **more: Any
) -> Surrogate:
    """The cheapest surrogate whose results are within `tolerance` on each of the samples. `more` is for `simplify`."""
    from surrogate_net.simplifier.search import simplify  # slow to import, and most runs fit nothing

    exact = [seen.results(network(seen.inputs)) for seen in samples]

    def accept(model: Callable[[Array], Array]) -> bool:
        pairs = zip(samples, exact, strict=True)
        return all(seen.error(seen.results(model(seen.inputs)), right) <= _MARGIN * tolerance for seen, right in pairs)

    rows = fitting_rows(network, samples, seed)
    # ν_t's error is measured against its size, and the simplifier's against the outputs' spread.
    outputs = network(rows)
    size_over_spread = np.min(np.sqrt(np.mean(outputs**2, axis=0)) / np.maximum(outputs.std(axis=0), 1e-30))
    on_outputs = min(tolerance * float(np.clip(_MARGIN * size_over_spread, 1, _MAX_LOOSENING)), 0.5)
    more |= {"max_fallback": _MAX_FALLBACK, "accept": accept, "seed": seed}
    return simplify(network, rows, on_outputs, method, interactive=False, **more)  # half a search must not be cached


def sample_run(case: Case, closure: Closure, threads: int | None, bars: Bars, ranks: Ranks = ALONE) -> list[Sample]:
    """What the closure sees through a run with the exact network."""
    samples: list[Sample] = []
    march = March(Simulation(case.with_settings({"closure.mode": "exact"}), threads, closure, ranks=ranks))
    for _ in sampled(bars.follow(f"Sampling {case.name}", march), march, samples):
        pass
    return samples


def _sample_walls(case: Case, closure: Closure, threads: int | None, bars: Bars, ranks: Ranks) -> list[Sample]:
    """What the wall law sees through a short run with the exact networks."""
    samples: list[Sample] = []
    march = March(Simulation(_short(case).with_settings({"closure.mode": "exact"}), threads, closure, ranks=ranks))
    for _ in sampled(bars.follow(f"Sampling {case.name}", march), march, samples, partial(sample_walls, count=_NODES)):
        pass
    return samples


def fit_to_case(
    network: AnyNetwork,
    case: Case,
    tolerance: float,
    method: str,
    seed: int,
    threads: int | None,
    bars: Bars,
    **options: Any,
) -> Surrogate:
    """Fit the surrogate of the case's wall law, if `network` is that one's, on a short run.

    Otherwise put it in the formulas of the case's closure, and fit that one's.
    """
    given, law = load_closure(case.closure.name), wall_law_of(case)
    if law and law.network and law.network.hash == network.hash:
        samples = _sample_walls(case, given, threads, bars, ALONE)
        return _fit(law, samples, tolerance, bars, method=method, seed=seed, **options)
    same = given.network is not None and given.network.hash == network.hash
    if not same and network.input_names != tuple(given.formulas.inputs):
        raise InputError(
            f"the closure {given.name!r} is not for this network, so the case cannot give its inputs; "
            "add --closure with a closure file that names it"
        )
    closure = replace(given, network=network, surrogate=None)
    samples = sample_run(_short(case), closure, threads, bars)
    return _fit(closure, samples, tolerance, bars, method=method, seed=seed, **options)


def _short(case: Case) -> Case:
    return case.with_settings(
        {"time.steps": min(_SHORT_RUN if case.time.steps is None else case.time.steps, _SHORT_RUN)}
    )


def _fit(closure: Learned[Any], samples: list[Sample], tolerance: float, bars: Bars, **options: Any) -> Surrogate:
    assert closure.network is not None
    network = closure.network.with_names(list(closure.formulas.inputs), closure.formulas.outputs)
    with bars.working(f"Fitting the surrogate of {closure.name}"):
        return fit_surrogate(network, samples, tolerance, **options)


def _with_fitted[Kind: Learned[Any]](
    given: Kind, case: Case, key: str, sampling: Callable[[], list[Sample]], bars: Bars, ranks: Ranks
) -> Kind:
    """If it needs a surrogate and has none, one is fitted on a short run, or comes from the cache.

    The cache is keyed by the case too, so that no result depends on which cases were run before.
    """
    if given.network is None or given.surrogate or case.closure.mode != "surrogate":
        return given
    key = __version__ + given.hash + key + _short(case).model_dump_json(exclude=_INCIDENTAL)
    key += repr((NUMERICS_VERSION, file_hashes(case)))
    path = cache_folder() / "surrogates" / f"{hashlib.sha256(key.encode()).hexdigest()[:24]}.json"
    if not (stored := ranks.from_first(lambda: read_checked(path))):
        samples = sampling()

        def fit() -> bytes:
            made = _fit(given, samples, case.closure.tolerance, bars, seed=case.seed).to_json().encode()
            write_checked(path, made)
            return made

        stored = ranks.from_first(fit)
    ready = given.with_surrogate(stored.decode())
    if ready.surrogate and ready.surrogate.approximation is None:
        log.warning("the network of %r runs exact: %s", given.name, ready.surrogate.description)
    return ready


def ready_closure(case: Case, threads: int | None, bars: Bars, ranks: Ranks = ALONE) -> Closure:
    """The case's closure, with any surrogate that it needs."""
    closure = load_closure(case.closure.name)
    return _with_fitted(closure, case, "", lambda: sample_run(_short(case), closure, threads, bars, ranks), bars, ranks)


def ready_wall_law(case: Case, threads: int | None, bars: Bars, ranks: Ranks = ALONE) -> WallLaw | None:
    """The same for its wall law, if it has one."""
    if (law := wall_law_of(case)) is None or law.network is None:
        return law
    closure = load_closure(case.closure.name)
    sampling = partial(_sample_walls, case, closure, threads, bars, ranks)
    return _with_fitted(law, case, closure.hash, sampling, bars, ranks)
