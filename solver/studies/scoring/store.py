"""Scores and references that were worked out before, found by the hash of all that decides them."""

import hashlib
import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from solver.case.case import Case, overridden
from solver.case.files import SHIPPED
from solver.case.fingerprints import NUMERICS_VERSION, file_hashes
from solver.physics.closures.definition import Closure, load_closure
from solver.runs.output import require_known_format, write_json
from solver.version import __version__
from surrogate_net.codegen.cache import cache_folder
from surrogate_net.errors import InputError
from surrogate_net.files import naming

FORMAT_VERSION = 2
_INCIDENTAL: Any = {"name": True, "output": True, "closure": {"name"}}


def _deciding(case: Case) -> dict[str, Any]:
    """The keys that decide a result, with files by their hashes. Defaults are left out, so new keys change no hash."""
    keys = case.model_dump(mode="json", exclude=_INCIDENTAL, exclude_defaults=True)
    return overridden(keys, file_hashes(case))


def key_of(*parts: object) -> str:
    plain = [_deciding(part) if isinstance(part, Case) else part for part in parts]
    return hashlib.sha256(json.dumps(plain, sort_keys=True).encode()).hexdigest()[:20]


def closure_contents(closure: Closure, mode: str) -> list[object]:
    """All of a closure that decides a run in this mode. Its ranges decide whether the run fails."""
    surrogate = closure.surrogate if mode == "surrogate" else None
    ranges = [(name, limits.tolist()) for name, limits in closure.ranges.items()]
    return [closure.hash, surrogate.to_json(with_bound=False) if surrogate else None, *ranges]


def closure_contents_of(case: Case) -> list[object]:
    name = case.closure.name
    return [] if name == "none" else closure_contents(load_closure(name), case.closure.mode)


def key_of_run(case: Case, *parts: object) -> str:
    """A key that covers the contents of the case's closure, and not its name."""
    return key_of(case, *parts, *closure_contents_of(case))


class Store:
    """Looks in the file beside the board, and then in the user's cache, where new results go.

    Each result records its version of the numerics. Those that come with the package count under any version.
    """

    def __init__(self, board: Path) -> None:
        self.file = board.with_suffix(".json")
        self._folder = cache_folder() / "scores" / f"{__version__}_numerics_{NUMERICS_VERSION}"
        self._kept: dict[str, Any] = {}
        if self.file.exists():
            with naming(self.file):
                data = json.loads(self.file.read_bytes())
                if not isinstance(data, dict) or not {"results", "format_version"} <= set(data):
                    raise InputError("not the kept results of a scoreboard")
                require_known_format(data, FORMAT_VERSION)
            self._kept = data["results"]
        self._shipped = self.file.resolve().is_relative_to(SHIPPED.resolve())

    def current(self, key: str) -> Any:
        """The result, if these numerics gave it."""
        if (kept := self._kept.get(key)) and (self._shipped or kept.get("numerics_version", 1) == NUMERICS_VERSION):
            return kept
        with suppress(OSError, ValueError, KeyError):
            return json.loads((self._folder / f"{key}.json").read_bytes())["result"]
        return None

    def get(self, key: str) -> Any:
        """The current result, or else one that other numerics left beside the board."""
        return self.current(key) or self._kept.get(key)

    def put(self, key: str, result: dict[str, Any]) -> None:
        self._kept.pop(key, None)
        stamped = result | {"numerics_version": NUMERICS_VERSION}
        write_json({"result": stamped}, self._folder / f"{key}.json", FORMAT_VERSION)

    def keep(self, keys: list[str]) -> None:
        """Let the file beside the board hold those of these results that are known, and no others."""
        write_json({"results": {key: found for key in keys if (found := self.get(key))}}, self.file, FORMAT_VERSION)
