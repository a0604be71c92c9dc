"""The scoreboard's table and its plot."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from solver.runs.output import aligned
from solver.studies.plotting.panels import panels, plain
from solver.studies.scoring.board import Entry
from surrogate_net.notebook import Shown

Score = dict[str, Any]


@dataclass(frozen=True)
class Standings(Shown):
    entries: list[Entry]
    rivals: list[str]
    scores: dict[str, dict[str, Score]]  # by closure, and then by case
    costs: dict[str, dict[str, float]]  # of a step, over one with no closure

    @property
    def groups(self) -> list[str]:
        return list(dict.fromkeys(entry.group for entry in self.entries))

    def _floored(self, closure: str, entry: Entry) -> float:
        """The error, raised to the combined sampling error and uncertainty of the reference."""
        score = self.scores[closure][entry.name]
        if score["error"] is None:
            return math.inf
        return max(score["error"], math.hypot(score["sampling_error"], entry.flow.uncertainty))

    def scale(self, entry: Entry) -> float:
        """The median of the rivals' errors, without the rival `none`."""
        classical = [name for name in self.rivals if name != "none"] or self.rivals
        return float(np.median([self._floored(name, entry) for name in classical]))

    def mean(self, closure: str, group: str) -> tuple[float, float]:
        """Of the scaled errors, with its sampling error. It is infinite if a run failed."""
        own = [(entry, self.scale(entry)) for entry in self.entries if entry.group == group]
        errors = [(self._floored(closure, entry), scale) for entry, scale in own]
        noise = [(self.scores[closure][entry.name]["sampling_error"] or 0) / scale for entry, scale in own]
        return float(np.mean([e if e == math.inf else e / s for e, s in errors])), math.hypot(*noise) / len(own)

    def best_rival(self, group: str) -> str:
        return min(self.rivals, key=lambda name: self.mean(name, group))

    @property
    def summary(self) -> dict[str, Any]:
        def finite(value: float) -> float | None:
            return value if math.isfinite(value) else None

        closures = {
            name: {
                "cost": self.costs.get(name),
                "means": {group: list(map(finite, self.mean(name, group))) for group in self.groups},
                "cases": {case: {k: v for k, v in s.items() if k != "residuals"} for case, s in scores.items()},
            }
            for name, scores in self.scores.items()
        }
        cases = {entry.name: {"group": entry.group, "scale": finite(self.scale(entry))} for entry in self.entries}
        return {"cases": cases, "closures": closures}

    def __str__(self) -> str:
        def cell(score: Score) -> str:
            if score["error"] is None:
                return "failed"
            return f"{100 * score['error']:.1f} ± {100 * score['sampling_error']:.1f}"

        rows, notes = [["error, in %", *self.scores]], []
        for group in self.groups:
            for name in (entry.name for entry in self.entries if entry.group == group):
                rows.append([name, *(cell(scores[name]) for scores in self.scores.values())])
            rows += [[f"{group}, scaled", *("{:.2f} ± {:.2f}".format(*self.mean(c, group)) for c in self.scores)], []]
            best = self.best_rival(group)
            for name in (name for name in self.scores if name not in self.rivals):
                ratio = self.mean(name, group)[0] / self.mean(best, group)[0]
                notes.append(f"{group}: {name} has {ratio:.2f} times the error of the best rival, {best}")
        costs = {name: f"{cost['median']:.2f}" for name, cost in self.costs.items()}
        rows.append(["cost of a step", *(costs.get(name, "") for name in self.scores)])
        for name, scores in self.scores.items():
            notes += [f"{name} failed in {case}: {s['failure']}" for case, s in scores.items() if s["error"] is None]
            notes += [f"{name} left its surrogate in {case}" for case, s in scores.items() if s.get("left_surrogate")]
        return "\n".join([aligned(rows), "", *notes])

    def figure(self) -> Figure:
        titles = (f"{group.capitalize()} cases" for group in self.groups)
        figure = panels(*titles, xlabel="cost of a step, over one with no closure")
        for axes, group in zip(figure.axes, self.groups, strict=True):
            for number, (name, cost) in enumerate(self.costs.items()):
                error, noise = self.mean(name, group)
                quartiles = [[cost["median"] - cost["low"]], [cost["high"] - cost["median"]]]
                label = plain(name) if axes is figure.axes[0] else None
                shape, size = ("o", 6) if name in self.rivals else ("*", 13)
                shown = error if math.isfinite(error) else math.nan
                axes.errorbar(cost["median"], shown, noise, quartiles, shape, color=f"C{number}", ms=size, label=label)
            axes.set_ylim(bottom=0)
        figure.axes[0].set_ylabel("mean error, over the median classical one")
        figure.legend(loc="outside right center", frameon=False)
        return figure
