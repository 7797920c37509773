"""The interface to whatever runs a model, and its adapter for plain Python callables.

To add a backend, write one new file, in this folder or in the application, with a class like this:

    class MyServer:
        async def infer(self, call: Call) -> Any: ...
        async def count(self, model: str) -> Count: ...  # optional: see CountingBackend

Then pass an instance for each model that it serves: `open_runtime(backends={"detector": server})`.
There is no base class and no registry, and no actor knows a particular backend. The application
opens and closes the backend's connections. `triton/` is a complete example.
"""

import inspect
from collections.abc import Callable, Mapping
from typing import Any, Protocol, runtime_checkable

import anyio
import anyio.to_thread
import msgspec

from slackwater.actors.terms.config import Config
from slackwater.actors.terms.finished import Count
from slackwater.errors import UsageError


class Call(msgspec.Struct, frozen=True):
    """One request, as the runtime passes it to `Backend.infer`."""

    model: str
    """The name of the model to run, so that one backend can serve several."""
    payload: Any
    """A copy of the request's payload.

    For a generative stream, it is the prompt followed by the text so far.
    """
    max_tokens: int | None = None
    """The most tokens that the returned `Piece` may have. None unless the stream is generative."""


class UncountedError(Exception):
    """Raised by a backend for a call that is over, but that its `count` will not include.

    The request never reached the server, for example, or was rejected before it was queued.
    """


class EndUnknownError(Exception):
    """Raised by a backend for a call that broke off, but may still be running on the server.

    The call keeps its slot and its payload until the backend's `count` proves that it has ended,
    or until `Runtime.declare_idle` is called.
    """


@runtime_checkable
class Backend(Protocol):
    """An object that runs models. A plain function can be passed in its place.

    A backend whose replies can be lost should also have `async def count(self, model) -> Count`,
    with which the runtime proves that an unanswered call has ended.
    """

    async def infer(self, call: Call) -> Any:
        """Runs the model and returns its result. Each call runs in an async task of its own.

        An exception refuses only this request. Any exception but `EndUnknownError` tells the
        runtime that the call is over, and frees its slot.
        """


@runtime_checkable
class CountingBackend(Backend, Protocol):
    """A backend that counts finished calls, so the runtime can tell when lost ones have ended."""

    async def count(self, model: str) -> Count:
        """Reads how many calls to the model have ended. It may raise if the server is down."""


class FunctionBackend:
    """Calls `function(payload)`, or `function(prompt, max_tokens)` for a generative stream.

    A function that is not async runs in a thread.
    """

    def __init__(self, function: Callable[..., Any], slots: int) -> None:
        self._function = function
        self._is_async = inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(
            type(function).__call__
        )
        # Not anyio's shared limiter, which the application's own threads could exhaust.
        self._threads = anyio.CapacityLimiter(slots)

    async def infer(self, call: Call) -> Any:
        arguments = (call.payload,) if call.max_tokens is None else (call.payload, call.max_tokens)
        if self._is_async:
            return await self._function(*arguments)
        # The function may return a coroutine, which trio rejects unless it is inside a list.
        (value,) = await anyio.to_thread.run_sync(
            lambda: [self._function(*arguments)], limiter=self._threads
        )
        return await value if inspect.isawaitable(value) else value


Backends = Mapping[str, Backend | Callable[..., Any]]


def backend_of_each_model(config: Config, given: Backends) -> dict[str, Backend]:
    """Checks the given backends against the streams' models, and wraps the plain callables."""
    declared = {v.model for stream in config.streams.values() for v in stream.variants}
    for model in given.keys() - declared - set(config.models_in_use()):
        raise UsageError(f"no stream uses the backend {model!r}: add it to the config's streams")
    backends: dict[str, Backend] = {}
    for model in config.models_in_use():
        backend = given.get(model)
        if isinstance(backend, Backend) and inspect.iscoroutinefunction(backend.infer):
            backends[model] = backend
        elif callable(backend):
            backends[model] = FunctionBackend(backend, config.slots)
        else:
            raise UsageError(
                f"the model {model!r} has no backend: pass backends={{{model!r}: function}}, "
                "or an object with an async infer method"
            )
    return backends
