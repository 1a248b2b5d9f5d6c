"""Declares numba kernels whose cache also works on a read-only or full disk."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, ClassVar, TypeVar, cast

from numba import njit
from numba.core import caching

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"contract", "reassoc", "nsz", "arcp"}}


class _ReadOnlyLocator(caching.InTreeCacheLocator):
    """The last resort where no folder is writable: read what `voxsieve warm` left in the package."""

    def ensure_cache_path(self) -> None:
        pass


class _CacheImpl(caching.CompileResultCacheImpl):
    _locator_classes: ClassVar = [*caching.CompileResultCacheImpl._locator_classes, _ReadOnlyLocator]


class _Cache(caching.FunctionCache):
    _impl_class = _CacheImpl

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
