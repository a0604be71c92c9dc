"""The folders that results go to: choosing one, keeping other processes out of it, and sparing what it holds."""

import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout

from solver.grid.ranks import ALONE, Ranks
from surrogate_net.errors import InputError
from surrogate_net.files import leftovers, naming, require_not_input

RUN_FILES = (
    r"(final|snapshot_\d+|plane_\d+|statistics|walls|history)\.nc"
    r"|series\.csv|summary\.json|checkpoint\.npz|report\.html|animation\.gif"
)
_RUNS, _LOCK = Path("runs"), ".eddyfold.lock"


def safe_name(name: str) -> str:
    return re.sub(r"[^\w-]+", "_", name)


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


def _make_folder(folder: Path, stack: ExitStack) -> None:
    """What this makes is removed with the `stack`, if it is still empty."""
    for path in (*reversed(folder.parents), folder):
        if not path.exists():
            stack.callback(_remove_if_empty, path)
    folder.mkdir(parents=True, exist_ok=True)


def _numbered_folder(name: str, latest: bool, stack: ExitStack) -> Path:
    def numbered(number: int) -> Path:
        return _RUNS / (f"{name}_{number}" if number > 1 else name)

    matches = (re.fullmatch(rf"{name}(?:_(\d+))?", path.name) for path in _RUNS.glob("*"))
    last = max((int(match[1] or 1) for match in matches if match), default=0)
    if latest:
        return numbered(last)
    with naming(_RUNS):
        _make_folder(_RUNS, stack)
        for folder in map(numbered, count(last + 1)):
            with suppress(FileExistsError):
                folder.mkdir(parents=True)  # which succeeds for one process alone
                break
    stack.callback(_remove_if_empty, folder)
    return folder


@contextmanager
def chosen_folder(out: Path | None, name: str, latest: bool = False, ranks: Ranks = ALONE) -> Iterator[Path]:
    """`out`, or else a new one of runs/NAME, runs/NAME_2, …, or the `latest` that is there."""
    with ExitStack() as stack:
        yield out or ranks.from_first(lambda: _numbered_folder(safe_name(name), latest, stack))


def checked_by_first(ranks: Ranks, check: Callable[[], object]) -> None:
    """The first rank does it, and every rank raises its InputError."""

    def refusal() -> str | None:
        try:
            check()
        except InputError as error:
            return str(error)
        return None

    if message := ranks.from_first(refusal):
        raise InputError(message)


def _lock(folder: Path, stack: ExitStack) -> None:
    with naming(folder):
        _make_folder(folder, stack)
        try:
            stack.enter_context(FileLock(folder / _LOCK, timeout=0))
        except Timeout:
            raise InputError("another run is writing here; choose another folder, or wait until it ends") from None
    # The file goes while it is still locked, and filelock discards a lock that it wins on a file that has gone.
    stack.callback(_remove_lock, folder)


def _remove_lock(folder: Path) -> None:
    with suppress(OSError):  # Windows removes no file that is open
        (folder / _LOCK).unlink()


@contextmanager
def claimed(folder: Path | str | None, ranks: Ranks = ALONE) -> Iterator[None]:
    """Make the folder, if one is given, and refuse it to all others. The system frees the lock of a killed process."""
    with ExitStack() as stack:
        if folder:
            checked_by_first(ranks, lambda: _lock(Path(folder), stack))
        yield


def earlier_results(folder: Path, pattern: str, overwrite: bool) -> list[Path]:
    """The files in `folder` that new results would replace. There may be none without `overwrite`, and no input."""
    with naming(folder):
        found = sorted(p for p in folder.iterdir() if re.fullmatch(pattern, p.name)) if folder.exists() else []
    require_not_input(*found)
    if found and not overwrite:
        raise InputError(
            f"{folder}: holds earlier results ({found[0].name}); choose another folder, or add --overwrite"
        )
    return found


def clear_folder(folder: Path, earlier: list[Path]) -> None:
    """Remove the `earlier` results, and what killed writes left."""
    require_not_input(*earlier)
    with naming(folder):
        for path in earlier + leftovers(folder):
            path.unlink()


def require_replaceable(*paths: Path) -> None:
    """For files that the user names: none may be an input, or have the place of a file in a run's folder."""
    require_not_input(*paths)
    for path in paths:
        if re.fullmatch(RUN_FILES, path.name.lower()) and all(
            path.with_name(name).exists() for name in ("series.csv", "checkpoint.npz")
        ):
            raise InputError(f"{path}: this name belongs to the run in that folder; choose another file to write")
