"""Guarantees that span several actors: freshness, memory reservations and stream settings."""

import anyio
import numpy as np
import pytest

from slackwater import (
    MissBudget,
    Stream,
    UsageError,
    Variant,
    sim,
)
from tests.actors.streaming import Model, film, outcome, outcomes, serving, timed

pytestmark = pytest.mark.simulated


async def coverage(runtime, at_ms, stream="s"):
    await anyio.sleep_until(at_ms / 1000)
    return (await runtime.statistics()).coverage[stream].coverage


# A result is fresh until its capture time plus the stream's maximum age.


@pytest.mark.parametrize(("period_ms", "missed"), [(70, 1000), (66, 0)])
async def test_age_counts_from_capture_and_not_from_delivery(period_ms, missed):
    async with serving({"s": Stream(period_ms=period_ms, max_age_ms=66)}, s=Model(50)) as runtime:
        result = await runtime.infer("s", b"", captured_at=0)
        assert (result.fresh, result.age_ms) == (True, pytest.approx(50))
        reported = await coverage(runtime, 71)
    assert (reported.consumer_miss_permille, reported.window_miss_permille) == (missed, 0)


@pytest.mark.parametrize("captured_at", [1.8e9, 0.001, float("nan"), "now"])
async def test_a_capture_time_in_the_future_is_refused(captured_at):
    async with serving({"s": Stream()}, s=Model(1)) as runtime:
        with pytest.raises(UsageError, match=r"take it from runtime\.now\(\)"):
            await runtime.infer("s", b"", captured_at=captured_at)


async def test_nothing_is_fresh_after_a_suspend():
    world, ended = sim.World(), []

    async def call():
        ended.append(await outcome(runtime, "s", b""))

    stream = Stream(queue="fifo", period_ms=33, max_age_ms=66)
    async with serving({"s": stream}, world=world, s=Model(10)) as runtime:
        async with anyio.create_task_group() as group:
            group.start_soon(call)
            group.start_soon(call)
            await anyio.sleep(0.005)
            world.host.suspend(5)
        reported = (await runtime.statistics()).coverage["s"].coverage
    assert sorted(map(str, (getattr(each, "fresh", each) for each in ended))) == ["False", "stale"]
    assert reported.longest_gap_ms == 5010


async def test_stale_delivery_closes_no_gap():
    async with serving({"s": Stream(period_ms=50, max_age_ms=66)}, s=Model(100)) as runtime:
        assert not (await runtime.infer("s", b"")).fresh
        reported = await coverage(runtime, 150)
    assert (reported.longest_gap_ms, reported.window_miss_permille) == (150, 1000)
    assert (reported.peak_age_ms, reported.mean_age_ms) == (150, 75)


async def test_a_result_supplies_its_stream_from_delivery_until_capture_plus_max_age():
    async with serving({"s": Stream(period_ms=50, max_age_ms=66)}, s=Model(10)) as runtime:
        await outcomes(runtime, [timed(0, "s", 0), timed(100, "s", 1)])
        assert (await coverage(runtime, 150)).longest_gap_ms == 110 - 66


@pytest.mark.parametrize(
    ("budget", "breaches"),
    [
        (MissBudget(max_misses=3, window=10), 0),
        (MissBudget(max_misses=2, window=10), 8),
        (MissBudget(max_misses=3, window=10, max_consecutive=2), 1),
    ],
)
async def test_weakly_hard_budgets_count_misses_in_a_window_and_in_a_row(budget, breaches, caplog):
    stream = Stream(period_ms=10, max_age_ms=10, miss_budget=budget)
    async with serving({"s": stream}, s=Model(1)) as runtime:
        frames = [timed(10 * n + 1, "s", n) for n in range(30) if n not in (5, 6, 7)]
        await outcomes(runtime, frames)
        assert (await coverage(runtime, 300)).miss_budget_breaches == breaches
    assert ("miss_budget is not met" in caplog.text) == bool(breaches)


# Memory is available only once the execution that used it has ended.


@pytest.mark.parametrize("abandoned_by", ["cancellation", "timeout"])
async def test_a_reservation_ends_with_the_execution_and_not_with_its_caller(abandoned_by):
    model = Model(1000)
    settings = {"slots": 2, "payload_budget": 16}
    if abandoned_by == "timeout":
        settings["call_timeout_ms"] = 100
    async with serving({"s": Stream()}, settings, s=model) as runtime:
        with anyio.move_on_after(0.2):
            await outcome(runtime, "s", bytes(16))
        model.milliseconds = 10
        await runtime.infer("s", bytes(16))
        assert runtime.now() == pytest.approx(1.01)
        assert await outcome(runtime, "s", bytes(17)) == "too_large"
    assert model.most_at_once == 1


@pytest.mark.parametrize(
    ("wrap", "unwrap"),
    [
        (lambda buffer: buffer, bytes),
        (memoryview, bytes),
        (lambda buffer: np.frombuffer(buffer, np.uint8), bytes),
        (lambda buffer: {"image": [memoryview(buffer)]}, lambda value: bytes(value["image"][0])),
    ],
)
async def test_a_camera_that_reuses_its_buffer_cannot_change_a_waiting_request(wrap, unwrap):
    buffer = bytearray(b"first")

    async def overwrite():
        await anyio.sleep(0.005)
        assert (await runtime.statistics()).budget.payload_bytes == 0
        buffer[:] = b"later"
        await anyio.sleep(0.01)
        assert (await runtime.statistics()).budget.payload_bytes == 5

    async with serving({"s": Stream()}, s=Model(10)) as runtime, anyio.create_task_group() as group:
        group.start_soon(overwrite)
        _, value = await outcomes(runtime, [timed(0, "s", None), timed(1, "s", wrap(buffer))])
    assert unwrap(value) == b"first"


# A setting that is accepted is enforced, or named in a warning.


@pytest.mark.parametrize(("phase_ms", "missed"), [(0, 1000), (15, 0)])
async def test_phase_moves_the_samples(phase_ms, missed):
    stream = Stream(period_ms=50, max_age_ms=20, phase_ms=phase_ms)
    async with serving({"s": stream}, s=Model(10)) as runtime:
        await film(runtime, "s", 50, 10, [])
        assert (await coverage(runtime, 501)).consumer_miss_permille == missed


@pytest.mark.parametrize(
    ("rival", "progress_pct", "met"),
    [("normal", 20, True), ("normal", None, False), ("high", 20, False)],
)
async def test_minimum_progress_outranks_unguarded_work_only(rival, progress_pct, met, caplog):
    async def hog():
        while True:
            await runtime.infer("rival", None)

    background = Stream(
        importance="best_effort",
        period_ms=50,
        max_age_ms=60,
        minimum_background_progress_pct=progress_pct,
    )
    streams = {"s": background, "rival": Stream(importance=rival, queue="fifo")}
    async with serving(streams, s=Model(10), rival=Model(10)) as runtime:
        async with anyio.create_task_group() as group:
            group.start_soon(hog)
            group.start_soon(hog)
            await anyio.sleep(0.001)
            await film(runtime, "s", 50, 400, [])
            group.cancel_scope.cancel()
        reported = (await runtime.statistics()).coverage["s"].coverage
    assert (
        (700 < reported.consumer_miss_permille <= 800)
        if met
        else reported.consumer_miss_permille == 1000
    )
    unmet = bool(progress_pct) and not met
    assert bool(reported.background_progress_breaches) == unmet
    assert ("minimum_background_progress_pct is not met" in caplog.text) == unmet


async def test_start_up_names_what_is_not_enforced(caplog):
    stream = Stream(
        importance="high", period_ms=33, release_jitter_envelope_ms=2, delivery_boundary="consumer"
    )
    async with serving({"s": stream}, s=Model(1)):
        assert "streams.s.release_jitter_envelope_ms is not enforced" in caplog.text
        assert 'streams.s.delivery_boundary = "consumer" is not enforced' in caplog.text


async def test_evidence_is_refused_if_proven_and_needs_measurements_if_qualified():
    with pytest.raises(UsageError, match="latencies are measured and have no proven bound"):
        Stream(evidence_required="proven")
    with pytest.raises(UsageError, match="give each variant p50_ms and p99_ms"):
        Stream(evidence_required="qualified_slo")
    measured = [Variant(model="s", p50_ms=5, p99_ms=6)]
    async with serving(
        {"s": Stream(evidence_required="qualified_slo", variants=measured)}, s=Model(5)
    ) as runtime:
        assert (await runtime.statistics()).governor.typical_ms == {"s": {"s": 5}}
