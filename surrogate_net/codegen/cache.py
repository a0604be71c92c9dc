"""Generated modules on disk. numba caches only functions in real files, and misses changes in their callees,
so each module is named by the hash of its text and of all that it depends on.
"""

from __future__ import annotations

import hashlib
import importlib.util
import os
import sys
from pathlib import Path
from types import ModuleType

import numba
import platformdirs
from filelock import FileLock
from numba.core.compiler_lock import global_compiler_lock

from surrogate_net.codegen import runtime
from surrogate_net.files import write_text


def cache_folder() -> Path:
    return Path(os.environ.get("EDDYFOLD_CACHE") or platformdirs.user_cache_dir("eddyfold"))


@global_compiler_lock
def load_module(stem: str, source: str, *callees: ModuleType) -> ModuleType:
    """Import `source` from the cache. `callees` are the project's modules whose compiled functions it calls."""
    digest = hashlib.sha256((numba.__version__ + source).encode())
    for module in (runtime, *callees):
        digest.update(Path(str(module.__file__)).read_bytes())
    name = f"eddyfold_{stem}_{digest.hexdigest()[:24]}"
    if name not in sys.modules:
        path = cache_folder() / "kernels" / f"{name}.py"
        # Of several processes, one compiles, and the others wait and load its work.
        with FileLock(path.with_suffix(".lock")):
            # Writing changes the file's date, which makes numba compile it again.
            if not path.is_file() or path.read_bytes().replace(b"\r", b"") != source.encode():
                write_text(path, source)
            _import(name, path)
    return sys.modules[name]


def _import(name: str, path: Path) -> None:
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None
    assert spec.loader is not None
    sys.modules[name] = importlib.util.module_from_spec(spec)  # numba looks there for what it compiles on import
    try:
        spec.loader.exec_module(sys.modules[name])
    except BaseException:
        del sys.modules[name]
        raise
