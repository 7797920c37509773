"""The gateway's door: it checks who calls and how many, before it reads what they send."""

import math
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import Any

import grpc

from slackwater.gateway.credentials import Credentials
from slackwater.gateway.errors import REASON_KEY, RefusalError
from slackwater.gateway.logs import RefusalLog
from slackwater.gateway.methods import LIVE, SERVER_LIVE, Arrival, Method
from slackwater.gateway.metrics import Metrics
from slackwater.gateway.open_requests import OpenRequests

READ_TIMEOUT_S = 30.0  # or a client that stalls would keep its bytes in memory for good
UNGUARDED_SHARE = 0.75  # of the open requests, so that a flood cannot lock a guarded stream out


class Service(grpc.GenericRpcHandler):
    def __init__(
        self,
        methods: Mapping[str, Method],
        credentials: Credentials,
        metrics: Metrics,
        max_open_requests: int,
        clock: Callable[[], float],
    ) -> None:
        self._credentials = credentials
        self._metrics = metrics
        self._crowded_above = math.ceil(UNGUARDED_SHARE * max_open_requests)
        self._clock = clock
        self._log = RefusalLog(clock)
        self._open = OpenRequests(max_open_requests, clock)
        metrics.open_requests.set_function(lambda: len(self._open))
        self._handlers = {
            path: self._handler(partial(self._admit, method)) for path, method in methods.items()
        }
        self._handlers[SERVER_LIVE] = self._handler(_live)
        self._unsupported = self._handler(_unsupported)

    def service(self, call: grpc.HandlerCallDetails) -> "grpc.RpcMethodHandler[Any, Any]":
        return self._handlers.get(call.method, self._unsupported)

    def _handler(
        self, respond: Callable[[Any], Awaitable[bytes]]
    ) -> "grpc.RpcMethodHandler[Any, Any]":
        # A plain function, since gRPC inspects it on every call, and a partial takes it long.
        async def answer(_: object, context: Any) -> bytes:
            try:
                self._authenticate(context)
                return await respond(context)
            except RefusalError as refusal:
                self._refuse(refusal, context)
                return b""

        # It is the same on the wire, but gRPC would read a unary request before it asks us.
        return grpc.stream_unary_rpc_method_handler(answer)

    def _refuse(self, refusal: RefusalError, context: Any) -> None:
        self._metrics.refused(refusal)
        self._log.record(refusal, context.peer)
        context.set_code(refusal.code)
        context.set_details(str(refusal))
        context.set_trailing_metadata([(REASON_KEY, refusal.reason)])

    def _authenticate(self, context: Any) -> None:
        if self._credentials.wants_token:
            headers = dict(context.invocation_metadata())
            if not self._credentials.accepts(headers.get("authorization", "")):
                raise RefusalError("unauthenticated", "send the header authorization: Bearer TOKEN")

    async def _admit(self, method: Method, context: Any) -> bytes:
        arrived_at = self._clock()
        async with self._open.admit(context.read, context.peer, READ_TIMEOUT_S) as request:
            if not isinstance(request, bytes):
                raise RefusalError("bad_request", "no request came, or it is over max_message_size")
            crowded = self._open.received > self._crowded_above
            return await method(Arrival(request, arrived_at, context.peer, crowded))


async def _live(context: Any) -> bytes:
    """Its request is empty and is not read, so it needs no place: a full gateway is still live."""
    return LIVE


async def _unsupported(context: Any) -> bytes:
    problem = "the gateway has health, metadata, shared memory and unary inference only"
    raise RefusalError("unsupported", problem)
