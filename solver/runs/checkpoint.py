"""A checkpoint: all that a run needs to go on to the same bits. It appears whole or not at all."""

import json
import math
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from solver.case.case import Case, dotted
from solver.case.fingerprints import NUMERICS_VERSION, require_same_files
from solver.grid.grid import AXIS_NAMES
from solver.grid.meshing import grid_of
from solver.grid.parts import Part
from solver.grid.ranks import Ranks
from solver.physics.closures.definition import Closure, load_closure
from solver.physics.homogeneity import geometric_axes
from solver.physics.prescribed import PrescribedVelocity
from solver.runs import archive
from solver.runs.output import require_known_format, snapshot_interval
from solver.runs.simulation import Simulation
from solver.runs.statistics.averages import Averages
from surrogate_net.arrays import Array
from surrogate_net.errors import InputError
from surrogate_net.files import naming
from surrogate_net.formats import native
from surrogate_net.network.surrogate import Surrogate

NAME = "checkpoint.npz"
FORMAT_VERSION = 2
# What may differ when a run is resumed. Files may move, as long as their contents are the same.
_FREE_KEYS = ("name", "time.end", "time.steps", "output.", "closure.name", "initial.run")
_REMEDY = "Resume it with the same settings, or start a new one from its fields with initial.run"


@dataclass(frozen=True)
class Origin:
    """What a run's results come from, apart from its case and its closure."""

    file_hashes: dict[str, str] = field(default_factory=dict)  # of the files that the case names, as they were read
    numerics_versions: list[int] = field(default_factory=lambda: [NUMERICS_VERSION])  # of all that took its steps


def write(simulation: Simulation, averages: Averages, origin: Origin, progress: dict[str, Any], folder: Path) -> None:
    closure = simulation.closure.closure
    about = {
        "format_version": FORMAT_VERSION,
        "case": simulation.case.model_dump(mode="json", exclude_none=True),
        "closure_hash": closure.hash,
        "surrogate": closure.surrogate and closure.surrogate.to_json(),
        "origin": asdict(origin),
        "progress": progress,
    }
    parts = {"about": Part.of(simulation.grid, np.frombuffer(json.dumps(about).encode(), np.uint8))}
    for prefix, found in (("flow", simulation.parts()), ("averages", averages.parts())):
        parts |= {f"{prefix}.{name}": part for name, part in found.items()}
    archive.write(parts, folder / NAME, simulation.ranks)


def _reference_speed_in_version_1(case: Case) -> float:
    """An inflow counted as it was at t = 0, over the whole of its faces."""
    grid, faces = grid_of(case), case.boundaries.of_kind("inflow")
    given = PrescribedVelocity(case, grid)
    flux = sum((1 - 2 * side) * np.sum(grid.face_areas(a) * given.at((a, side, a), 0.0)) for a, side in faces)
    inflow = abs(flux) / sum(grid.face_areas(axis).sum() for axis, _ in faces) if faces else 0
    return case.reference.speed or math.hypot(*case.forcing.bulk_velocity or ()) or float(inflow) or 1.0


def _migrate_version_1(about: dict[str, Any], arrays: dict[str, Array]) -> None:
    """Change what a checkpoint of version 1 holds, in place, into what version 2 would."""
    # Its sums were gathered over these axes, whatever the start was.
    about["case"]["statistics"]["axes"] = [AXIS_NAMES[axis] for axis in geometric_axes(Case.parse(about["case"]))]
    about["origin"] = {"file_hashes": {}, "numerics_versions": [1]}
    every = about["case"]["output"].get("snapshot_every")
    about["progress"]["last_snapshot"] = snapshot_interval(arrays["flow.time"].item(), every)
    # Its steps were as long as stability allowed, and they go on so.
    about["progress"]["march"]["stepping"] = {"tolerance": math.inf}
    arrays["flow.unapplied_impulse"] = np.zeros(3)
    if (case := Case.parse(about["case"])).bodies:
        about["progress"]["reference_speed"] = _reference_speed_in_version_1(case)


def _dotted_keys(case: Case) -> dict[str, Any]:
    keys = case.model_dump(mode="json")
    return dotted(keys | {"bodies": {str(number): body for number, body in enumerate(keys["bodies"])}})


def _require_same_case(earlier: Case, case: Case, hashes_then: dict[str, str], hashes_now: dict[str, str]) -> None:
    """Files are compared by their contents where those are known, and otherwise by their paths."""
    require_same_files(case, hashes_then, hashes_now)
    then, now, hashed = _dotted_keys(earlier), _dotted_keys(case), hashes_then.keys() & hashes_now.keys()
    for key in then | now:
        if then.get(key) != now.get(key) and key not in hashed and not key.startswith(_FREE_KEYS):
            raise InputError(f"the run had {key} = {then.get(key)}, not {now.get(key)}. {_REMEDY}")
    if case.initial.run and not (earlier.initial.run or "initial.run" in hashes_then):
        raise InputError(f"the run had no initial.run, so it cannot go on from {case.initial.run}. {_REMEDY}")


@dataclass(frozen=True)
class Checkpoint:
    """The arrays are whole, and stay on the disk. Let go of them before the file is replaced."""

    case: Case  # with the axes that the run is averaged over
    closure: Closure
    flow: dict[str, Array]
    averages: dict[str, Array]
    origin: Origin
    progress: dict[str, Any]  # of the march and of the files

    @classmethod
    def read(cls, folder: Path, case: Case, file_hashes: dict[str, str], ranks: Ranks) -> Checkpoint:
        """`case` must be the one that was run, though it may end later and write other output."""
        closure = load_closure(case.closure.name)
        with naming(folder / NAME):
            try:
                arrays = archive.mapped(folder / NAME, check=ranks.is_first)
                about = json.loads(arrays["about"].tobytes())
            except archive.DAMAGE:
                raise InputError("not a whole checkpoint") from None
            require_known_format(about, FORMAT_VERSION)
            if about["format_version"] == 1:
                _migrate_version_1(about, arrays)
            earlier = Origin(**about["origin"])
            if case.statistics.axes is None:
                case = case.with_settings({"statistics.axes": about["case"]["statistics"]["axes"]})
            _require_same_case(Case.parse(about["case"]), case, earlier.file_hashes, file_hashes)
            if about["closure_hash"] != closure.hash:
                raise InputError(f"the run had another closure than {case.closure.name!r} is now")
            surrogate = about["surrogate"] and native.loads(about["surrogate"])
        flow, averages = (
            {name.removeprefix(part): values for name, values in arrays.items() if name.startswith(part)}
            for part in ("flow.", "averages.")
        )
        closure = replace(closure, surrogate=surrogate if isinstance(surrogate, Surrogate) else None)
        origin = Origin(earlier.file_hashes | file_hashes, sorted({*earlier.numerics_versions, NUMERICS_VERSION}))
        return cls(case, closure, flow, averages, origin, about["progress"])
