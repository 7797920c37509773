"""Compiling hot loops with numba: once per machine, and never in silence."""

import logging
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core import event

from slackwater.vision.jit.cache import CodeCache

F = TypeVar("F", bound=Callable[..., Any])

_log = logging.getLogger("slackwater.compiling")

_OPTIONS = {
    "error_model": "numpy",  # no zero check in each division, which would block vectorising
    "no_cfunc_wrapper": True,
    "_nrt": False,  # no array is allocated, so no loop has to count references
}


def kernel(function: F) -> F:
    """Compiles a function that Python calls. It is cached on disk, and releases the GIL.

    It cannot make arrays: hand it those that it fills.
    """
    dispatcher = numba.njit(nogil=True, **_OPTIONS)(function)
    dispatcher._cache = CodeCache(function, _OPTIONS)
    return cast(F, dispatcher)


def subroutine(function: F) -> F:
    """Compiles a function that only kernels call, which saves building its Python wrapper.

    Keep it in its callers' file: the cache notices no change in another.
    """
    return cast(F, numba.extending.register_jitable(forceinline=True, **_OPTIONS)(function))


def reduction(function: F) -> F:
    """A subroutine whose sums may be regrouped into vectors. One processor type has one order."""
    regrouping = {"reassoc", "contract"}
    return cast(F, numba.extending.register_jitable(fastmath=regrouping, **_OPTIONS)(function))


class _Announcer(event.Listener):  # type: ignore[misc]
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


event.register("numba:compile", _Announcer())
