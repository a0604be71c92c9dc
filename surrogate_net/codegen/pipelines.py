"""Values for numba's `pipeline_class` that leave out repeated work. They use its internals, so its version is held."""

from __future__ import annotations

import gc
from functools import cache
from typing import Any

from numba.core import codegen, compiler


@cache
class _Typing:
    """A typing context that remembers its answers. numba would try every template again for each `+` in a kernel."""

    def __init__(self, context: Any) -> None:
        self._context = context
        self._resolve = cache(lambda function, args, kws: context.resolve_function_type(function, args, dict(kws)))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)

    def resolve_function_type(self, function: Any, args: Any, kws: Any) -> Any:
        return self._resolve(function, tuple(args), tuple(dict(kws).items()))


class _Library(codegen.JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        """The passes over the whole module include these."""
        module.data_layout = self._codegen._data_layout


class _Unbuilt(_Library):
    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class Brisk(compiler.Compiler):
    library_class: Any = _Library

    def compile_extra(self, function: Any) -> Any:
        self.state.typingctx = _Typing(self.state.typingctx)
        self.state.library = self.library_class(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        collecting = gc.isenabled()
        gc.disable()  # or it would walk the whole heap many times for each function
        try:
            return super().compile_extra(function)
        finally:
            if collecting:
                gc.enable()


class LinkOnly(Brisk):
    """For functions that only compiled code calls. The outermost caller makes their machine code."""

    library_class = _Unbuilt

    def compile_extra(self, function: Any) -> Any:
        entry_point = object().__format__  # callers find the code under this key, which must be a built-in method
        self.state.targetctx = self.state.targetctx.subtarget(get_executable=lambda *_: entry_point)
        return super().compile_extra(function)
