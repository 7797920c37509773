"""The gRPC service, which checks an RPC's token and `max_open_requests` before reading it."""

import math
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import Any

import grpc

from slackwater.gateway.credentials import Credentials
from slackwater.gateway.logs import RefusalLog
from slackwater.gateway.metrics import Metrics
from slackwater.gateway.open_requests import OpenRequests
from slackwater.gateway.refusals import REASON_KEY, RpcRefusedError
from slackwater.gateway.rpc_methods import LIVE_RESPONSE, SERVER_LIVE, ReceivedRequest, RpcMethod

READ_TIMEOUT_S = 30.0  # otherwise a stalled upload would hold its memory forever
# The share of `max_open_requests` that unguarded streams may fill, so that a flood of them cannot
# lock out a guarded stream.
UNGUARDED_SHARE = 0.75


class GatewayService(grpc.GenericRpcHandler):
    def __init__(
        self,
        methods: Mapping[str, RpcMethod],
        credentials: Credentials,
        metrics: Metrics,
        max_open_requests: int,
        clock: Callable[[], float],
    ) -> None:
        self._credentials = credentials
        self._metrics = metrics
        self._unguarded_limit = math.ceil(UNGUARDED_SHARE * max_open_requests)
        self._clock = clock
        self._log = RefusalLog(clock)
        self._open_requests = OpenRequests(max_open_requests, clock)
        metrics.open_requests.set_function(lambda: len(self._open_requests))
        self._handlers = {
            path: self._handler(partial(self._admit, method)) for path, method in methods.items()
        }
        self._handlers[SERVER_LIVE] = self._handler(_live)
        self._unsupported = self._handler(_unsupported)

    def service(self, call: grpc.HandlerCallDetails) -> "grpc.RpcMethodHandler[Any, Any]":
        """Returns the handler for an RPC. gRPC calls this method."""
        return self._handlers.get(call.method, self._unsupported)

    def _handler(
        self, respond: Callable[[Any], Awaitable[bytes]]
    ) -> "grpc.RpcMethodHandler[Any, Any]":
        # gRPC inspects the handler on every RPC, which is faster for a closure than for a partial.
        async def answer(_: object, context: Any) -> bytes:
            try:
                self._authenticate(context)
                return await respond(context)
            except RpcRefusedError as refusal:
                self._refuse(refusal, context)
                return b""

        # With a unary handler, gRPC would read the whole request before it could be refused. A
        # stream-unary handler reads on demand, and looks the same on the wire.
        return grpc.stream_unary_rpc_method_handler(answer)

    def _refuse(self, refusal: RpcRefusedError, context: Any) -> None:
        self._metrics.record_refusal(refusal)
        self._log.record(refusal, context.peer)
        context.set_code(refusal.code)
        context.set_details(str(refusal))
        context.set_trailing_metadata([(REASON_KEY, refusal.reason)])

    def _authenticate(self, context: Any) -> None:
        if self._credentials.requires_token:
            headers = dict(context.invocation_metadata())
            if not self._credentials.accepts(headers.get("authorization", "")):
                raise RpcRefusedError(
                    "unauthenticated", "send the header authorization: Bearer TOKEN"
                )

    async def _admit(self, method: RpcMethod, context: Any) -> bytes:
        arrived_at = self._clock()
        async with self._open_requests.admit(context.read, context.peer, READ_TIMEOUT_S) as request:
            if not isinstance(request, bytes):
                raise RpcRefusedError(
                    "bad_request", "the request is missing, or larger than max_message_size"
                )
            only_guarded_allowed = self._open_requests.received > self._unguarded_limit
            return await method(
                ReceivedRequest(request, arrived_at, context.peer, only_guarded_allowed)
            )


async def _live(context: Any) -> bytes:
    """Answers ServerLive outside `max_open_requests`, so that probes pass under overload."""
    return LIVE_RESPONSE


async def _unsupported(context: Any) -> bytes:
    problem = "the gateway has health, metadata, shared memory and unary inference only"
    raise RpcRefusedError("unsupported", problem)
