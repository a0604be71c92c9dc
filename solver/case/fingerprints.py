"""What decides a run's result apart from the keys of its case: the files that those name, and the numerics."""

import hashlib
from pathlib import Path

from solver.case.case import Case
from solver.case.files import locate, read_toml
from surrogate_net.errors import InputError
from surrogate_net.files import reading

# Raise this with any change that gives a case another result. Stored scores and training data are then made again.
NUMERICS_VERSION = 2


def file_hash(path: Path) -> str:
    with reading(path), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def fields_file(source: Path) -> Path:
    """Of a run's folder, or the netCDF file itself."""
    return source / "final.nc" if source.is_dir() else source


def _wall_law_files(path: Path) -> dict[str, Path]:
    with reading(path):
        keys = read_toml(path)
    named = {key: name for key in ("network", "surrogate") if isinstance(name := keys.get(key), str)}
    return {"closure.wall_law": path} | {f"closure.wall_law.{key}": path.parent / name for key, name in named.items()}


def named_files(case: Case) -> dict[str, Path]:
    """By their dotted keys. The closure has a hash of its own."""
    files = {f"bodies.{number}.file": Path(body.file) for number, body in enumerate(case.bodies) if body.file}
    if case.initial.run:
        files["initial.run"] = fields_file(Path(case.initial.run))
    if case.closure.wall_law:
        files |= _wall_law_files(locate("wall law", case.closure.wall_law))
    return files | case.boundaries.files


def file_hashes(case: Case) -> dict[str, str]:
    """Of the named files that are there. Setting up the flow reports those that are not."""
    return {key: file_hash(path) for key, path in named_files(case).items() if path.is_file()}


def require_same_files(case: Case, hashes_then: dict[str, str], hashes_now: dict[str, str]) -> None:
    """As far as both hashes are known."""
    for key, now in hashes_now.items():
        if hashes_then.get(key, now) != now:
            remedy = 'resume with initial.run = ""' if key == "initial.run" else "start a new run"
            raise InputError(
                f"{named_files(case)[key]} has changed since the run, or is another file than its {key}; "
                f"put back the one that it had, or {remedy}"
            )
