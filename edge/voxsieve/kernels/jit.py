"""Declares numba kernels whose cache also works on a read-only or full disk."""

import pickle
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any, ClassVar, TypeVar, cast

from llvmlite.binding import add_symbol
from numba import njit
from numba.core import caching
from numba.core.runtime import _nrt_python

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"contract", "reassoc", "nsz", "arcp"}}


class _ReadOnlyLocator(caching.InTreeCacheLocator):
    """The last resort where no folder is writable: read what `voxsieve warm` left in the package."""

    def ensure_cache_path(self) -> None:
        pass


class _CacheImpl(caching.CompileResultCacheImpl):
    _locator_classes: ClassVar = [*caching.CompileResultCacheImpl._locator_classes, _ReadOnlyLocator]


@cache
def _link_allocator() -> None:
    for name, address in _nrt_python.c_helpers.items():
        add_symbol(name if name.startswith("_") else f"NRT_{name}", address)


class _Cache(caching.FunctionCache):
    _impl_class = _CacheImpl

    def load_overload(self, signature: Any, context: Any) -> Any:
        """numba would first import its whole compiler, and SciPy, and compile its allocator's helpers.

        Cached code carries those helpers, and needs only the allocator's C functions.
        """
        _link_allocator()
        try:
            return self._load_overload(signature, context)
        except (OSError, EOFError, pickle.UnpicklingError):  # As after a power cut: compile it again.
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, data: Any) -> None:
        with suppress(OSError):
            super().save_overload(signature, data)


def kernel(function: Function) -> Function:
    """Compile `function` at its first call, and keep the machine code for later processes."""
    dispatcher = njit(**_OPTIONS)(function)
    dispatcher._cache = _Cache(function)
    return cast(Function, dispatcher)


def inline(function: Function) -> Function:
    """A piece of other kernels: it is compiled into each of them, and cached with them."""
    return cast(Function, njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function))
