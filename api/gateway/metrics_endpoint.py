"""The HTTP server for `GET /metrics`.

prometheus_client's own server is not used, because it checks no bearer token and starts threads
without limit.
"""

import asyncio
import contextlib
import http.client
import io
from collections.abc import Awaitable, Callable
from functools import partial
from http import HTTPStatus

from slackwater.actors.ports.address import Address
from slackwater.gateway.credentials import Credentials
from slackwater.gateway.open_requests import OpenRequests
from slackwater.gateway.refusals import RpcRefusedError

MAX_SCRAPES = 16  # requests for the metrics that may be open at the same time
MAX_HEAD_BYTES = 8192  # the request line and the headers
SCRAPE_TIMEOUT_S = 5.0
CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"


async def start_metrics_server(
    address: Address, credentials: Credentials, render: Callable[[], Awaitable[bytes]]
) -> asyncio.Server:
    """Starts listening. `render` returns the metrics in Prometheus' text format."""
    # The same limiter as for gRPC, which is why a scrape can end in `RpcRefusedError`.
    scrapes = OpenRequests(MAX_SCRAPES, asyncio.get_running_loop().time)

    async def respond(head: bytes) -> bytes:
        request_line, _, headers = head.partition(b"\r\n")
        authorization = str(http.client.parse_headers(io.BytesIO(headers))["authorization"])
        if not credentials.accepts(authorization):
            return _response(HTTPStatus.UNAUTHORIZED, b"send authorization: Bearer TOKEN\n")
        if not request_line.startswith((b"GET /metrics ", b"GET /metrics?")):
            return _response(HTTPStatus.NOT_FOUND, b"there is only GET /metrics\n")
        return _response(HTTPStatus.OK, await render())

    async def handle_connection(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        client_errors = OSError, EOFError, asyncio.LimitOverrunError, http.client.HTTPException
        read = partial(reader.readuntil, b"\r\n\r\n")
        peer = partial(str, writer.get_extra_info("peername"))
        with contextlib.closing(writer), contextlib.suppress(RpcRefusedError, *client_errors):
            async with (
                scrapes.admit(read, peer, SCRAPE_TIMEOUT_S) as head,
                asyncio.timeout(SCRAPE_TIMEOUT_S),
            ):
                writer.write(await respond(head))
                await writer.drain()

    return await asyncio.start_server(
        handle_connection,
        *address,
        limit=MAX_HEAD_BYTES,
        ssl=credentials.for_https,
        ssl_handshake_timeout=SCRAPE_TIMEOUT_S if credentials.for_https else None,
    )


def _response(status: HTTPStatus, body: bytes) -> bytes:
    challenge = "WWW-Authenticate: Bearer\r\n" if status is HTTPStatus.UNAUTHORIZED else ""
    head = (
        f"HTTP/1.1 {status.value} {status.phrase}\r\nContent-Type: {CONTENT_TYPE}\r\n"
        f"{challenge}Content-Length: {len(body)}\r\nConnection: close\r\n\r\n"
    )
    return head.encode() + body
