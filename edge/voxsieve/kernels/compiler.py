"""numba's compiler, without the work that our kernels do not need."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, partial
from types import SimpleNamespace
from typing import Any

import numpy as np
from llvmlite import ir
from llvmlite.binding import Linkage, add_symbol, newpassmanagers
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.pythonapi import PythonAPI
from numba.core.runtime import _nrt_python

_ARRAY_CLASS = "voxsieve_ndarray"


@cache
def link_symbols() -> None:
    """What compiled code needs: the class of arrays, and the C functions of numba's allocator.

    For those, numba would first import its whole compiler, and SciPy, and compile the allocator's helpers.
    Cached code carries the helpers.
    """
    add_symbol(_ARRAY_CLASS, id(np.ndarray))
    for name, address in _nrt_python.c_helpers.items():
        add_symbol(name if name.startswith("_") else f"NRT_{name}", address)


class _Api(PythonAPI):
    def nrt_adapt_ndarray_from_python(self, array: Any, native: Any) -> Any:
        """Arguments are only borrowed. numba would allocate and count a reference for each."""
        kind = ir.FunctionType(ir.IntType(32), [self.pyobj, self.voidptr])
        return self.builder.call(self._get_function(kind, "numba_adapt_ndarray"), (array, native))

    def serialize_object(self, value: Any) -> Any:
        return value if value is np.ndarray else super().serialize_object(value)

    def unserialize(self, serialized: Any) -> Any:
        """numba would find the class of each array that a kernel returns by a call into Python."""
        if serialized is not np.ndarray:
            return super().unserialize(serialized)
        found = self.module.globals.get(_ARRAY_CLASS)
        return found or ir.GlobalVariable(self.module, ir.IntType(8), _ARRAY_CLASS)


class _Library(JITCodeLibrary):
    """Optimised once, where numba would take three rounds to reach code that is no quicker."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        if not hasattr(self._codegen, "_pass_builder"):  # numba 0.61 has LLVM's older passes.
            return super()._optimize_final_module()
        passes, builder = self._codegen._module_pass_manager()
        passes.run(self._final_module, builder)
        newpassmanagers.NewPassManager._dispose(passes)  # Its `close` frees nothing.
        passes.detach()


class _PieceLibrary(_Library):
    """Stays as it was written. It is optimised and assembled only within the kernels that use it."""

    codegen = SimpleNamespace(set_env=lambda name, environment: None)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized, self._shared_module = True, self._final_module  # numba would link a copy.
        for function in self._final_module.functions:
            if not function.is_declaration and function.linkage == Linkage.external:
                function.linkage = Linkage.linkonce_odr

    def get_pointer_to_function(self, name: str) -> int:
        return 0


class PieceCompiler(Compiler):
    """For functions that only kernels call."""

    _library: type = _PieceLibrary

    def compile_extra(self, function: Any) -> Any:
        link_symbols()
        context = self.state.targetctx  # A copy of numba's, for our options.
        context.get_python_api = partial(_Api, context)
        self.state.library = self._library(context.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        with _uncollected():
            compiled = super().compile_extra(function)
        # These hold every stage of the function's code, for inspection.
        compiled.fndesc.typemap = compiled.fndesc.calltypes = None
        return compiled._replace(type_annotation=None, metadata={})


class KernelCompiler(PieceCompiler):
    _library = _Library


@contextmanager
def _uncollected() -> Iterator[None]:
    """The garbage collector would go through the compiler's objects again and again."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()
