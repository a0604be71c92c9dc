"""Reading users' files with errors that name them, and writing files whole or not at all."""

from __future__ import annotations

import errno
import os
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from surrogate_net.errors import InputError

if TYPE_CHECKING:
    from zipfile import ZipFile

    from matplotlib.figure import Figure


@contextmanager
def reading(path: Path | str) -> Iterator[None]:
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
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` once the block has succeeded."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{uuid.uuid4().hex}{path.suffix}")
    try:
        yield scratch
        scratch.replace(path)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise OSError(error.errno, os.strerror(error.errno), str(path)) from error
        raise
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
