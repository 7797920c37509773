"""What can be said of a configuration before it runs."""

from collections.abc import Iterator
from typing import Literal

import msgspec

from slackwater.actors.terms.config import Config
from slackwater.actors.terms.streams import Stream


class Finding(msgspec.Struct, frozen=True):
    severity: Literal["warning", "error"]
    text: str


def diagnose(config: Config) -> list[Finding]:
    findings = [Finding("warning", note) for note in config.unenforced()]
    for name, stream in config.streams.items():
        findings += _of_stream(config, name, stream)
    load = sum(
        (_fastest_ms(name, stream) or 0) / stream.period_ms
        for name, stream in config.streams.items()
        if stream.guarded and stream.period_ms
    )
    if load > config.slots:
        problem = f"protected and high streams need {load / config.slots:.0%} of the slots"
        findings.append(Finding("error", f"{problem} at best: lengthen periods, or add slots"))
    return findings


def _of_stream(config: Config, name: str, stream: Stream) -> Iterator[Finding]:
    fastest_ms = _fastest_ms(name, stream)
    if fastest_ms is None:
        yield Finding("warning", f"streams.{name} has no measured runtime, so it is not checked")
        return
    if stream.max_age_ms and fastest_ms > stream.max_age_ms:
        problem = f"streams.{name} takes {fastest_ms:g} ms, so no result can be fresh"
        yield Finding("error", f"{problem}: raise max_age_ms, or add a faster variant")
    if stream.guarded and not stream.period_ms:
        yield Finding("warning", f"streams.{name} has no period_ms, so no room is kept for it")
    for other_name, other in config.streams.items():
        apart = {name, other_name} in map(set, config.no_corun)
        if (
            not stream.guarded
            and other.guarded
            and other.period_ms
            and (config.slots == 1 or apart)
        ):
            limit_ms = min(filter(None, (other.deadline_ms, other.max_age_ms)), default=None)
            gap_ms = other.period_ms + (limit_ms or other.period_ms)
            if fastest_ms > gap_ms - 2 * (_fastest_ms(other_name, other) or 0):
                problem = f"streams.{name} fits no gap of {other_name}, and waits while that runs"
                yield Finding("warning", f"{problem}: split it, or give it a slot of its own")
                return


def _fastest_ms(name: str, stream: Stream) -> float | None:
    if stream.generative:
        return 1000 * stream.generative.cost_s(stream.generative.min_tokens, 0)
    return min(filter(None, (variant.p50_ms for variant in stream.choices(name))), default=None)
