"""Generated modules and their machine code, on disk. Each file is named by the hash of all that it depends on.

numba's own cache goes by the dates of files, misses changes in callees, writes beside an installed package, and loads
damaged entries.
"""

from __future__ import annotations

import hashlib
import os
import pickle
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import ModuleType
from typing import Any

import numba
import platformdirs
from filelock import FileLock
from numba.core import caching, compiler, serialize
from numba.core.compiler_lock import global_compiler_lock

from surrogate_net.files import replacing

_RUNTIME = Path(__file__).with_name("runtime.py")


def cache_folder() -> Path:
    return Path(os.environ.get("EDDYFOLD_CACHE") or platformdirs.user_cache_dir("eddyfold"))


def _hash(*parts: bytes) -> str:
    return hashlib.sha256(b"".join(parts)).hexdigest()[:24]


@contextmanager
def _writing() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OSError(
            f"cannot write to the cache in {cache_folder()} ({error.strerror}); set EDDYFOLD_CACHE to another folder"
        ) from error


def _write(path: Path, contents: bytes) -> None:
    with _writing(), replacing(path) as scratch:
        scratch.write_bytes(contents)


def write_checked(path: Path, contents: bytes) -> None:
    _write(path, contents)
    _write(path.with_suffix(".sum"), _hash(contents).encode())


def read_checked(path: Path) -> bytes | None:
    """None if the file is missing or damaged."""
    with suppress(OSError):
        if _hash(contents := path.read_bytes()).encode() == path.with_suffix(".sum").read_bytes():
            return contents
    return None


class MachineCode(caching.NullCache):
    """numba's cache for one function, which calls only others in its own file and in the runtime."""

    def __init__(self, function: Any) -> None:
        self._function = function

    def _path(self, signature: Any, context: Any) -> Path:
        about = numba.__version__, sys.version, self._function.__module__, signature, context.codegen().magic_tuple()
        files = (path.read_bytes() for path in (Path(self._function.__code__.co_filename), _RUNTIME))
        return cache_folder() / "code" / f"{self._function.__name__}_{_hash(repr(about).encode(), *files)}.bin"

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        contents = read_checked(self._path(signature, context))
        return contents and compiler.CompileResult._rebuild(context, *pickle.loads(contents))

    def save_overload(self, signature: Any, result: Any) -> None:
        assert not result.library.has_dynamic_globals  # whose addresses would hold in this process alone
        write_checked(self._path(signature, result.target_context), serialize.dumps(result._reduce()))


def cached(dispatcher: Any) -> Any:
    """A function that numba will compile, with its machine code kept on disk."""
    dispatcher._cache = MachineCode(dispatcher.__wrapped__)
    return dispatcher


@global_compiler_lock
def load_module(stem: str, source: str, *callees: ModuleType) -> ModuleType:
    """Import `source` from the cache. `callees` are the project's modules whose compiled functions it calls."""
    files = (path.read_bytes() for path in (_RUNTIME, *(Path(str(module.__file__)) for module in callees)))
    name = f"eddyfold_{stem}_{_hash(source.encode(), *files)}"
    if name not in sys.modules:
        path, module = cache_folder() / "kernels" / f"{name}.py", ModuleType(name)
        with _writing():
            lock = FileLock(path.with_suffix(".lock")).acquire()
        with lock:  # of several processes one compiles, and the others wait and load its work
            if not path.is_file() or path.read_bytes() != source.encode():
                _write(path, source.encode())
            module.__file__, sys.modules[name] = str(path), module  # numba looks there for what it compiles on import
            try:
                exec(compile(source, path, "exec", dont_inherit=True), vars(module))
            except BaseException:
                del sys.modules[name]
                raise
    return sys.modules[name]
