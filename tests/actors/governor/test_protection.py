"""Lower-priority work does not make a higher-priority stream late, however it behaves."""

import anyio
import pytest

from slackwater import Config, Stream, Variant, sim
from tests.actors.streaming import Model, film, outcome, serving
from tests.jobs import KINDS

pytestmark = pytest.mark.simulated

PROTECTED = Stream(importance="protected", period_ms=33, deadline_ms=33, max_age_ms=66)


def profiled(milliseconds, **settings):
    variants = [Variant(model="low", p50_ms=milliseconds, p99_ms=milliseconds)]
    return Stream(**{"importance": "best_effort", "queue": "fifo"} | settings, variants=variants)


async def request_continuously(runtime, stream="low", payload=b""):
    while True:
        await outcome(runtime, stream, payload)


async def misses_beside_low_work(runtime, payload=b"", seconds=30):
    async with anyio.create_task_group() as group:
        group.start_soon(request_continuously, runtime, "low", payload)
        await film(runtime, "camera", 33, 30 * seconds, [])
        group.cancel_scope.cancel()
    return (await runtime.statistics()).coverage["camera"].coverage.consumer_miss_permille


@pytest.mark.parametrize("ending", ["raises", "answers too late", "was quick once"])
async def test_a_long_call_is_learned_however_it_ends(ending):
    calls = []

    async def low(payload):
        calls.append(payload)
        await anyio.sleep(0.001 if ending == "was quick once" and len(calls) == 1 else 0.2)
        if ending == "raises":
            raise RuntimeError

    streams = {"camera": PROTECTED, "low": Stream(importance="best_effort")}
    settings = {"call_timeout_ms": 100 if ending == "answers too late" else 1000}
    async with serving(streams, settings, camera=Model(10), low=low) as runtime:
        assert await misses_beside_low_work(runtime) < 25


async def test_look_ahead_keeps_room_in_the_payload_budget_too(caplog):
    streams, settings = (
        {"camera": PROTECTED, "low": profiled(200)},
        {"slots": 2, "payload_budget": 84},
    )
    async with serving(streams, settings, camera=Model(10), low=Model(200)) as runtime:
        assert await misses_beside_low_work(runtime, bytes(80), seconds=10) <= 20
        assert (await runtime.statistics()).governor.starved == ["low"]
    assert "low is starved" in caplog.text


async def test_each_key_of_a_protected_stream_is_expected():
    cameras = Stream(importance="protected", queue="latest_per_key", period_ms=100, max_age_ms=40)
    ended = []

    async def camera(key):
        for frame in range(50):
            await anyio.sleep_until(frame / 10 + key / 40)
            ended.append(await outcome(runtime, "camera", b"", key=key))

    async with serving(
        {"camera": cameras, "low": profiled(80)}, camera=Model(5), low=Model(80)
    ) as runtime:
        async with anyio.create_task_group() as background:
            async with anyio.create_task_group() as group:
                for key in range(4):
                    group.start_soon(camera, key)
                await anyio.sleep(0.2)
                background.start_soon(request_continuously, runtime)
            background.cancel_scope.cancel()
    assert [result.fresh for result in ended] == [True] * 200


async def test_overlapping_calls_of_a_conflicting_stream_do_not_starve_a_higher_class():
    streams = {"camera": Stream(), "low": profiled(60)}
    settings = {"slots": 2, "no_corun": [("camera", "low")]}
    async with serving(streams, settings, camera=Model(10), low=Model(60)) as runtime:
        async with anyio.create_task_group() as group:
            for _ in range(3):
                group.start_soon(request_continuously, runtime)
                await anyio.sleep(0.025)
            assert (await runtime.infer("camera", b"")).age_ms <= 70
            group.cancel_scope.cancel()


def with_task(item_ms, streams, **backends):
    world = sim.World(cost=lambda kind, items, contract: items * item_ms / 1000)
    return world.open_runtime(kinds=KINDS, config=Config(streams=streams), backends=backends)


async def test_a_task_leaves_the_slack_to_a_waiting_request():
    streams = {"camera": PROTECTED, "low": profiled(30, importance="normal", max_age_ms=200)}
    ended = []
    async with with_task(1.5, streams, camera=Model(10), low=Model(30)) as runtime:
        task = await runtime.submit("square", {"count": 10_000, "device": "gpu"})
        async with anyio.create_task_group() as group:
            group.start_soon(film, runtime, "camera", 33, 150, [])
            await film(runtime, "low", 100, 50, ended)
        assert (await task.info()).items_done > 500
    assert [result.fresh for result in ended] == [True] * 50


async def test_a_long_item_takes_a_long_gap_whatever_other_streams_periods_are():
    slow = Stream(importance="protected", period_ms=1000, max_age_ms=1200)
    streams = {"camera": slow, "low": profiled(0.1, period_ms=20)}
    async with with_task(250, streams, camera=Model(50), low=Model(0.1)) as runtime:
        task, ended = await runtime.submit("square", {"count": 100, "device": "gpu"}), []
        await film(runtime, "camera", 1000, 11, ended)
        assert (await task.info()).items_done >= 25
    assert max(result.age_ms for result in ended) <= 200
