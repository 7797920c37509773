"""Plain callables and objects as backends, in real time, on asyncio and on trio."""

import asyncio
import gc
import threading
import weakref

import anyio
import numpy as np
import pytest

from slackwater import Config, Count, EndUnknownError, RefusedError, Stream, open_runtime

pytestmark = pytest.mark.anyio

CONFIG = Config(streams={"s": Stream(max_age_ms=60_000)})


async def test_a_blocking_function_runs_off_the_loop_and_holds_its_slot_until_it_returns(tmp_path):
    entered, may_return = anyio.Event(), threading.Event()

    def blocking(frame):
        anyio.from_thread.run_sync(entered.set)
        may_return.wait(60)
        return frame.sum()

    async with open_runtime(tmp_path, config=CONFIG, backends={"s": blocking}) as runtime:
        async with anyio.create_task_group() as group:
            group.start_soon(runtime.infer, "s", np.ones(4))
            await entered.wait()
            group.cancel_scope.cancel()
        assert (await runtime.statistics()).budget.payload_bytes == 32
        may_return.set()
        result = await runtime.infer("s", np.arange(4), captured_at=runtime.now())
    assert (result.value, result.fresh) == (6, True)


async def test_a_config_file_and_a_function_that_returns_an_awaitable(tmp_path):
    async def double(number):
        return 2 * number

    (config := tmp_path / "streams.toml").write_text("[streams.s]")
    backends = {"s": lambda number: double(number)}
    async with open_runtime(tmp_path, config=config, backends=backends) as runtime:
        assert (await runtime.infer("s", 21)).value == 42


async def test_a_payload_is_released_once_its_request_has_ended(tmp_path):
    copies = []

    async def remember(frame):
        copies.append(weakref.ref(frame))

    async with open_runtime(tmp_path, config=CONFIG, backends={"s": remember}) as runtime:
        await runtime.infer("s", np.ones(4))
        await runtime.statistics()
        gc.collect()
        assert copies[0]() is None


async def test_an_object_with_infer_and_count_is_a_backend_without_any_registration(tmp_path):
    class Server:
        finished = 0

        async def infer(self, call):
            self.finished += 1
            if call.payload == b"lose the reply":
                raise EndUnknownError
            return call.model, call.payload

        async def count(self, model):
            return Count(self.finished)

    async with open_runtime(tmp_path, config=CONFIG, backends={"s": Server()}) as runtime:
        with pytest.raises(RefusedError, match="end_unknown"):
            await runtime.infer("s", b"lose the reply")
        # There is one slot, so this runs only once the counter has freed it.
        assert (await runtime.infer("s", b"frame")).value == ("s", b"frame")


class Panic(BaseException):
    pass


@pytest.mark.parametrize(
    ("error", "reason"),
    [
        (Panic(), "backend_failed"),
        (asyncio.CancelledError(), "backend_failed"),
        (SystemExit(), "backend_failed"),
        (ExceptionGroup("its own task group", [EndUnknownError()]), "end_unknown"),
    ],
)
async def test_whatever_a_backend_raises_ends_only_its_request(tmp_path, error, reason):
    async def broken(payload):
        raise error

    async with open_runtime(tmp_path, config=CONFIG, backends={"s": broken}) as runtime:
        with pytest.raises(RefusedError) as raised:
            await runtime.infer("s", b"")
        slots_in_use = (await runtime.statistics()).governor.slots_in_use
    assert (raised.value.reason, slots_in_use) == (reason, reason == "end_unknown")
