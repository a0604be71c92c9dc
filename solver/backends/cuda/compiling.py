"""From a Python function through PTX to a card's machine code, which is kept on disk. None of this needs a GPU."""

import hashlib
import inspect
import re
from pathlib import Path

import numba_cuda
from cuda.bindings import nvjitlink
from numba import cuda, types

from solver.backends.cuda.gpu import Function
from surrogate_net.codegen.cache import cache_folder, read_checked, write_checked

Capability = tuple[int, int]


def to_ptx(function: Function, signature: tuple[str, ...], capability: Capability) -> str:
    """`signature` holds names such as "int64" and "float32*". The entry point has the function's own name."""
    kinds = [types.CPointer(getattr(types, name[:-1])) if "*" in name else getattr(types, name) for name in signature]
    ptx, _ = cuda.compile_ptx(function, tuple(kinds), cc=capability)
    (mangled,) = re.findall(r"\.entry (\w+)", ptx)
    return ptx.replace(mangled, function.__name__)


def _assembled(ptx: str, capability: Capability) -> bytes:
    """The driver could do this itself, but refuses the PTX of a toolkit newer than it is."""
    linker, text = nvjitlink.create(1, ["-arch=sm_{}{}".format(*capability)]), ptx.encode() + b"\0"
    try:
        nvjitlink.add_data(linker, nvjitlink.InputType.PTX, text, len(text), "kernel")
        nvjitlink.complete(linker)
        nvjitlink.get_linked_cubin(linker, code := bytearray(nvjitlink.get_linked_cubin_size(linker)))
    finally:
        nvjitlink.destroy(linker)
    return bytes(code)


def compiled(function: Function, signature: tuple[str, ...], capability: Capability) -> Path:
    """The file is named by the hash of the function's module, and of the modules of the functions that it inlines."""
    named = (value for name, value in function.__globals__.items() if name in function.__code__.co_names)
    digest = hashlib.sha256(repr((numba_cuda.__version__, function.__name__, signature, capability)).encode())
    for part in (function, *(value.py_func for value in named if hasattr(value, "py_func"))):
        digest.update(Path(inspect.getfile(part)).read_bytes())
    path = cache_folder() / "cuda" / f"{function.__name__}_{digest.hexdigest()[:24]}.cubin"
    if not read_checked(path):
        write_checked(path, _assembled(to_ptx(function, signature, capability), capability))
    return path
