"""Decorators that compile hot loops with numba, once per machine, and log when they do."""

import logging
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core import event

from slackwater.vision.jit.cache import CodeCache
from slackwater.vision.jit.dependencies import call_graph

F = TypeVar("F", bound=Callable[..., Any])

_log = logging.getLogger("slackwater.compiling")

_OPTIONS = {
    "error_model": "numpy",  # no zero check in each division, which would block vectorising
    "no_cfunc_wrapper": True,
    "_nrt": False,  # no array is allocated, so no loop has to count references
}


def kernel(function: F) -> F:
    """Compiles a function that Python calls. The code is cached on disk, and releases the GIL.

    A kernel cannot allocate arrays, so its caller passes in the outputs and any scratch space.
    """
    dispatcher = numba.njit(nogil=True, **_OPTIONS)(function)
    dispatcher._cache = CodeCache(function, _OPTIONS)
    return cast(F, dispatcher)


def subroutine(function: F) -> F:
    """Lets kernels call and inline a function. No Python wrapper is compiled, which saves time."""
    return _register(function, forceinline=True)


def reduction(function: F) -> F:
    """Like `subroutine`, but sums may be reordered for SIMD, so results vary by processor type."""
    return _register(function, fastmath={"reassoc", "contract"})


def subroutine_with_callees(function: F) -> F:
    """Makes subroutines of an undecorated function and of all the functions that it calls.

    This lets kernels call into modules that must be importable without numba.
    """
    for each in call_graph(function):
        if not hasattr(each, "numba_options"):
            subroutine(each)
    return function


def variant(label: str) -> Callable[[F], F]:
    """Appends a label to a closure's name. Use another label for each set of captured values.

    Machine code is linked by name, so two cached closures with one name could be confused.
    """

    def rename(function: F) -> F:
        function.__qualname__ += f"_{label}"
        return function

    return rename


def _register(function: F, **options: object) -> F:
    # The cache reads this attribute. Sets are sorted, since their order varies between processes.
    vars(function)["numba_options"] = {
        name: sorted(value) if isinstance(value, set) else value for name, value in options.items()
    }
    return cast(F, numba.extending.register_jitable(**options, **_OPTIONS)(function))


class _CompilationLogger(event.Listener):  # type: ignore[misc]
    """Logs the first compilation in each package of `vision`, to explain the wait."""

    def __init__(self) -> None:
        self._announced: set[str] = set()

    def on_start(self, started: Any) -> None:
        package, _, rest = started.data["dispatcher"].py_func.__module__.partition(".vision.")
        stage = rest.partition(".")[0]
        if package == "slackwater" and stage not in self._announced:
            self._announced.add(stage)
            _log.info("Compiling the %s code for this processor (first run only)", stage)

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _CompilationLogger())
