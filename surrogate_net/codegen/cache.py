"""Generated modules and machine code on disk. Each file is named by the hash of all that it depends on."""

import hashlib
import os
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from types import ModuleType

import platformdirs
from filelock import FileLock

from surrogate_net.files import replacing

RUNTIME = Path(__file__).with_name("runtime.py")
MAX_BYTES = 500_000_000  # of compiled code; scores and fitted surrogates are small, and stay
_IMPORTING = threading.RLock()  # so that no thread is handed a module that another has only begun to import


def cache_folder() -> Path:
    return Path(os.environ.get("EDDYFOLD_CACHE") or platformdirs.user_cache_dir("eddyfold"))


def digest(*parts: bytes) -> str:
    return hashlib.sha256(b"".join(parts)).hexdigest()[:24]


@contextmanager
def _writing() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OSError(
            f"cannot write to the cache in {cache_folder()} ({error.strerror}); set EDDYFOLD_CACHE to another folder"
        ) from error


@cache
def _evict(folder: Path, minute: float) -> None:
    """Delete the least recently used entries beyond MAX_BYTES. The memo on `minute` spares most scans of the folder.

    An entry is a file with its checksum or its lock, and the newest of their dates is that of its last use.
    """
    entries = defaultdict(list)
    for part in ("code", "kernels", "cuda"):
        for path in (folder / part).glob(f"*_{'[0-9a-f]' * 24}.*"):
            with suppress(OSError):  # another process may be evicting too
                entries[path.with_suffix("")].append((path, path.stat()))
    size = 0
    for files in sorted(entries.values(), key=lambda files: -max(stat.st_mtime for _, stat in files)):
        size += sum(stat.st_size for _, stat in files)
        if size > MAX_BYTES:
            for path, _ in files:
                with suppress(OSError):
                    path.unlink()


def _write(path: Path, contents: bytes) -> None:
    _evict(cache_folder(), time.monotonic() // 60)
    with _writing(), replacing(path) as scratch:
        scratch.write_bytes(contents)


def write_checked(path: Path, contents: bytes) -> None:
    _write(path, contents)
    _write(path.with_suffix(".sum"), digest(contents).encode())


def read_checked(path: Path) -> bytes | None:
    """None if the file is missing or damaged."""
    with suppress(OSError):
        if digest(contents := path.read_bytes()).encode() == path.with_suffix(".sum").read_bytes():
            path.with_suffix(".sum").touch()
            return contents
    return None


def load_module(stem: str, source: str, *callees: ModuleType) -> ModuleType:
    """Import `source` from the cache. `callees` are the project's modules whose compiled functions it calls."""
    files = (path.read_bytes() for path in (RUNTIME, *(Path(str(module.__file__)) for module in callees)))
    name = f"eddyfold_{stem}_{digest(source.encode(), *files)}"
    with _IMPORTING:
        if name not in sys.modules:
            _import(cache_folder() / "kernels" / f"{name}.py", source)
        return sys.modules[name]


def _import(path: Path, source: str) -> None:
    with _writing():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
        lock = FileLock(path.with_suffix(".lock")).acquire()
    with lock:  # of several processes one compiles, and the others wait and load its work
        if path.read_bytes() != source.encode():
            _write(path, source.encode())
        module = sys.modules[path.stem] = ModuleType(path.stem)  # numba looks there for what it compiles on import
        module.__file__ = str(path)
        try:
            exec(compile(source, path, "exec", dont_inherit=True), vars(module))
        except BaseException:
            del sys.modules[path.stem]
            raise
