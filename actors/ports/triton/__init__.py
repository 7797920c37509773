"""The backend for a Triton Inference Server. It counts finished calls from Triton's statistics."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any

import anyio

from slackwater.actors.ports.address import Address
from slackwater.actors.ports.backend import Call
from slackwater.actors.ports.host import LocalHost
from slackwater.actors.ports.optional_imports import needing
from slackwater.actors.terms.finished import Count

with needing("gateway"):
    import grpc
    from tritonclient.grpc import service_pb2

    from slackwater.actors.ports.triton.channel import Send, open_channel
    from slackwater.actors.ports.triton.errors import (
        CallRejectedError,
        TritonError,
        classify_failure,
    )
    from slackwater.actors.ports.triton.wire import addressed_to, decode_response, encode_request


class Triton:
    """A `CountingBackend` for all of one server's models, under the names that they have there."""

    def __init__(self, address: Address, send: Send) -> None:
        self.address = address
        self._send = send
        self._now = LocalHost().now
        self._refused_at: float | None = None
        """When the server last refused a TCP connection, and so was known to be down."""

    async def infer(self, call: Call) -> Any:
        """Runs a model on arrays by input name, and returns arrays by output name.

        A serialised `ModelInferRequest` is answered with a serialised `ModelInferResponse`. The
        call has no gRPC deadline, since Triton would run it to completion anyway.
        """
        try:
            request = _serialise(call)
        except Exception as error:
            raise CallRejectedError(grpc.StatusCode.INVALID_ARGUMENT, str(error)) from error
        response = await self.send("ModelInfer", request)
        return response if isinstance(call.payload, bytes) else decode_response(response)

    async def count(self, model: str) -> Count:
        """Reads the number of finished calls, summed over the model's versions."""
        try:
            statistics = await self.ask("ModelStatistics", name=model)
        except TritonError as error:
            if error.code is grpc.StatusCode.UNAVAILABLE:
                await self._probe_port()
            raise
        # Not `inference_count`, which counts the items of a batch and leaves out failures.
        versions = [version.inference_stats for version in statistics.model_stats]
        return Count(
            sum(version.success.count + version.fail.count for version in versions),
            None if self._refused_at is None else self._now() - self._refused_at,
        )

    async def ask(self, method: str, **fields: object) -> Any:
        """Calls a method of the protocol, such as `ask("ModelMetadata", name="detector")`."""
        request = getattr(service_pb2, f"{method}Request")(**fields)
        response = await self.send(method, request.SerializeToString())
        return getattr(service_pb2, f"{method}Response").FromString(response)

    async def send(self, method: str, request: bytes) -> bytes:
        """Calls a method with a serialised request. Raises `TritonError` if it fails."""
        try:
            return await self._send(method, request)
        except grpc.RpcError as error:
            code, details = error.code(), error.details() or ""
        # Raised outside the `except` block, or gRPC's traceback would keep the request in memory.
        raise classify_failure(code, details)

    async def _probe_port(self) -> None:
        """Records the time if the server refuses a TCP connection, which shows that it is down.

        The server's uptime can then be no longer than the time since. gRPC's own error cannot give
        that time, since it may repeat the error of an earlier attempt to connect. A timeout proves
        nothing: the server may be running behind a broken network.
        """
        probed_at = self._now()
        try:
            await (await anyio.connect_tcp(self.address.host, self.address.port)).aclose()
        except OSError as error:
            cause = error.__cause__
            attempts = cause.exceptions if isinstance(cause, ExceptionGroup) else [cause]
            if all(isinstance(attempt, ConnectionRefusedError) for attempt in attempts):
                self._refused_at = probed_at


@asynccontextmanager
async def open_triton(address: str) -> AsyncIterator[Triton]:
    """Yields a backend for all the models of a Triton server, to pass in `backends`.

    `address` is the server's gRPC port, such as "127.0.0.1:8001". The server need not be up yet.
    """
    parsed = Address.parse(address, "address")
    async with open_channel(str(parsed)) as send:
        yield Triton(parsed, send)


def _serialise(call: Call) -> bytes:
    if isinstance(call.payload, bytes):
        return addressed_to(call.model, call.payload)
    if isinstance(call.payload, Mapping):
        return encode_request(call.model, call.payload)
    raise TypeError(f"the payload is a {type(call.payload).__name__}: give arrays by input name")
