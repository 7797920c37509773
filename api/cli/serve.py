"""`slackwater serve`: runs the gateway until a signal shuts it down."""

import gc
import os
import signal
from collections.abc import AsyncIterator
from pathlib import Path

import anyio

from slackwater.actors.client.runtime import Runtime
from slackwater.actors.ports.optional_imports import needing
from slackwater.cli.signals import shutdown_signals
from slackwater.gateway.malloc_tuning import trim_heap_periodically, tune_malloc
from slackwater.gateway.settings import GatewayConfig

# gRPC reads this variable on import. Its log lines are not JSON, and any client can provoke them.
os.environ.setdefault("GRPC_VERBOSITY", "NONE")

with needing("gateway"):
    import uvloop

    from slackwater.gateway.logs import log_as_json, log_event
    from slackwater.gateway.server import open_gateway


def run_serve(path: Path) -> None:
    config = GatewayConfig.load(path)
    log_as_json()
    tune_malloc()
    ended_by = anyio.run(_serve, config, backend_options={"loop_factory": uvloop.new_event_loop})
    log_event("stopped")
    if ended_by == signal.SIGINT:
        raise KeyboardInterrupt


async def _serve(config: GatewayConfig) -> signal.Signals | None:
    """Serves until a shutdown signal arrives, and returns that signal."""
    with anyio.open_signal_receiver(signal.SIGUSR1, *shutdown_signals()) as signals:
        try:
            async with anyio.create_task_group() as tasks:
                handler = _SignalHandler(tasks.cancel_scope)
                tasks.start_soon(handler.listen, signals)
                tasks.start_soon(trim_heap_periodically)
                async with open_gateway(config) as runtime:
                    # Otherwise each full collection would scan every module, and delay a request.
                    gc.freeze()
                    await handler.wait_for_drain(runtime)
                tasks.cancel_scope.cancel()
        except ExceptionGroup as group:
            # Unwrap the error, because the command line does not report exception groups.
            raise group.exceptions[0] from None
    return handler.ended_by


class _SignalHandler:
    """Reacts to the operator's signals.

    SIGUSR1 declares every model idle. The first shutdown signal drains a gateway that is serving,
    and cancels one that is still starting. A second one cancels the drain.
    """

    def __init__(self, scope: anyio.CancelScope) -> None:
        self._scope = scope
        self._runtime: Runtime | None = None
        self._drain = anyio.Event()
        self.ended_by: signal.Signals | None = None

    async def wait_for_drain(self, runtime: Runtime) -> None:
        self._runtime = runtime
        await self._drain.wait()

    async def listen(self, signals: AsyncIterator[signal.Signals]) -> None:
        while (received := await anext(signals)) == signal.SIGUSR1:
            if runtime := self._runtime:
                freed = [await runtime.declare_idle(m) for m in runtime.config.models_in_use()]
                log_event("declared idle", freed=sum(freed))
        self.ended_by = received
        if self._runtime:
            self._drain.set()
            # A closing terminal may send SIGHUP twice, itself and through the shell.
            while await anext(signals) in (signal.SIGUSR1, signal.SIGHUP):
                pass
        self._scope.cancel()
