"""Declares numba kernels, and caches their machine code in place of numba's own cache.

That one misses changes to the other files that a kernel uses, runs damaged files, and reads only the
folder that it can write.
"""

import pickle
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from typing import Any, TypeVar, cast

from llvmlite.binding import get_host_cpu_name, parse_bitcode
from numba import njit
from numba.core import config, serialize, types
from numba.core.caching import NullCache
from numba.core.codegen import get_host_cpu_features
from numba.core.compiler import CompileResult

from voxsieve.kernels import fingerprint
from voxsieve.kernels.cache import KernelFiles, Key
from voxsieve.kernels.compiler import KernelCompiler, PieceCompiler, link_symbols

Function = TypeVar("Function", bound=Callable[..., Any])

# What kernels are compiled for: this machine, unless numba's settings name another.
CPU_NAME: str = config.CPU_NAME or get_host_cpu_name()
CPU_FEATURES = (get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES).split(",")

_OPTIONS = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"contract", "reassoc", "nsz", "arcp"},
    "no_cfunc_wrapper": True,
    "no_rewrites": True,
}

_KERNELS: list[Any] = []


class _Compiler(KernelCompiler):
    def compile_extra(self, function: Any) -> Any:
        with _progress():
            return super().compile_extra(function)


@contextmanager
def _progress() -> Iterator[None]:
    """A bar on a terminal, while a kernel is compiled. It is gone before the caller prints anything."""
    from tqdm import tqdm

    ready, form = sum(bool(each.overloads) for each in _KERNELS), "{l_bar}{bar}| {n}/{total}"
    with tqdm(
        None,
        "compiling for this CPU, once",
        len(_KERNELS),
        False,
        disable=None,
        initial=ready,
        bar_format=form,
    ):
        yield


class _Cache(NullCache):
    """What a numba dispatcher asks before it compiles, and tells afterwards."""

    def __init__(self, dispatcher: Any) -> None:
        self._dispatcher = dispatcher

    @cached_property
    def _files(self) -> KernelFiles:
        return KernelFiles(self._dispatcher.py_func.__module__.partition(".")[0], config.CACHE_DIR)

    def _key(self, signature: Any, codegen: Any) -> Key:
        function = self._dispatcher.py_func
        return Key(
            f"{function.__module__}.{function.__name__}",
            fingerprint.digest([sys.implementation.cache_tag, *codegen.magic_tuple()]),
            fingerprint.of_kernel(self._dispatcher),
            fingerprint.of_arguments(signature),
        )

    def load_overload(self, signature: Any, context: Any) -> Any:
        payload = self._files.read(self._key(signature, context.codegen()))
        if payload is None:
            return None
        link_symbols()
        parts = pickle.loads(payload)
        compiled = CompileResult._rebuild(context, *parts)
        _shed_bitcode(compiled.library, parts)
        return compiled

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if not compiled.library.has_dynamic_globals:  # Such code holds addresses of this process.
            parts = compiled._reduce()
            self._files.write(self._key(signature, compiled.codegen), serialize.dumps(parts))
            _shed_bitcode(compiled.library, parts)


def _shed_bitcode(library: Any, parts: Any) -> None:
    """Parsed bitcode is large, and only a kernel that is compiled around this one needs it."""
    _, _, (_, bitcode) = parts[0]
    library._shared_module.close()
    library._get_module_for_linking = lambda: parse_bitcode(bitcode)


def _compiled_for(dispatcher: Any, *args: Any) -> Any:
    """Read-only arrays share the code for writable ones, which numba would compile apart."""
    given = [dispatcher.typeof_pyval(arg) for arg in args]
    signature = [kind.copy(readonly=False) if isinstance(kind, types.Array) else kind for kind in given]
    compiled = dispatcher.compile(tuple(signature))
    if signature != given:
        dispatcher._insert([kind._code for kind in given], compiled, False)
    return compiled


def kernel(function: Function) -> Function:
    """Compile `function` at its first call, and keep the machine code for later processes.

    It must not return a part of an array that it was given, since that would not keep the whole alive.
    """
    dispatcher = njit(pipeline_class=_Compiler, **_OPTIONS)(function)
    dispatcher._cache = _Cache(dispatcher)
    dispatcher._compile_for_args = partial(_compiled_for, dispatcher)
    _KERNELS.append(dispatcher)
    return cast(Function, dispatcher)


def inline(function: Function) -> Function:
    """A piece of other kernels: it is compiled into each of them, and cached with them."""
    return cast(
        Function,
        njit(pipeline_class=PieceCompiler, forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function),
    )
