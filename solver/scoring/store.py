"""Scores and references that were worked out before, found by the hash of all that decides them."""

from __future__ import annotations

import hashlib
import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from solver import __version__
from solver.closures.definition import load_closure
from solver.runs.output import require_known_format, write_json
from solver.setup.case import Case
from surrogate_net.codegen.cache import cache_folder
from surrogate_net.errors import InputError
from surrogate_net.files import reading

_INCIDENTAL: Any = {"name": True, "output": True, "closure": {"name"}}


def key_of(*parts: object) -> str:
    """Keys of a case that have their default values do not count, so that new keys leave old results valid."""
    plain = [p.model_dump(exclude=_INCIDENTAL, exclude_defaults=True) if isinstance(p, Case) else p for p in parts]
    return hashlib.sha256(json.dumps(plain, sort_keys=True).encode()).hexdigest()[:20]


def key_of_run(case: Case, *parts: object) -> str:
    """With the contents of the case's closure, whose name alone counts for nothing."""
    return key_of(case, *parts, *([] if case.closure.name == "none" else [load_closure(case.closure.name).hash]))


class Store:
    """Looks in the file beside the board, and then in the user's cache, where new results go."""

    def __init__(self, board: Path) -> None:
        self._file, self._folder = board.with_suffix(".json"), cache_folder() / "scores" / __version__
        self._kept: dict[str, Any] = {}
        if self._file.exists():
            with reading(self._file):
                data = json.loads(self._file.read_bytes())
                if not isinstance(data, dict) or not {"results", "format_version"} <= set(data):
                    raise InputError("not the kept results of a scoreboard")
                require_known_format(data)
            self._kept = data["results"]

    def get(self, key: str) -> Any:
        if key not in self._kept:
            with suppress(OSError, ValueError, KeyError):
                return json.loads((self._folder / f"{key}.json").read_bytes())["result"]
        return self._kept.get(key)

    def put(self, key: str, result: dict[str, Any]) -> None:
        self._kept.pop(key, None)
        write_json({"result": result}, self._folder / f"{key}.json")

    def keep(self, keys: list[str]) -> None:
        """Let the file beside the board hold those of these results that are known, and no others."""
        write_json({"results": {key: found for key in keys if (found := self.get(key))}}, self._file)
