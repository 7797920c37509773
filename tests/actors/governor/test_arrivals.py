"""Look-ahead with cameras that skip frames, in overload, and after a restart of the backend."""

import pytest

from slackwater.actors.governor.arrivals import ArrivalPredictor
from slackwater.actors.messages.admission import LastArrival
from slackwater.sim import Scenario, simulate

MODELS = {"detector": (14.916, 17.47), "pose": (3.987, 5.506), "depth": (7.908, 9.534)}


def miss_permille(period_ms, models=MODELS, **camera):
    """Simulates the models at this frame period, and returns each one's misses in permille."""
    streams = {}
    for name in models:
        periods = 2 if name == "depth" else 1
        streams[name] = {
            "class": "protected" if name == "detector" else "high",
            "period_ms": periods * period_ms,
            "deadline_ms": 1.5 * periods * period_ms,
            "max_age_ms": 2 * periods * period_ms,
            "variants": [{"model": name, "p50_ms": MODELS[name][0], "p99_ms": MODELS[name][1]}],
        }
    cameras = dict.fromkeys(models, camera)
    report = simulate(Scenario(duration_ms=4000, streams=streams, cameras=cameras))
    return {name: stream.window_miss_permille for name, stream in report.streams.items()}


def test_the_time_of_a_skipped_frame_goes_to_other_streams():
    # The detector's round trip is over its period, so its camera loses every second frame.
    camera = {"transport_ms": 5, "jitter_ms": 0.5, "open_calls": 1}
    misses = miss_permille(18, **camera)
    assert misses["detector"] == miss_permille(18, ["detector"], **camera)["detector"] > 450
    assert misses["pose"] < 600
    assert misses["depth"] < 450


def test_high_streams_in_overload_leave_a_protected_one_room_to_overrun():
    misses = miss_permille(23, transport_ms=2, jitter_ms=0.5)
    assert misses["detector"] < 30
    assert max(misses["pose"], misses["depth"]) < 400


def predictor_after(intervals):
    """A predictor with period 10 that has seen these intervals, the last of which ends at 0."""
    predictor, at = ArrivalPredictor(10, 0, -sum(intervals)), -sum(intervals)
    predictor.observe([LastArrival(at, at, 0)])
    for interval in intervals:
        at += interval
        predictor.observe([LastArrival(at, at, 0)])
    return predictor


@pytest.mark.parametrize(
    ("intervals", "expected_at", "expiry"),
    [
        ([10, 9, 11] * 5, [10, 12, 16], 25),
        ([10] * 12 + [20, 20], [10, 12, 16], 25),
        ([10, 20] * 5, [10, 20, 20], 11),
        ([10, 12, 19, 20, 21, 20], [10, 12, 19], 13),
        ([14] * 8, [10, 14, 16], 11),
        ([20] * 8 + [10] * 16, [10, 12, 16], 25),
    ],
    ids=["punctual", "two outliers", "skips", "late or skips", "slower", "has recovered"],
)
def test_an_overdue_request_is_taken_as_skipped_only_if_skips_are_frequent(
    intervals, expected_at, expiry
):
    predictor = predictor_after(intervals)
    assert [at for now in (5, 12, 16) for _, at in predictor.expected(now)] == expected_at
    assert predictor.next_expiry(5) == expiry
    assert not list(predictor.expected(25))


def test_each_key_has_its_own_intervals():
    predictor, newest = ArrivalPredictor(10, 0, 0), {}
    for at in range(0, 200, 10):
        newest.pop(at % 20, None)
        newest[at % 20] = LastArrival(at, at, 0)
        predictor.observe(list(newest.values()))
    assert [at for _, at in predictor.expected(192)] == [200, 200]


def test_the_time_that_a_backend_is_down_is_not_learned_as_a_latency():
    def stream(importance, model):
        variants = [{"model": model, "p50_ms": 20, "p99_ms": 21}]
        return {"class": importance, "period_ms": 50, "max_age_ms": 100, "variants": variants}

    streams = {"camera": stream("protected", "a"), "low": stream("normal", "b")}
    # The restart breaks the camera's 17th call, when one long sample would be the 95th percentile.
    faults = [{"kind": "restart", "at_ms": 810, "for_ms": 500}]
    report = simulate(Scenario(duration_ms=2500, streams=streams, faults=faults))
    camera, low = report.streams.values()
    assert camera.refusals["end_unknown"] == 1
    assert low.longest_gap_ms < camera.longest_gap_ms + 50
