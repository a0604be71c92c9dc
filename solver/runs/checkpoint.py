"""A checkpoint: all that a run needs to go on to the same bits. It appears whole or not at all."""

from __future__ import annotations

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from solver.closures.definition import Closure, load_closure
from solver.flow.simulation import Simulation
from solver.ranks.parts import Part
from solver.ranks.ranks import Ranks
from solver.runs import archive
from solver.runs.output import FORMAT_VERSION, require_known_format
from solver.setup.case import Case, dotted
from solver.statistics.averages import Averages
from surrogate_net.arrays import Array
from surrogate_net.errors import InputError
from surrogate_net.files import reading
from surrogate_net.formats import native
from surrogate_net.simplifier.surrogate import Surrogate

NAME = "checkpoint.npz"
# What may differ when a run is resumed. The closure's file may move, as long as its contents are the same.
_FREE_KEYS = ("name", "time.end", "time.steps", "output.", "closure.name", "initial.run")


def write(simulation: Simulation, averages: Averages, progress: dict[str, Any], folder: Path) -> None:
    closure = simulation.closure.closure
    about = {
        "format_version": FORMAT_VERSION,
        "case": simulation.case.model_dump(mode="json", exclude_none=True),
        "closure_hash": closure.hash,
        "surrogate": closure.surrogate and native.dumps(closure.surrogate),
        "progress": progress,
    }
    parts = {"about": Part.of(simulation.grid, np.frombuffer(json.dumps(about).encode(), np.uint8))}
    for prefix, found in (("flow", simulation.parts()), ("averages", averages.parts())):
        parts |= {f"{prefix}.{name}": part for name, part in found.items()}
    archive.write(parts, folder / NAME, simulation.ranks)


@dataclass(frozen=True)
class Checkpoint:
    """The arrays are whole, and stay on the disk. Let go of them before the file is replaced."""

    closure: Closure
    flow: dict[str, Array]
    averages: dict[str, Array]
    progress: dict[str, Any]  # of the march and of the files

    @classmethod
    def read(cls, folder: Path, case: Case, ranks: Ranks) -> Checkpoint:
        """`case` must be the one that was run, though it may end later and write other output."""
        closure = load_closure(case.closure.name)
        with reading(folder / NAME):
            try:
                arrays = archive.mapped(folder / NAME, check=ranks.is_first)
                about = json.loads(arrays["about"].tobytes())
            except archive.DAMAGE:
                raise InputError("not a whole checkpoint") from None
            require_known_format(about)
            then, now = (dotted(one.model_dump(mode="json")) for one in (Case.parse(about["case"]), case))
            for key in then | now:
                if then.get(key) != now.get(key) and not key.startswith(_FREE_KEYS):
                    raise InputError(
                        f"the run had {key} = {then.get(key)}, not {now.get(key)}. Resume it with the same settings, "
                        "or start a new one from its fields with initial.run"
                    )
            if about["closure_hash"] != closure.hash:
                raise InputError(f"the run had another closure than {case.closure.name!r} is now")
            surrogate = about["surrogate"] and native.loads(about["surrogate"])
        flow, averages = (
            {name.removeprefix(part): values for name, values in arrays.items() if name.startswith(part)}
            for part in ("flow.", "averages.")
        )
        closure = replace(closure, surrogate=surrogate if isinstance(surrogate, Surrogate) else None)
        return cls(closure, flow, averages, about["progress"])
