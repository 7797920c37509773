"""Finds the functions and constants that numba compiles into a kernel, in whichever file."""

import hashlib
import sys
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

# numba has its own implementations of these packages' functions, and never compiles their source.
_LIBRARIES = {"numba", "numpy", *sys.stdlib_module_names}


def call_graph(function: Callable[..., Any]) -> list[Callable[..., Any]]:
    """Returns the function and every Python function that it calls, directly or indirectly."""
    functions = [function]
    for caller in functions:  # the list grows while it is read
        for value in _referenced_values(caller):
            callee = getattr(value, "py_func", value)  # unwraps a kernel
            if not isinstance(callee, FunctionType) or _is_library(callee.__module__):
                continue
            if callee not in functions:
                functions.append(callee)
    return functions


def code_fingerprint(function: Callable[..., Any]) -> str:
    """Hashes the bytecode, compiler options and constants of the function's whole call graph.

    The loaded code is hashed, because its files may have been replaced since they were imported.
    """
    described = [
        (
            each.__module__,
            each.__qualname__,
            getattr(each, "numba_options", None),
            _describe((each.__code__, each.__defaults__, *_referenced_values(each))),
        )
        for each in call_graph(function)
    ]
    return hashlib.sha256(repr(described).encode()).hexdigest()


def _referenced_values(function: Callable[..., Any]) -> Iterator[object]:
    """Yields the function's closure variables and globals, and the module attributes it uses."""
    for cell in function.__closure__ or ():
        yield cell.cell_contents
    names = function.__code__.co_names
    for value in (function.__globals__[name] for name in names if name in function.__globals__):
        if not isinstance(value, ModuleType):
            yield value
        elif not _is_library(value.__name__):
            yield from (vars(value)[name] for name in names if name in vars(value))


def _is_library(module_name: str) -> bool:
    return module_name.partition(".")[0] in _LIBRARIES


def _describe(value: object) -> object:
    """Returns a description whose `repr` is the same in every process: it holds no address."""
    match value:
        case CodeType():
            return value.co_code, value.co_names, _describe(value.co_consts)
        case FunctionType():
            return value.__module__, value.__qualname__
        case tuple():
            return [_describe(each) for each in value]
        case frozenset():
            return sorted(repr(_describe(each)) for each in value)
        case np.ndarray():
            return value.dtype, value.shape, value.tobytes()
        case None | int() | float() | complex() | str() | bytes() | np.generic() | type():
            return value
        case _:
            return type(value)
