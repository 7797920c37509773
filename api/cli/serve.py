"""`slackwater serve`"""

import gc
import os
import signal
from pathlib import Path

import anyio

from slackwater.actors.ports.extras import needing
from slackwater.actors.runtime import Runtime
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


async def _serve(config: GatewayConfig) -> signal.Signals:
    """The first signal to end drains, and a second cuts that short."""
    handled = [signal.SIGINT, signal.SIGTERM, signal.SIGUSR1]
    # A terminal that closes must not leave the clocks locked. Under nohup it ends nothing.
    if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:
        handled.append(signal.SIGHUP)
    with anyio.open_signal_receiver(*handled) as signals:

        async def until_told_to_end(runtime: Runtime) -> signal.Signals:
            while (received := await anext(signals)) == signal.SIGUSR1:
                freed = [await runtime.declare_idle(model) for model in config.models_in_use()]
                log_event("declared idle", freed=sum(freed))
            return received

        async def cut_short() -> None:
            # A terminal that closes may hang up twice: once itself, and once through the shell.
            while await anext(signals) in (signal.SIGUSR1, signal.SIGHUP):
                pass
            tasks.cancel_scope.cancel()

        try:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(trim_heap)
                async with open_gateway(config) as runtime:
                    # Or each full collection would walk through every module, and stall a frame.
                    gc.freeze()
                    first = await until_told_to_end(runtime)
                    tasks.start_soon(cut_short)
                tasks.cancel_scope.cancel()
        except ExceptionGroup as group:
            # The command line shows an error of ours as one line, but not from inside a group.
            raise group.exceptions[0] from None
    return first
