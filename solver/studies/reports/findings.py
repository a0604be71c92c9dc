"""What a comparison of a closure's modes has measured."""

from dataclasses import dataclass, field
from typing import Any

from solver.case.case import Case
from solver.physics.closures.definition import Closure
from solver.studies.reports.slices import Plane
from surrogate_net.arrays import Array


@dataclass
class Findings:
    """`summary` is what compare.json holds. The rest is what the figures are drawn from."""

    case: Case
    closures: dict[str, Closure]
    plane: Plane = field(repr=False)
    summary: dict[str, Any] = field(default_factory=dict)
    series: dict[str, dict[str, Array]] = field(default_factory=dict, repr=False)
    errors: dict[str, list[tuple[float, float]]] = field(default_factory=dict, repr=False)  # (time, error)
    chosen_time: float = 0.0  # when dissipation peaks in a decaying flow, and otherwise the end
    shown: str = "nu_t"
    viscosity: dict[str, Array] = field(default_factory=dict, repr=False)  # that field, on the exact flow at that time
