"""`Supply`'s incremental figures against their definitions, evaluated for every millisecond."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from slackwater import MissBudget, Stream
from slackwater.actors.terms.coverage_meter import CoverageMeter

END = 400
deliveries = st.lists(st.tuples(st.integers(0, END), st.integers(0, 60)), max_size=25).map(sorted)


@given(deliveries, st.integers(5, 40), st.integers(1, 70), st.integers(0, 4), st.integers(0, 3))
def test_coverage_is_what_counting_gives(delivered, period, max_age, phase, in_a_row):
    budget = MissBudget(max_misses=3, window=6, max_consecutive=in_a_row)
    stream = Stream(period_ms=period, max_age_ms=max_age, phase_ms=phase, miss_budget=budget)
    supply, origin = CoverageMeter(stream, 1000.0), 1000.0
    for at, age in delivered:
        supply.deliver(origin + (at - age) / 1000, origin + at / 1000)
    coverage = supply.coverage(origin + END / 1000)

    def supplied(moment):
        return any(at <= moment <= at - age + max_age for at, age in delivered)

    misses = [not supplied(moment) for moment in range(phase or period, END + 1, period)]
    assert coverage.consumer_miss_permille == 1000 - 1000 * misses.count(False) // len(misses)
    recent = [misses[:end] for end in range(1, len(misses) + 1)]
    assert coverage.miss_budget_breaches == sum(
        sum(past[-6:]) > 3 or past[-in_a_row - 1 :] == [True] * (in_a_row + 1) for past in recent
    )

    windows = {at // period for at, age in delivered if age <= max_age} - {END // period}
    assert coverage.window_miss_permille == 1000 - 1000 * len(windows) // (END // period)

    line = "".join(
        "|" * supplied(moment) + ("|" if supplied(moment + 0.5) else ".") for moment in range(END)
    )
    assert coverage.longest_gap_ms == max(map(len, line.split("|")))

    def age_at(moment):
        return moment - max((at - age for at, age in delivered if at <= moment), default=0)

    assert coverage.mean_age_ms == pytest.approx(
        sum(age_at(m + 0.5) for m in range(END)) / END, abs=1e-3
    )
