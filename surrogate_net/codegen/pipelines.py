"""Values for numba's `pipeline_class`, which shorten compilation and leave the machine code as it is."""

from __future__ import annotations

import gc
from typing import Any

from numba.core import codegen, compiler


class Uncollected(compiler.Compiler):
    """Python's garbage collector waits, since it would walk the whole heap many times for each function."""

    def compile_extra(self, function: Any) -> Any:
        was_enabled = gc.isenabled()
        gc.disable()
        try:
            return super().compile_extra(function)
        finally:
            if was_enabled:
                gc.enable()


class _Unbuilt(codegen.JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class LinkOnly(Uncollected):
    """For functions that only compiled code calls. The outermost caller optimises them, and makes their code."""

    def compile_extra(self, function: Any) -> Any:
        entry_point = object().__format__  # callers find the code under this key, which must be a built-in method
        context = self.state.targetctx = self.state.targetctx.subtarget(get_executable=lambda *_: entry_point)
        self.state.library = _Unbuilt(context.codegen(), function.__qualname__)
        return super().compile_extra(function)
