"""A scoreboard file: cases, the group that each belongs to, and how its error is measured."""

from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from solver.case.case import Case, dotted, load_case
from solver.case.files import anchored, locate, read_toml
from solver.case.values import Count, Positive, Real
from solver.physics.walls import channel_axis
from surrogate_net.errors import InputError
from surrogate_net.files import reading
from surrogate_net.schema import Schema

GROUPS = ("calibration", "validation", "test")


class Profile(Schema):
    y_plus: list[Positive] = Field(min_length=1)
    u_plus: list[Positive]

    @model_validator(mode="after")
    def _a_table(self) -> Self:
        if len(self.u_plus) != len(self.y_plus):
            raise InputError("`u_plus` needs a value for each `y_plus`")
        return self


class Flow(Schema):
    """A case, and the references for its runs. Any spectra measured at its stations are references too."""

    case: str
    settings: dict[str, Any] = {}
    source: str = ""
    uncertainty: Positive
    seeds: Count = 1
    figures: dict[str, Real] = {}
    profile: Profile | None = None
    fine: dict[str, Any] | None = None  # the changes that make the run whose filtered energy is the reference
    calibration: dict[str, dict[str, Any]] = {}
    validation: dict[str, dict[str, Any]] = {}
    test: dict[str, dict[str, Any]] = {}


class Entry:
    """One row of the board: a flow on one grid."""

    def __init__(self, name: str, group: str, flow: Flow, settings: dict[str, Any]) -> None:
        self.name, self.group, self.flow = name, group, flow
        with reading(name):
            self.case = case = load_case(flow.case, dotted(flow.settings) | dotted(settings), closure="none")
            if not (flow.figures or flow.profile or flow.fine is not None or self.has_spectra):
                raise InputError("nothing to measure: give `figures`, `profile` or `fine`, or measured stations")
            if flow.profile and (channel_axis(case) is None or case.statistics.start is None):
                raise InputError("`profile` needs a channel, with statistics.start")
            if flow.fine is not None and (case.time.end is None or case.bodies):
                raise InputError("`fine` needs a case with time.end and without bodies")
            if 0 in flow.figures.values():
                raise InputError("`figures` are compared by their ratio, so none may be 0")

    @property
    def has_spectra(self) -> bool:
        return any(station.measured for station in self.case.statistics.stations)

    @property
    def fine_case(self) -> Case:
        return self.case.with_settings(dotted(self.flow.fine or {}))


class Board(Schema):
    version: Literal[1] = 1
    rivals: list[str] = Field(min_length=1)
    flows: list[Flow] = Field(min_length=1)


def load_board(name: str | Path) -> tuple[Path, list[str], list[Entry]]:
    """The file, its rivals, and its entries in the order of their groups."""
    path = locate("scoreboard", name)
    with reading(path):
        board = Board.parse(read_toml(path))
        flows = [flow.model_copy(update={"case": anchored("case", flow.case, path.parent)}) for flow in board.flows]
        entries = [
            Entry(name, group, flow, settings)
            for group in GROUPS
            for flow in flows
            for name, settings in getattr(flow, group).items()
        ]
        names = [entry.name for entry in entries]
        if repeated := [name for name in names if names.count(name) > 1]:
            raise InputError(f"two cases are called {repeated[0]!r}")
        return path, [anchored("closure", rival, path.parent) for rival in board.rivals], entries
