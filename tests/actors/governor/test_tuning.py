"""The tuner's trials, on given throughputs."""

import pytest

from slackwater.actors.governor.tuning import Tuner, TunerSetting


def in_slow_start(cap):
    tuner = Tuner(cap)
    tuner.observe(1, 1.0, items_left=10**6, uses_batch=False)
    assert tuner.setting == TunerSetting(1)
    return tuner


def observe(tuner, sequences, items_per_s):
    """Reports sequences whose combined throughput is `items_per_s`."""
    for _ in range(sequences):
        tuner.observe(
            100, 100 * tuner.setting.concurrency / items_per_s, items_left=10**6, uses_batch=False
        )


def test_a_trial_takes_two_rounds():
    tuner = in_slow_start(cap=4)
    observe(tuner, 1, items_per_s=100)
    assert tuner.setting == TunerSetting(1)
    observe(tuner, 1, items_per_s=100)
    assert tuner.setting == TunerSetting(2)
    # The first round at a higher concurrency is not measured.
    observe(tuner, 2 + 2, items_per_s=200)
    assert tuner.setting == TunerSetting(2)
    observe(tuner, 2, items_per_s=200)
    assert tuner.setting == TunerSetting(4)


@pytest.mark.parametrize(("items_per_s", "kept"), [(104, 1), (106, 2)])
def test_a_setting_is_kept_if_it_gains_five_percent(items_per_s, kept):
    tuner = in_slow_start(cap=2)
    observe(tuner, 2, items_per_s=100)
    observe(tuner, 6, items_per_s)
    assert (tuner.setting, tuner.describe()) == (TunerSetting(kept), "tuned")
