"""A checkpoint: all that a run needs to go on to the same bits. It appears whole or not at all."""

from __future__ import annotations

import json
import os
import zipfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from solver.closures.definition import Closure, load_closure
from solver.runs.output import FORMAT_VERSION, require_known_format
from solver.setup.case import Case, dotted
from surrogate_net.arrays import Array
from surrogate_net.errors import InputError
from surrogate_net.files import reading, replacing
from surrogate_net.formats import native
from surrogate_net.simplifier.surrogate import Surrogate

NAME = "checkpoint.npz"
# What may differ when a run is resumed. The closure's file may move, as long as its contents are the same.
_FREE_KEYS = ("name", "time.end", "time.steps", "output.", "closure.name", "initial.run")


@dataclass(frozen=True)
class Checkpoint:
    case: Case
    closure: Closure
    flow: dict[str, Array]
    averages: dict[str, Array]
    progress: dict[str, Any]  # of the march and of the files

    def write(self, folder: Path) -> None:
        surrogate = self.closure.surrogate
        about = {
            "format_version": FORMAT_VERSION,
            "case": self.case.model_dump(mode="json", exclude_none=True),
            "closure_hash": self.closure.hash,
            "surrogate": surrogate and native.dumps(surrogate),
            "progress": self.progress,
        }
        arrays: dict[str, Any] = {"about": np.frombuffer(json.dumps(about).encode(), np.uint8)}
        for part in ("flow", "averages"):
            arrays |= {f"{part}.{name}": values for name, values in getattr(self, part).items()}
        with replacing(folder / NAME) as scratch, scratch.open("wb") as file:
            np.savez(file, **arrays)
            file.flush()
            os.fsync(file.fileno())

    @classmethod
    def read(cls, folder: Path, case: Case) -> Checkpoint:
        """`case` must be the one that was run, though it may end later and write other output."""
        closure = load_closure(case.closure.name)
        with reading(folder / NAME):
            try:
                with np.load(folder / NAME) as file:
                    arrays = dict(file)
                about = json.loads(arrays["about"].tobytes())
            except (zipfile.BadZipFile, EOFError, KeyError, ValueError):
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
        return cls(case, closure, flow, averages, about["progress"])
