"""A gateway that has closed leaves no gRPC operation behind for a later event loop."""

import asyncio
import socket

import pytest

pytest.importorskip("tritonclient.grpc", reason="it comes with the extra `gateway`")

import grpc

from benchmarks.triton_server import free_address
from slackwater import MachineError
from slackwater.gateway.server import open_gateway
from tests.api.gateway.running_gateway import gateway_config

POLLER_DELAY_S = 0.2


class LoopWithSlowPoller(asyncio.SelectorEventLoop):
    """Learns late of gRPC's completions, as when a busy machine delays gRPC's poller thread."""

    def add_reader(self, fd, callback):
        def deliver():
            self.add_reader(fd, callback)
            callback()

        def defer():
            self.remove_reader(fd)
            self.call_later(POLLER_DELAY_S, deliver)

        super().add_reader(fd, defer)


def test_calls_that_the_shutdown_cancels_complete_before_the_loop_closes():
    channels, errors = [], []

    async def fail_to_start():
        # gRPC discards its completion queue with its last channel, which would hide the bug.
        channels.append(grpc.aio.insecure_channel(free_address()))
        await channels[0].close()
        # This start fails while the runtime's first readings of the counters are in flight.
        with socket.create_server(("127.0.0.1", 0)) as other:
            config = gateway_config(free_address(), metrics=f"127.0.0.1:{other.getsockname()[1]}")
            with pytest.raises(MachineError, match="in use"):
                async with open_gateway(config):
                    pass

    async def use_grpc():
        asyncio.get_running_loop().set_exception_handler(lambda _, error: errors.append(error))
        async with grpc.aio.insecure_channel(free_address()) as channel:
            await channel.wait_for_state_change(grpc.ChannelConnectivity.READY)

    with asyncio.Runner(loop_factory=LoopWithSlowPoller) as runner:
        runner.run(fail_to_start())
    asyncio.run(use_grpc())
    assert not errors
