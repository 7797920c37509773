"""Waiting payloads count against the budget, from the client's copy to the end of the call."""

import asyncio
import collections
import dataclasses
import io
import tracemalloc

import anyio
import numpy as np
import pytest
from PIL import Image

from slackwater import Config, RefusedError, Stream, UsageError, open_runtime
from slackwater.actors.terms.payload import payload_size, snapshot
from tests.actors.streaming import Model, outcome, outcomes, serving, timed

MIB = 2**20

simulated = pytest.mark.simulated


def frame(number, size=10):
    return bytearray([number]) * size


def numbers(ended):
    return [each if isinstance(each, str) else each[0] for each in ended]


@pytest.mark.anyio
@pytest.mark.parametrize("queue", ["fifo", "latest", "latest_per_key", "never_drop"])
async def test_a_flood_stays_within_the_budget(tmp_path, queue):
    buffer, kept = bytearray(MIB), []

    async def model(payload):
        await anyio.lowlevel.checkpoint()

    async def call(number):
        try:
            key = number % 30 if queue == "latest_per_key" else None
            kept.append(await runtime.infer("s", buffer, key=key))
        except RefusedError as refusal:
            kept.append(refusal)

    config = Config(payload_budget="4MiB", streams={"s": Stream(queue=queue)})
    async with open_runtime(tmp_path, config=config, backends={"s": model}) as runtime:
        tracemalloc.start()
        try:
            async with anyio.create_task_group() as group:
                for number in range(60):
                    group.start_soon(call, number)
            await runtime.statistics()
            left, peak = tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()
    served = sum(not isinstance(each, RefusedError) for each in kept)
    assert served == {"fifo": 4, "latest": 1, "latest_per_key": 4, "never_drop": 60}[queue]
    # A frame is copied before the one that it replaces goes.
    assert peak < 6 * MIB
    assert left < MIB


@simulated
async def test_a_running_call_counts_until_it_has_really_ended():
    settings = {"payload_budget": 30, "call_timeout_ms": 5}
    async with serving({"s": Stream(queue="fifo")}, settings, s=Model(100)) as runtime:
        calls = [timed(10 * n, "s", frame(n)) for n in range(4)] + [timed(110, "s", frame(4))]
        ended = await outcomes(runtime, calls)
    assert ended == [*["backend_timeout"] * 3, "queue_full", "backend_timeout"]


@simulated
async def test_a_caller_that_leaves_gives_its_room_back():
    stream = Stream(queue="fifo")
    async with serving({"s": stream}, {"payload_budget": 30}, s=Model(100)) as runtime:
        with anyio.move_on_after(0.01):
            await outcomes(runtime, [timed(n, "s", frame(n)) for n in range(3)])
        ended = await outcomes(runtime, [timed(n, "s", frame(n)) for n in range(3)])
    assert numbers(ended) == [0, 1, "queue_full"]


@simulated
@pytest.mark.parametrize("queue", ["latest", "latest_per_key"])
async def test_a_waiting_frame_can_be_replaced_though_the_budget_is_full(queue):
    key = {"key": "camera"} if queue == "latest_per_key" else {}
    streams, model = {"s": Stream(queue=queue), "flood": Stream(queue="fifo")}, Model(100)
    async with serving(streams, {"payload_budget": 20}, s=model, flood=model) as runtime:
        flood = [timed(n, "flood", frame(n)) for n in range(3)]
        frames = [timed(n, "s", frame(n, size=n), **key) for n in (10, 15, 20)]
        overtaken = timed(30, "s", frame(30), captured_at=0, **key)
        ended = await outcomes(runtime, [*flood, *frames, overtaken])
    assert numbers(ended) == [0, 1, "queue_full", "superseded", "superseded", 20, "superseded"]


@simulated
async def test_a_key_cannot_grow_past_the_budget_by_replacing_its_frame():
    stream = Stream(queue="latest_per_key")
    async with serving({"s": stream}, {"payload_budget": 30}, s=Model(100)) as runtime:
        calls = [timed(n, "s", frame(n), key=n) for n in range(3)]
        calls += [timed(3, "s", frame(3, size=11), key=1), timed(4, "s", frame(4), key=2)]
        assert numbers(await outcomes(runtime, calls)) == [0, 1, "superseded", "queue_full", 4]


@simulated
@pytest.mark.parametrize("callers", [1, 400])
async def test_frames_that_come_on_every_turn_of_the_loop_do_not_starve_their_stream(callers):
    model = Model(0)

    async def film(calls):
        for _ in range(100):
            calls.start_soon(outcome, runtime, "s", frame(0))
            await anyio.lowlevel.checkpoint()
        calls.cancel_scope.cancel()

    async def pester():
        while True:
            await outcome(runtime, "s", frame(1))

    async with serving({"s": Stream()}, {"payload_budget": 10}, s=model) as runtime:
        async with anyio.create_task_group() as group:
            group.start_soon(film, group)
            for _ in range(callers):
                group.start_soon(pester)
    assert len(model.payloads) > 5


@simulated
@pytest.mark.parametrize(
    ("better", "lesser"), [("protected", "high"), ("protected", "normal"), ("high", "best_effort")]
)
@pytest.mark.parametrize("queue", ["fifo", "never_drop"])
async def test_less_important_streams_leave_half_to_a_guarded_one(better, lesser, queue):
    streams = {"s": Stream(importance=better, queue="fifo")}
    streams |= {name: Stream(importance=lesser, queue=queue) for name in "ab"}
    backends = dict.fromkeys(streams, Model(100))
    async with serving(streams, {"payload_budget": 80}, **backends) as runtime:
        flood = [timed(n / 10, "a", frame(n)) for n in range(20)] + [timed(5, "b", frame(0, 80))]
        ended = await outcomes(runtime, [*flood, *(timed(10 + n, "s", frame(n)) for n in range(5))])
    assert numbers(ended[-5:]) == [0, 1, 2, 3, "queue_full"]


@simulated
async def test_never_drop_callers_wait_for_room_in_their_order():
    model, sizes = Model(10), [30, 10, 30, 1, 20, 20, 5]
    async with serving({"s": Stream(queue="never_drop")}, {"payload_budget": 30}, s=model) as rt:
        calls = [timed(n, "s", frame(n, size)) for n, size in enumerate([*sizes, 31])]
        assert numbers(await outcomes(rt, calls)) == [*range(7), "too_large"]
        assert rt.now() == pytest.approx(0.07)
    assert numbers(model.payloads) == list(range(7))


@simulated
@pytest.mark.parametrize(
    "wrap", [lambda buffer: buffer, lambda buffer: {"image": np.frombuffer(buffer, np.uint8)[::2]}]
)
async def test_a_payload_that_changed_before_it_could_be_copied_is_not_served(wrap):
    buffer, stream = frame(2), Stream(queue="never_drop")

    async def overwrite():
        await anyio.sleep(0.005)
        buffer[0] = 3

    async with serving({"s": stream}, {"payload_budget": 10}, s=Model(10)) as runtime:
        async with anyio.create_task_group() as group:
            group.start_soon(outcomes, runtime, [timed(n, "s", frame(n)) for n in range(2)])
            group.start_soon(overwrite)
            await anyio.sleep(0.002)
            with pytest.raises(UsageError, match="changed while it waited"):
                await runtime.infer("s", wrap(buffer))
        assert (await runtime.infer("s", buffer)).value == buffer


@simulated
async def test_closing_ends_the_callers_that_wait_for_room():
    async def call():
        with pytest.raises(UsageError, match="the runtime is closed"):
            await runtime.infer("s", frame(0))
        ended.append(True)

    ended, stream = [], Stream(queue="never_drop")
    async with anyio.create_task_group() as group:
        async with serving({"s": stream}, {"payload_budget": 10}, s=Model(100)) as runtime:
            for _ in range(5):
                group.start_soon(call)
            await anyio.sleep(0.01)
    assert len(ended) == 5


class CountingLoop(asyncio.SelectorEventLoop):
    """Counts how often its futures are compared, which a search through waiters does."""

    comparisons = 0

    class Future(asyncio.Future):
        __hash__ = asyncio.Future.__hash__

        def __eq__(self, other):
            CountingLoop.comparisons += 1
            return self is other

    def create_future(self):
        return self.Future(loop=self)


@pytest.mark.parametrize("short_of", ["capacity", "payload_budget"])
def test_cancelling_waiters_newest_first_does_not_search_the_other_waiters(
    tmp_path, monkeypatch, short_of
):
    waiters, budget = 500, 10 if short_of == "payload_budget" else "1MiB"
    config = Config(payload_budget=budget, streams={"s": Stream(queue="never_drop", capacity=1)})
    monkeypatch.setattr(asyncio, "Future", CountingLoop.Future)
    monkeypatch.setattr(CountingLoop, "comparisons", 0)

    async def main():
        may_answer = anyio.Event()

        async def model(payload):
            await may_answer.wait()

        async with open_runtime(tmp_path, config=config, backends={"s": model}) as runtime:
            calls = [asyncio.create_task(runtime.infer("s", frame(0))) for _ in range(waiters)]
            await runtime.statistics()
            for call in reversed(calls):
                call.cancel()
            await asyncio.wait(calls)
            may_answer.set()
            await runtime.infer("s", frame(0))

    with asyncio.Runner(loop_factory=CountingLoop) as runner:
        runner.run(main())
    assert CountingLoop.comparisons < waiters


@dataclasses.dataclass(slots=True)
class Slotted:
    pixels: bytes


@pytest.mark.parametrize(
    "payload",
    [
        Slotted(bytes(MIB)),
        collections.deque([bytearray(MIB)]),
        io.BytesIO(bytes(MIB)),
        Image.new("L", (1024, 1024)),
        {"images": [np.zeros(MIB // 8)], "model": Model, "after": frame},
        [[bytearray(MIB)]] * 60,
    ],
    ids=lambda payload: type(payload).__name__,
)
def test_a_payload_is_charged_what_its_copy_takes(payload):
    assert MIB <= payload_size(payload) < MIB + 1000
    tracemalloc.start()
    try:
        copy = snapshot(payload)
        assert tracemalloc.get_traced_memory()[0] < 1.2 * MIB
    finally:
        tracemalloc.stop()
    assert type(copy) is type(payload)
