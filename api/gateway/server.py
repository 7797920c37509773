"""Opens the gateway's listeners on a runtime in front of Triton, and drains them at the end."""

import logging
import tempfile
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

import anyio
import grpc

from slackwater.actors.client.runtime import Runtime
from slackwater.actors.ports.address import Address
from slackwater.actors.ports.triton import open_triton
from slackwater.errors import MachineError, UsageError
from slackwater.gateway.credentials import Credentials
from slackwater.gateway.logs import log_event
from slackwater.gateway.methods import Methods
from slackwater.gateway.metrics import Metrics
from slackwater.gateway.model_checks import survey
from slackwater.gateway.scraping import listen_for_scrapes
from slackwater.gateway.service import Service
from slackwater.gateway.settings import GatewayConfig, Listeners
from slackwater.opening import open_runtime

MAX_FRAME_BYTES = 2**24 - 1  # HTTP/2's limit; a tensor in one frame is the least work


@asynccontextmanager
async def open_gateway(config: GatewayConfig) -> AsyncIterator[Runtime]:
    """It needs asyncio. Leaving the block waits for open requests; cancelling it does not."""
    settings, credentials = config.gateway, Credentials(config.gateway)
    async with AsyncExitStack() as stack:
        stack.push_async_callback(_flush_grpc_completions, settings.listen)
        triton = await stack.enter_async_context(open_triton(config.server.address))
        found = await survey(config, triton)
        for finding in found.findings:
            if finding.severity != "ok":
                log_event("survey", logging.WARNING, problem=finding.text)
        for problem in found.fatal:
            raise UsageError(problem)

        # No task can be submitted through the gateway, so nothing in the project has to last.
        project = stack.enter_context(tempfile.TemporaryDirectory(prefix="slackwater-"))
        backends = dict.fromkeys(config.models_in_use(), triton)
        opened = open_runtime(project, config=found.trusted, backends=backends)
        runtime = await stack.enter_async_context(opened)

        metrics = Metrics()
        methods = Methods(config, runtime, triton, metrics).by_path()
        service = Service(methods, credentials, metrics, settings.max_open_requests, runtime.now)
        await stack.enter_async_context(_scraped(settings, credentials, metrics, runtime))
        server = await stack.enter_async_context(_listening(settings, credentials, service))
        log_event(
            "serving",
            listen=settings.listen,
            metrics=settings.metrics,
            triton=config.server.address,
            streams=list(config.streams),
        )
        yield runtime
        log_event("draining", drain_ms=settings.drain_ms)
        await server.stop(settings.drain_ms / 1000)


async def _flush_grpc_completions(address: str) -> None:
    """Waits until the calls that the shutdown has cancelled have left gRPC's completion queue.

    Closing a channel does not wait for them. All event loops of a process share that queue, so a
    later loop would get their completions, and fail with "Event loop is closed".
    """
    with anyio.CancelScope(shield=True):
        async with grpc.aio.insecure_channel(address) as channel:
            # The channel is idle and never connects, so this completes at once, behind those calls.
            await channel.wait_for_state_change(grpc.ChannelConnectivity.READY)


@asynccontextmanager
async def _listening(
    settings: Listeners, credentials: Credentials, service: Service
) -> AsyncIterator[grpc.aio.Server]:
    options = [
        ("grpc.max_receive_message_length", settings.max_message_bytes),
        ("grpc.http2.max_frame_size", MAX_FRAME_BYTES),
        # Or a second gateway would share the port in silence, and with it Triton's counters.
        ("grpc.so_reuseport", 0),
    ]
    server = grpc.aio.server(handlers=[service], options=options)
    try:
        if credentials.for_grpc:
            server.add_secure_port(settings.listen, credentials.for_grpc)
        else:
            server.add_insecure_port(settings.listen)
    except RuntimeError as error:
        raise _taken("listen", settings.listen) from error
    await server.start()
    try:
        yield server
    finally:
        with anyio.CancelScope(shield=True):
            await server.stop(None)


@asynccontextmanager
async def _scraped(
    settings: Listeners, credentials: Credentials, metrics: Metrics, runtime: Runtime
) -> AsyncIterator[None]:
    async def page() -> bytes:
        return metrics.page(await runtime.statistics())

    address = Address.parse(settings.metrics, "metrics")
    try:
        listener = await listen_for_scrapes(address, credentials, page)
    except OSError as error:
        raise _taken("metrics", settings.metrics) from error
    try:
        yield
    finally:
        listener.close()


def _taken(key: str, address: str) -> MachineError:
    return MachineError(
        f"gateway.{key}: {address} is in use, or is not this machine's: choose another address"
    )
