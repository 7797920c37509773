"""Fresh, finished, available and accepted mean one thing across all actors."""

from types import SimpleNamespace

import anyio
import numpy as np
import pytest

from slackwater import (
    Count,
    EndUnknownError,
    MissBudget,
    Stream,
    UncountedError,
    UsageError,
    Variant,
    sim,
)
from tests.actors.streaming import Model, film, outcome, outcomes, serving, timed

pytestmark = pytest.mark.simulated


async def coverage(runtime, at_ms, stream="s"):
    await anyio.sleep_until(at_ms / 1000)
    return (await runtime.statistics()).coverage[stream].coverage


# Fresh


@pytest.mark.parametrize(("period_ms", "missed"), [(70, 1000), (66, 0)])
async def test_age_counts_from_capture_and_not_from_delivery(period_ms, missed):
    async with serving({"s": Stream(period_ms=period_ms, max_age_ms=66)}, s=Model(50)) as runtime:
        result = await runtime.infer("s", b"", captured_at=0)
        assert (result.fresh, result.age_ms) == (True, pytest.approx(50))
        told = await coverage(runtime, 71)
    assert (told.consumer_miss_permille, told.window_miss_permille) == (missed, 0)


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
        told = (await runtime.statistics()).coverage["s"].coverage
    assert sorted(map(str, (getattr(each, "fresh", each) for each in ended))) == ["False", "stale"]
    assert told.longest_gap_ms == 5010


async def test_stale_delivery_closes_no_gap():
    async with serving({"s": Stream(period_ms=50, max_age_ms=66)}, s=Model(100)) as runtime:
        assert not (await runtime.infer("s", b"")).fresh
        told = await coverage(runtime, 150)
    assert (told.longest_gap_ms, told.window_miss_permille) == (150, 1000)
    assert (told.peak_age_ms, told.mean_age_ms) == (150, 75)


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


# Finished


class Server:
    """A payload says how long its call runs, and what becomes of its reply."""

    def __init__(self):
        self.ends = []
        self.extra = 0
        self.reading_s = 0
        self.reading = self.most_readings = 0
        self.started_at = None

    async def infer(self, call):
        seconds, reply = call.payload
        if reply == "turned away":
            await anyio.sleep(seconds)
            raise UncountedError
        if reply != "never arrived":
            self.ends.append(anyio.current_time() + seconds)
        if reply != "sent":
            raise EndUnknownError
        await anyio.sleep(seconds)

    async def count(self, model):
        now = anyio.current_time()
        finished = self.extra + sum(end <= now for end in self.ends)
        self.reading += 1
        self.most_readings = max(self.most_readings, self.reading)
        await anyio.sleep(self.reading_s)
        self.reading -= 1
        return Count(finished, None if self.started_at is None else now - self.started_at)


def two_slots(server, **settings):
    return serving({"s": Stream(queue="fifo")}, {"slots": 2} | settings, s=server)


async def held(runtime, at_s):
    await anyio.sleep_until(at_s)
    statistics = await runtime.statistics()
    assert statistics.budget.reservations == statistics.governor.slots_in_use
    return statistics.reconciliation["s"].quarantined


async def test_b_finishing_while_a_runs_does_not_free_a():
    server = Server()
    server.extra = 41
    async with two_slots(server) as runtime:
        assert await outcome(runtime, "s", (100, "lost")) == "end_unknown"
        for _ in range(5):
            await runtime.infer("s", (1, "sent"))
        assert (await held(runtime, 99.9), await held(runtime, 100.3)) == (1, 0)


async def test_all_of_a_models_held_credits_end_together():
    async with two_slots(Server()) as runtime:
        await outcomes(runtime, [timed(0, "s", (1, "lost")), timed(0, "s", (5, "lost"))])
        assert (await held(runtime, 4.9), await held(runtime, 5.3)) == (2, 0)


async def test_calls_that_the_backend_does_not_count_are_not_awaited():
    async with two_slots(Server()) as runtime:
        await outcome(runtime, "s", (1, "lost"))
        assert await outcome(runtime, "s", (0, "turned away")) == "backend_failed"
        assert await held(runtime, 1.3) == 0


async def test_a_timeout_frees_the_caller_and_only_the_reply_frees_the_slot():
    async with serving({"s": Stream()}, {"call_timeout_ms": 100}, s=Model(5000)) as runtime:
        assert await outcome(runtime, "s", b"") == "backend_timeout"
        assert runtime.now() == pytest.approx(0.1)
        assert (await held(runtime, 4.9), await held(runtime, 5.1)) == (1, 0)


async def test_a_late_reading_frees_no_call_that_was_dispatched_since():
    server = Server()
    async with two_slots(server) as runtime:
        await runtime.infer("s", (0.01, "sent"))
        server.reading_s = 0.9
        await anyio.sleep_until(0.5)
        assert server.reading
        await outcome(runtime, "s", (10, "lost"))
        assert (await held(runtime, 10), await held(runtime, 13)) == (1, 0)
    assert server.most_readings == 1


async def test_a_reading_from_before_a_new_baseline_is_dropped():
    server = Server()
    async with two_slots(server) as runtime:
        await outcome(runtime, "s", (0, "never arrived"))
        await anyio.sleep(100)
        server.reading_s = 0.9
        while not server.reading:
            await anyio.sleep(0.01)
        server.reading_s, server.extra = 0, 7
        assert await runtime.declare_idle("s") == 1
        await anyio.sleep(5)
        await outcome(runtime, "s", (1, "lost"))
        assert (await held(runtime, runtime.now()), await held(runtime, runtime.now() + 2)) == (
            1,
            0,
        )
        told = (await runtime.statistics()).reconciliation["s"]
    assert (told.foreign_calls, told.awaiting_operator) == (0, 0)


async def test_a_counter_above_its_target_is_reported_and_leaves_its_calls_to_the_operator(caplog):
    server = Server()
    async with two_slots(server, call_timeout_ms=10_000) as runtime:
        await outcome(runtime, "s", (8, "lost"))
        server.extra = 2
        await anyio.sleep(1)
        assert "has another caller" in caplog.text
        server.extra = 3
        assert await held(runtime, 7.9) == 1
        told = (await runtime.statistics()).reconciliation["s"]
        assert (told.foreign_calls, told.awaiting_operator, told.has_baseline) == (1, 1, True)
        assert await held(runtime, 1000) == 1
        assert await runtime.declare_idle("s") == 1


@pytest.mark.parametrize("reading_s", [0, 0.02, 0.9])
@pytest.mark.parametrize("reply", ["sent", "lost"])
async def test_a_call_at_opening_keeps_its_slot_and_bytes_until_it_ends(reading_s, reply):
    server = Server()
    server.reading_s = reading_s
    async with two_slots(server, slots=1, payload_budget=32) as runtime:
        await outcome(runtime, "s", (600, reply))
        await anyio.sleep_until(60)
        await runtime.infer("s", (0, "sent"))
    first, second = server.ends
    assert first <= second < first + 3


@pytest.mark.parametrize("after", ["opening", "declare_idle"])
async def test_the_first_call_waits_for_the_baseline_of_a_slow_counter(after):
    server = Server()
    server.reading_s = 0.02
    async with two_slots(server) as runtime:
        if after == "declare_idle":
            await outcome(runtime, "s", (0, "never arrived"))
            await anyio.sleep(10)
            await runtime.declare_idle("s")
        await outcome(runtime, "s", (0.001, "lost"))
        assert await held(runtime, runtime.now() + 1) == 0


async def test_a_call_that_predates_the_baseline_is_freed_when_the_counter_rises():
    server = Server()
    server.reading_s = 5
    async with two_slots(server) as runtime:
        await outcome(runtime, "s", (600, "lost"))
        server.reading_s = 0
        assert (await held(runtime, 600), await held(runtime, 604)) == (1, 0)
        assert (await runtime.statistics()).reconciliation["s"].foreign_calls == 0


@pytest.mark.parametrize("why", ["it ended before the baseline", "it never arrived", "no counter"])
async def test_a_slot_without_proof_is_held_and_reported_until_the_operator_frees_it(why, caplog):
    server = Server()
    server.reading_s = 5 if why == "it ended before the baseline" else 0
    backend = SimpleNamespace(infer=server.infer) if why == "no counter" else server
    async with two_slots(backend) as runtime:
        await outcome(runtime, "s", (0, "never arrived" if why == "it never arrived" else "lost"))
        server.reading_s = 0
        assert await held(runtime, 280) == 1
        assert (await runtime.statistics()).reconciliation["s"].awaiting_operator == 1
        assert await runtime.declare_idle("s") == 1
        assert await held(runtime, 600) == 0
    errors = [record.message for record in caplog.records if record.levelname == "ERROR"]
    assert ["runtime.declare_idle('s')" in error for error in errors] == [True] * 5


async def test_a_counter_that_cannot_be_cancelled_does_not_hold_its_model_for_good():
    async def stuck(model):
        with anyio.CancelScope(shield=True):
            await anyio.sleep(100)

    async with two_slots(SimpleNamespace(infer=Server().infer, count=stuck)) as runtime:
        assert (await runtime.infer("s", (0, "sent"))).age_ms <= 1000


async def test_a_late_reply_that_is_uncounted_leaves_the_target():
    server = Server()
    async with two_slots(server, call_timeout_ms=100) as runtime:
        await outcome(runtime, "s", (5, "lost"))
        assert await outcome(runtime, "s", (1, "turned away")) == "backend_timeout"
        assert (await held(runtime, 4.9), await held(runtime, 7.5)) == (1, 0)
        assert (await runtime.statistics()).reconciliation["s"].resets == 0


async def test_steady_load_is_quieted_so_that_the_proof_can_close():
    async def keep_busy():
        while True:
            await runtime.infer("s", (0.047, "sent"))

    async with two_slots(Server(), slots=3) as runtime, anyio.create_task_group() as group:
        await outcome(runtime, "s", (0.5, "lost"))
        for _ in range(4):
            group.start_soon(keep_busy)
            await anyio.sleep(0.01)
        assert await held(runtime, 2) == 0
        group.cancel_scope.cancel()


@pytest.mark.parametrize(("finished_before", "tells_uptime"), [(3, False), (0, True)])
async def test_a_counter_reset_frees_the_calls_that_died_with_it(finished_before, tells_uptime):
    server = Server()
    server.extra, server.started_at = finished_before, -1 if tells_uptime else None
    async with two_slots(server) as runtime:
        await outcome(runtime, "s", (1000, "lost"))
        assert await held(runtime, 5) == 1
        server.ends, server.extra, server.started_at = [], 0, 5 if tells_uptime else None
        assert await held(runtime, 5.3) == 0
        await outcome(runtime, "s", (1, "lost"))
        assert (await held(runtime, 6.2), await held(runtime, 7)) == (1, 0)


async def test_a_counter_that_falls_only_in_part_frees_nothing_at_once():
    server = Server()
    server.extra = 9
    async with two_slots(server) as runtime:
        await outcome(runtime, "s", (20, "lost"))
        await anyio.sleep(1)
        server.extra = 4
        assert (await held(runtime, 19), await held(runtime, 60)) == (1, 0)


# Available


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


# Accepted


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
        told = (await runtime.statistics()).coverage["s"].coverage
    assert (
        (700 < told.consumer_miss_permille <= 800) if met else told.consumer_miss_permille == 1000
    )
    unmet = bool(progress_pct) and not met
    assert bool(told.background_progress_breaches) == unmet
    assert ("minimum_background_progress_pct is not met" in caplog.text) == unmet


async def test_start_up_names_what_is_not_enforced(caplog):
    stream = Stream(
        importance="high", period_ms=33, release_jitter_envelope_ms=2, delivery_boundary="consumer"
    )
    async with serving({"s": stream}, s=Model(1)):
        assert "streams.s.release_jitter_envelope_ms is not enforced" in caplog.text
        assert 'streams.s.delivery_boundary = "consumer" is not enforced' in caplog.text


async def test_evidence_is_refused_if_proven_and_needs_measurements_if_qualified():
    with pytest.raises(UsageError, match="runtimes are measured and have no proven bound"):
        Stream(evidence_required="proven")
    with pytest.raises(UsageError, match="give each p50_ms and p99_ms"):
        Stream(evidence_required="qualified_slo")
    measured = [Variant(model="s", p50_ms=5, p99_ms=6)]
    async with serving(
        {"s": Stream(evidence_required="qualified_slo", variants=measured)}, s=Model(5)
    ) as runtime:
        assert (await runtime.statistics()).governor.typical_ms == {"s": {"s": 5}}
