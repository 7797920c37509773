"""The gateway's door: it checks who calls and how many, before it reads what they send."""

import asyncio
from collections.abc import Callable, Mapping
from typing import Any

import grpc

from slackwater.gateway.credentials import Credentials
from slackwater.gateway.logs import RefusalLog
from slackwater.gateway.methods import Arrival, Method
from slackwater.gateway.metrics import Metrics
from slackwater.gateway.refusals import REASON_KEY, RefusalError

READ_TIMEOUT_S = 30.0  # or a client that stalls would keep its place for good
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
        self._max_open = max_open_requests
        self._clock = clock
        self._log = RefusalLog(clock)
        self._open = 0
        metrics.open_requests.set_function(lambda: self._open)
        self._handlers = {path: self._handler(method) for path, method in methods.items()}
        self._unsupported = self._handler(None)

    def service(self, call: grpc.HandlerCallDetails) -> "grpc.RpcMethodHandler[Any, Any]":
        return self._handlers.get(call.method, self._unsupported)

    def _handler(self, method: Method | None) -> "grpc.RpcMethodHandler[Any, Any]":
        # A plain function, since gRPC inspects it on every call, and a partial takes it long.
        async def answer(_: object, context: Any) -> bytes:
            try:
                return await self._admit(method, context)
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

    async def _admit(self, method: Method | None, context: Any) -> bytes:
        arrived_at = self._clock()
        if self._credentials.wants_token:
            headers = dict(context.invocation_metadata())
            if not self._credentials.accepts(headers.get("authorization", "")):
                raise RefusalError("unauthenticated", "send the header authorization: Bearer TOKEN")
        if method is None:
            problem = "the gateway has health, metadata, shared memory and unary inference only"
            raise RefusalError("unsupported", problem)
        if self._open >= self._max_open:
            raise RefusalError("too_many_requests", "max_open_requests are open: try again later")
        crowded = self._open >= UNGUARDED_SHARE * self._max_open
        self._open += 1
        try:
            return await method(Arrival(await _read(context), arrived_at, context.peer, crowded))
        finally:
            self._open -= 1


async def _read(context: Any) -> bytes:
    try:
        async with asyncio.timeout(READ_TIMEOUT_S):
            request = await context.read()
    except TimeoutError:
        raise RefusalError("slow_request", f"it took over {READ_TIMEOUT_S:g} s to send") from None
    if not isinstance(request, bytes):
        raise RefusalError("bad_request", "no request came, or it is over max_message_size")
    return request
