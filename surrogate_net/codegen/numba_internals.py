"""All that relies on numba's undocumented parts, each with its gain. Look here first if a new numba fails.

Compile times are the CPU time from an empty cache to the first step of `taylor_green` on 32³ cells: 9 s.
"""

import gc
import pickle
import sys
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, ccallback, compiler, serialize, sigutils
from numba.np.arrayobj import populate_array as populate_array  # for an array's view whose type is an argument

from surrogate_net.codegen.cache import RUNTIME, cache_folder, digest, read_checked, write_checked


@cache
class _MemoisedTyping:
    """numba would try every template again for each `+` in a kernel, and compiling would take 17% longer."""

    def __init__(self, context: Any) -> None:
        self._context = context
        self._resolve = cache(lambda function, args, kws: context.resolve_function_type(function, args, dict(kws)))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)

    def resolve_function_type(self, function: Any, args: Any, kws: Any) -> Any:
        return self._resolve(function, tuple(args), tuple(dict(kws).items()))


class _Pipeline(compiler.Compiler):
    def compile_extra(self, function: Any) -> Any:
        self.state.typingctx = _MemoisedTyping(self.state.typingctx)
        collecting = gc.isenabled()
        gc.disable()  # or it would walk the whole heap many times, and compiling would take 8% longer
        try:
            return super().compile_extra(function)
        finally:
            if collecting:
                gc.enable()


# Kernels allocate nothing. Counting references would add 4% to compiling, and 2% to the run time of a layered network.
_OPTIONS = {"error_model": "numpy", "_nrt": False}


def jit(function: Any, *, from_python: bool, **options: bool) -> Any:
    """`numba.njit`, without the wrappers that nothing will call. With them, compiling takes 15% longer."""
    unused = {"no_cfunc_wrapper": True, "no_cpython_wrapper": not from_python}
    return numba.njit(function, pipeline_class=_Pipeline, **_OPTIONS, **unused, **options)


def cached_cfunc(function: Any, signature: str) -> Any:
    """`numba.cfunc`, which would compile before it could be given the cache below."""
    made = cached(ccallback.CFunc(function, sigutils.normalize_signature(signature), {}, dict(_OPTIONS), _Pipeline))
    made.compile()
    return made


class _MachineCode(caching.NullCache):
    """The cache of one function, which calls only others in its own file and in the runtime.

    `cache=True` goes by the date of the function's own file and so misses a change in a callee. It also writes
    beside an installed package, where no bound on the size applies, and loads damaged entries.
    """

    def __init__(self, function: Any) -> None:
        self._function = function
        self._sources = digest(Path(function.__code__.co_filename).read_bytes(), RUNTIME.read_bytes())

    def _path(self, signature: Any, context: Any) -> Path:
        about = numba.__version__, sys.version, self._function.__module__, signature, context.codegen().magic_tuple()
        key = digest(repr((about, self._sources)).encode())
        return cache_folder() / "code" / f"{self._function.__name__}_{key}.bin"

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        contents = read_checked(self._path(signature, context))
        return contents and compiler.CompileResult._rebuild(context, *pickle.loads(contents))

    def save_overload(self, signature: Any, result: Any) -> None:
        assert not result.library.has_dynamic_globals  # whose addresses would hold in this process alone
        write_checked(self._path(signature, result.target_context), serialize.dumps(result._reduce()))


def cached(dispatcher: Any) -> Any:
    """Keep the machine code of a numba function on disk."""
    dispatcher._cache = _MachineCode(dispatcher.__wrapped__)
    return dispatcher
