"""Functions that only compiled code calls.

numba would optimise each and make its machine code, and then do both again within every caller. Here that is left to
the outermost caller.
"""

from __future__ import annotations

from typing import Any

from numba.core import codegen, compiler


class _Unbuilt(codegen.JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class LinkOnly(compiler.Compiler):
    """A `pipeline_class` for numba."""

    def compile_extra(self, function: Any) -> Any:
        entry_point = object().__format__  # callers find the code under this key, which must be a built-in method
        context = self.state.targetctx = self.state.targetctx.subtarget(get_executable=lambda *_: entry_point)
        self.state.library = _Unbuilt(context.codegen(), function.__qualname__)
        return super().compile_extra(function)
