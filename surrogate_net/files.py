"""Reading users' files with errors that name them, and writing files whole, never over an input."""

import errno
import os
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING, Any

from surrogate_net.errors import InputError

if TYPE_CHECKING:
    from zipfile import ZipFile

    from matplotlib.figure import Figure


_inputs: ContextVar[set[Path] | None] = ContextVar("inputs", default=None)


@contextmanager
def protecting_inputs() -> Iterator[None]:
    """Within this block or decorated function, `replacing` refuses every file that `reading` has been given."""
    outer = _inputs.get()
    token = _inputs.set(set() if outer is None else outer)
    try:
        yield
    finally:
        _inputs.reset(token)


def note_input(path: Path | str) -> None:
    if (inputs := _inputs.get()) is not None:
        inputs.add(Path(path).absolute())


def _same_file(a: Path, b: Path) -> bool:
    try:
        return a.samefile(b)
    except OSError, ValueError:  # either may be missing, or be a label and no path
        return False


def require_not_input(*paths: Path) -> None:
    """Under any of its names: through a link, or in another letter case where the file system ignores that."""
    for path in paths:
        if any(_same_file(path, source) for source in _inputs.get() or ()):
            raise InputError(f"{path}: this is one of the inputs, and would be lost; choose another place to write")


@contextmanager
def reading(path: Path | str) -> Iterator[None]:
    """`naming`, for an input."""
    note_input(path)
    with naming(path):
        yield


@contextmanager
def naming(path: Path | str) -> Iterator[None]:
    """Turn whatever goes wrong with the file or its contents into an InputError that starts with its name."""
    try:
        yield
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8 text (byte {error.start}); save it as UTF-8") from error
    except ValueError as error:
        raise InputError(f"{path}: {error}") from error


def require_within(limit: int, size: int, state: str = "") -> None:
    if size > limit:
        raise InputError(f"{state}larger than the limit of {limit / 1e6:g} MB")


def require_unpacked_within(limit: int, archive: ZipFile) -> None:
    require_within(limit, sum(member.file_size for member in archive.infolist()), "unpacked, it is ")


def read_text(path: Path, limit: int) -> str:
    """The text of a UTF-8 file of at most `limit` bytes, without any byte-order mark."""
    require_within(limit, path.stat().st_size)
    return path.read_text(encoding="utf-8-sig")


def leftovers(folder: Path) -> list[Path]:
    """The scratch files of writes that were killed."""
    return list(folder.glob("." + "[0-9a-f]" * 32 + ".*"))


@contextmanager
def naming_when_full(path: Path, scratch: Path | None = None) -> Iterator[None]:
    """The error of a full disk names no file, or only the `scratch` one. Let it name `path`."""
    try:
        yield
    except OSError as error:
        unnamed = error.filename is None or error.filename == str(scratch)
        if unnamed and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise OSError(error.errno, os.strerror(error.errno), str(path)) from error
        raise


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` once the block has succeeded."""
    require_not_input(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{uuid.uuid4().hex}{path.suffix}")
    try:
        with naming_when_full(path, scratch):
            yield scratch
            scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def write_figure(figure: Figure, path: Path) -> None:
    with replacing(path) as scratch:
        figure.savefig(scratch, dpi=130)


def lower_keys(table: Mapping[str, Any]) -> dict[str, Any]:
    lowered: dict[str, Any] = {}
    for key, value in table.items():
        if key.lower() in lowered:
            raise InputError(f"the key {key.lower()!r} is given twice, in different letter case")
        lowered[key.lower()] = value
    return lowered
