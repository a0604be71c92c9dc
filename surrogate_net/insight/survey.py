"""Error against time for all the candidates of one search, so that the user can pick another."""

import csv
import io
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from surrogate_net.errors import InputError
from surrogate_net.files import write_figure, write_text
from surrogate_net.network.network import AnyNetwork
from surrogate_net.network.surrogate import Surrogate, price
from surrogate_net.notebook import Shown
from surrogate_net.simplifier.pool import Candidate, CandidatePool
from surrogate_net.symbolic.formula import Formula
from surrogate_net.timing import interleaved, per_row, spread

_ROWS, _ROUNDS = 8192, 15
_WORST_SHOWN = 0.3
# Candidates that take long to guard or to compile are only modelled: a share of the budget, and a formula's cost.
_GUARDING_SHARE, _LONGEST_COMPILED = 0.05, 2000


class Entry(NamedTuple):
    """Times are nanoseconds per row. A measured entry has its guard, and its scores on the test rows."""

    number: int
    method: str
    description: str
    error: float
    max_error: float
    fallback_fraction: float | None
    cost: float
    modelled_ns: float
    measured_ns: float | None
    speed_over_exact: float | None
    chosen: bool


@dataclass(frozen=True)
class Survey(Shown):
    entries: list[Entry]
    exact_ns: float
    tolerance: float
    precision: str
    gain: dict[str, float]  # of the chosen surrogate over the exact network: median and quartiles

    def __str__(self) -> str:
        lines = [f"{'pick':>5} {'error':>7} {'largest':>8} {'fall back':>10} {'ns/row':>8} {'speed':>7}  form"]
        for entry in sorted((e for e in self.entries if e.measured_ns), key=lambda e: -e.error):
            lines.append(
                f"{'*' * entry.chosen + str(entry.number):>5} {entry.error:7.2%} {entry.max_error:8.1%} "
                f"{entry.fallback_fraction:10.3%} {entry.measured_ns:8.2f} {entry.speed_over_exact:6.1f}x  "
                f"{entry.description}"
            )
        lines.append(f"{'':>5} {0:7.0%} {'':>19} {self.exact_ns:8.2f} {1:6.1f}x  the exact network")
        return "\n".join([*lines, f"Measured in {self.precision} on one thread, with guard and fall-back."])

    def figure(self) -> Figure:
        figure = Figure((8, 4.8), layout="constrained")
        axes = figure.subplots()
        for colour, method in enumerate(dict.fromkeys(entry.method for entry in self.entries)):
            own = [entry for entry in self.entries if entry.method == method and entry.error < _WORST_SHOWN]
            for entry in own:
                place = entry.measured_ns or entry.modelled_ns, 100 * max(entry.error, 1e-5)
                fill = "full" if entry.measured_ns else "none"
                axes.plot(*place, "*" if entry.chosen else "o", c=f"C{colour}", ms=6 + 9 * entry.chosen, fillstyle=fill)
                if entry.measured_ns:
                    axes.annotate(str(entry.number), place, (-7, -10), textcoords="offset points", ha="right")
            axes.plot([], [], "o", c=f"C{colour}", label=method if own else None)
        axes.axvline(self.exact_ns, color="black", label="exact network")
        axes.axhline(100 * self.tolerance, color="grey", linestyle=":", label="tolerance")
        axes.set(xscale="log", yscale="log", xlabel=f"ns per row, {self.precision}", ylabel="RMS error over spread (%)")
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
            axis.set(major_formatter="{x:g}", minor_formatter="")
        axes.set_title("Filled: measured, with guard. Hollow: modelled, without fall-back. Star: chosen.", fontsize=10)
        figure.legend(loc="outside right upper", frameon=False)
        return figure

    def save(self, table: Path, plot: Path) -> None:
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows([Entry._fields, *self.entries])
        write_text(table, text.getvalue())
        write_figure(self.figure(), plot)


def _pool(surrogate: Surrogate) -> CandidatePool:
    if not isinstance(surrogate.pool, CandidatePool):
        raise InputError("a saved surrogate does not keep the other candidates; simplify its network again")
    return surrogate.pool


def pick(surrogate: Surrogate, number: int) -> Surrogate:
    """The candidate of that number in the survey, guarded at a tolerance that it meets."""
    pool = _pool(surrogate)
    if not 1 <= number <= len(pool.candidates):
        raise InputError(f"there are {len(pool.candidates)} candidates, and no number {number}")
    if (found := pool.admit(pool.candidates[number - 1], prove=True)) is None:
        raise InputError(
            f"candidate {number} errs too much in places to be guarded, or could not be proved; pick another"
        )
    return found


def _front(candidates: list[Candidate], count: int) -> list[Candidate]:
    """Up to `count` candidates on the Pareto front of cost and error, evenly spaced in the logarithm of error."""
    front: list[Candidate] = []
    for candidate in sorted(candidates, key=lambda c: price(c.body)):
        if candidate.score.error < (0.95 * front[-1].score.error if front else _WORST_SHOWN / 2):
            front.append(candidate)
    if len(front) <= count:
        return front
    errors = np.log([max(candidate.score.error, 1e-6) for candidate in front])
    return [front[n] for n in {int(np.abs(errors - aim).argmin()) for aim in np.linspace(errors[-1], errors[0], count)}]


def survey(surrogate: Surrogate, measured: int = 4, precision: str = "float32") -> Survey:
    """Time the surrogate, the exact network and up to `measured` other good candidates. The rest are modelled."""
    pool, network = _pool(surrogate), surrogate.network
    body = surrogate.approximation and surrogate.approximation.body
    chosen = next((candidate for candidate in pool.candidates if candidate.body is body), None)
    others = _front([candidate for candidate in pool.candidates if candidate is not chosen], measured)
    budget, ready = pool.problem.budget, {}
    end = budget.spent + _GUARDING_SHARE * budget.seconds
    for candidate in sorted(others, key=lambda c: c.cost):
        is_long = isinstance(candidate.body, Formula) and candidate.body.cost > _LONGEST_COMPILED
        if budget.spent < end and not is_long and (found := pool.admit(candidate)):
            ready[candidate] = found
    ready |= {chosen: surrogate} if chosen else {}
    rows = np.resize(pool.problem.test.x, (_ROWS, network.inputs)).astype(precision)
    forms: dict[Candidate | None, Surrogate | AnyNetwork] = {None: network}
    forms.update(ready.items())
    times = interleaved({key: per_row(form, rows) for key, form in forms.items()}, _ROUNDS)
    medians = {key: float(np.median(found)) for key, found in times.items()}
    rates = [medians[key] / key.cost for key in ready] or [medians[None] / price(network)]

    def entry(number: int, candidate: Candidate) -> Entry:
        found, time = ready.get(candidate), medians.get(candidate)
        error, largest = (found.error, found.max_error) if found else candidate.score[:2]
        scores = error, largest, found.fallback_fraction if found else None
        cost = round(candidate.cost, 1)
        speed = time and medians[None] / time
        about = number, candidate.method, candidate.description
        return Entry(*about, *scores, cost, cost * float(np.median(rates)), time, speed, candidate is chosen)

    entries = [entry(*item) for item in enumerate(pool.candidates, 1)]
    return Survey(entries, medians[None], surrogate.tolerance, precision, spread(times[None] / times[chosen]))
