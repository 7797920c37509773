"""What runs a model: a small protocol, and its implementation for a plain Python callable."""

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
    model: str
    payload: Any
    """For a generative stream: the prompt, followed by the text so far."""
    max_tokens: int | None = None
    """Set for a generative stream, whose backend returns a `Piece` of at most so many tokens."""


class UncountedError(Exception):
    """The call is over, and the counter will not show it: it never arrived, or was turned away."""


class EndUnknownError(Exception):
    """The call broke off on our side, and may still be running on the backend."""


@runtime_checkable
class Backend(Protocol):
    async def infer(self, call: Call) -> Any:
        """Any exception but `EndUnknownError` says that the call is over."""


@runtime_checkable
class CountingBackend(Backend, Protocol):
    """A backend whose replies can be lost. Its counter is what frees their slots."""

    async def count(self, model: str) -> Count: ...


class FunctionBackend:
    """Calls `function(payload)`, or `function(prompt, max_tokens)` for a generative stream."""

    def __init__(self, function: Callable[..., Any], slots: int) -> None:
        self._function = function
        self._is_async = inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(
            type(function).__call__
        )
        # The application's own threads must not be able to keep a granted call waiting.
        self._threads = anyio.CapacityLimiter(slots)

    async def infer(self, call: Call) -> Any:
        arguments = (call.payload,) if call.max_tokens is None else (call.payload, call.max_tokens)
        if self._is_async:
            return await self._function(*arguments)
        # In a list, since trio lets no thread return a coroutine, as a lambda around one would.
        (value,) = await anyio.to_thread.run_sync(
            lambda: [self._function(*arguments)], limiter=self._threads
        )
        return await value if inspect.isawaitable(value) else value


Backends = Mapping[str, Backend | Callable[..., Any]]


def backend_of_each_model(config: Config, given: Backends) -> dict[str, Backend]:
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
