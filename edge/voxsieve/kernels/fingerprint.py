"""A digest of everything that goes into a kernel's machine code.

numba freezes global values into a kernel, and compiles the functions that it calls into it, from any file.
The digest follows those references through the loaded objects. So it ignores comments and unrelated code,
and stays true to the running program while an upgrade replaces the files.
"""

import hashlib
import sys
from collections.abc import Iterable, Iterator
from enum import Enum
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import config, types
from numba.core.dispatcher import Dispatcher
from numba.extending import _Intrinsic

_SETTINGS = ("BOUNDSCHECK", "DEBUGINFO_DEFAULT", "LOOP_VECTORIZE", "OPT", "SLP_VECTORIZE", "USING_SVML")
_LIBRARIES = sys.stdlib_module_names | {"llvmlite", "numba", "numpy"}  # Their versions stand for their code.
_PLAIN = {bool, float, int, str, type(None)}
# No name in a kernel leads to the compiler, nor to the vector type's operators, which numba looks up.
_COMPILER, _VECTOR_TYPE = (
    hashlib.sha256(Path(__file__).with_name(name).read_bytes()).hexdigest()
    for name in ("compiler.py", "simd.py")
)


def digest(parts: Iterable[object]) -> str:
    return hashlib.sha256(repr(list(parts)).encode()).hexdigest()[:16]


def of_kernel(dispatcher: Dispatcher) -> str:
    """Changes with the kernel's code, whatever that uses, and the compiler."""
    versions = _COMPILER, numba.__version__, llvmlite.__version__, np.__version__
    settings = [getattr(config, name) for name in _SETTINGS]
    return digest([versions, settings, *_describe(dispatcher, (), set())])


def of_arguments(signature: Iterable[types.Type]) -> str:
    """Changes with the arguments' types. numba's name for a named tuple omits the order of its fields."""
    return digest(
        (str(kind), getattr(kind, "fields", ()), of_arguments(getattr(kind, "types", ())))
        for kind in signature
    )


@cache
def _of_intrinsic(intrinsic: _Intrinsic) -> str:
    """Its generator calls no other intrinsic, though `builder.load` has the name of one."""
    neighbours = intrinsic._defn.__globals__.values()
    others: set[object] = {value for value in neighbours if isinstance(value, _Intrinsic)}
    return digest([_VECTOR_TYPE, *_describe(intrinsic._defn, (), others)])


def _describe(value: Any, names: tuple[str, ...], seen: set[object]) -> Iterator[object]:
    """Plain values that pin down `value`. `names` are the attributes that the code using it may read."""
    if type(value) in _PLAIN:
        yield value
    elif isinstance(value, Dispatcher):
        yield value.py_func.__module__, value.py_func.__name__
        if value not in seen:
            seen.add(value)
            yield from _describe([value.targetoptions, value.locals, value.py_func], (), seen)
    elif isinstance(value, _Intrinsic):
        yield None if value in seen else _of_intrinsic(value)
    elif isinstance(value, np.ndarray):
        yield value.dtype.descr, value.shape, value.strides, hashlib.sha256(value.tobytes()).digest()
    elif isinstance(value, set | frozenset):
        yield sorted(map(repr, value))
    elif isinstance(value, dict):
        yield list(value)
        yield from _describe(list(value.values()), names, seen)
    elif isinstance(value, tuple | list):
        yield len(value), getattr(value, "_fields", ())
        for item in value:
            yield from _describe(item, names, seen)
    elif isinstance(value, Enum):
        yield from _describe((value.name, value.value), names, seen)
    elif isinstance(value, FunctionType | ModuleType | type):
        home = value.__name__ if isinstance(value, ModuleType) else value.__module__
        yield home, value.__name__
        if home.partition(".")[0] not in _LIBRARIES and (value, names) not in seen:
            seen.add((value, names))
            yield from _contents(value, names, seen)
    else:
        yield str(value) if isinstance(value, types.Type) else value


def _contents(
    value: FunctionType | ModuleType | type, names: tuple[str, ...], seen: set[object]
) -> Iterator[object]:
    if isinstance(value, FunctionType):
        code, names = _read(value.__code__)
        yield code
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        used = {name: value.__globals__[name] for name in names if name in value.__globals__}
        yield from _describe([value.__defaults__, value.__kwdefaults__, cells, used], names, seen)
    else:
        members = getattr(value, "__members__", vars(value))  # An enumeration's, or any other namespace.
        wanted = (*names, "_fields", "_field_defaults")
        yield from _describe({name: members[name] for name in wanted if name in members}, names, seen)


@cache
def _read(code: CodeType) -> tuple[str, tuple[str, ...]]:
    """A digest of the code without its line numbers, and the global and attribute names that it uses."""
    parts = [code.co_code, code.co_exceptiontable, code.co_argcount, code.co_varnames, code.co_names]
    names = dict.fromkeys(code.co_names)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            inner, inner_names = _read(constant)
            parts.append(inner)
            names.update(dict.fromkeys(inner_names))
        else:
            parts.extend(_describe(constant, (), set()))
    return digest(parts), tuple(names)
