"""`slackwater serve`"""

import gc
import os
import signal
from collections.abc import AsyncIterator
from pathlib import Path

import anyio

from slackwater.actors.client.runtime import Runtime
from slackwater.actors.ports.extras import needing
from slackwater.cli.signals import ending_signals
from slackwater.gateway.heap import trim_heap, tune_heap
from slackwater.gateway.settings import GatewayConfig

# gRPC reads this as it loads. Its own lines are not JSON, and any client can cause one.
os.environ.setdefault("GRPC_VERBOSITY", "NONE")

with needing("gateway"):
    import uvloop

    from slackwater.gateway.logs import log_as_json, log_event
    from slackwater.gateway.server import open_gateway


def run_serve(path: Path) -> None:
    config = GatewayConfig.load(path)
    log_as_json()
    tune_heap()
    ended_by = anyio.run(_serve, config, backend_options={"loop_factory": uvloop.new_event_loop})
    log_event("stopped")
    if ended_by == signal.SIGINT:
        raise KeyboardInterrupt


async def _serve(config: GatewayConfig) -> signal.Signals | None:
    """The signal that ended it."""
    with anyio.open_signal_receiver(signal.SIGUSR1, *ending_signals()) as signals:
        try:
            async with anyio.create_task_group() as tasks:
                operator = _Operator(tasks.cancel_scope)
                tasks.start_soon(operator.listen, signals)
                tasks.start_soon(trim_heap)
                async with open_gateway(config) as runtime:
                    # Or each full collection would walk through every module, and stall a frame.
                    gc.freeze()
                    await operator.serve(runtime)
                tasks.cancel_scope.cancel()
        except ExceptionGroup as group:
            # The command line shows an error of ours as one line, but not from inside a group.
            raise group.exceptions[0] from None
    return operator.ended_by


class _Operator:
    """Acts on signals. One that ends the gateway drains it if it serves, and else cancels it."""

    def __init__(self, scope: anyio.CancelScope) -> None:
        self._scope = scope
        self._serving: Runtime | None = None
        self._drain = anyio.Event()
        self.ended_by: signal.Signals | None = None

    async def serve(self, runtime: Runtime) -> None:
        self._serving = runtime
        await self._drain.wait()

    async def listen(self, signals: AsyncIterator[signal.Signals]) -> None:
        while (received := await anext(signals)) == signal.SIGUSR1:
            if runtime := self._serving:
                freed = [await runtime.declare_idle(m) for m in runtime.config.models_in_use()]
                log_event("declared idle", freed=sum(freed))
        self.ended_by = received
        if self._serving:
            self._drain.set()
            # A terminal that closes may hang up twice: once itself, and once through the shell.
            while await anext(signals) in (signal.SIGUSR1, signal.SIGHUP):
                pass
        self._scope.cancel()
