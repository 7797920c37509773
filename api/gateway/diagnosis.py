"""What can be said of a configuration, and of this machine's GPUs, before anything runs."""

from collections.abc import Iterator
from typing import Literal

import msgspec

from slackwater.actors.ports.device import open_device
from slackwater.actors.terms.clocks import DeviceSettings
from slackwater.actors.terms.config import Config
from slackwater.actors.terms.streams import Stream
from slackwater.errors import MachineError, SlackwaterError
from slackwater.gateway.nvidia_cards import Card, nvidia_cards
from slackwater.gpu.adapters import hardware_gpu_name

Quantile = Literal["p50_ms", "p99_ms"]


class Finding(msgspec.Struct, frozen=True):
    severity: Literal["ok", "warning", "error"]
    text: str


def diagnose(config: Config) -> list[Finding]:
    findings = [Finding("warning", note) for note in config.unenforced()]
    for name, stream in config.streams.items():
        findings += _of_stream(config, name, stream)
    fix = "lengthen periods, or add slots"
    if (load := _guarded_load(config, "p50_ms")) > 1:
        problem = f"protected and high streams need {load:.0%} of the slots at best"
        findings.append(Finding("error", f"{problem}: {fix}"))
    elif (load := _guarded_load(config, "p99_ms")) > 1:
        problem = f"protected and high streams need {load:.0%} of the slots when calls are slow"
        findings.append(Finding("warning", f"{problem}: {fix}"))
    return findings


async def diagnose_device(settings: DeviceSettings) -> Finding:
    """It reads the card as a runtime would, and locks nothing."""
    card = f"card {settings.index}"
    try:
        async with open_device(DeviceSettings(index=settings.index)) as device:
            try:
                sm = (await device.read()).sm
            except MachineError as error:
                problem = f"device: the clocks of {card} cannot be read ({error})"
                return Finding("warning", f"{problem}, so its state stays unknown: see nvidia-smi")
    except SlackwaterError as error:
        return Finding("error", str(error))
    if (settings.lock_sm_mhz or 0) > sm.max_mhz + settings.tolerance_mhz:
        return Finding("error", f"device.lock_sm_mhz: {card} reaches {sm.max_mhz} MHz: lower it")
    return Finding("ok", f"{card} runs at {sm.mhz} of {sm.max_mhz} MHz")


async def diagnose_cards() -> list[Finding]:
    """Having none is no fault: models may run elsewhere."""
    try:
        return [_of_card(card) for card in await nvidia_cards()]
    except MachineError as error:
        return [Finding("warning", str(error))]


def diagnose_gpus() -> Iterator[Finding]:
    """Having none is no fault: matching runs on the processor."""
    try:
        matcher = hardware_gpu_name() or "the processor: no GPU was found"
        yield Finding("ok", f"tasks match on {matcher}")
    except MachineError as error:
        yield Finding("warning", str(error))


def _of_card(card: Card) -> Finding:
    if card.slowed_down:
        problem = f"{card.name} is slowed down by heat or power, so profiles do not hold"
        return Finding("warning", f"{problem}: check its cooling and its supply")
    return Finding("ok", f"{card.name} has driver {card.driver}")


def _of_stream(config: Config, name: str, stream: Stream) -> Iterator[Finding]:
    fastest_ms = _fastest_ms(name, stream)
    if fastest_ms is None:
        problem = f"streams.{name} has no measured runtime, so it is not checked"
        yield Finding("warning", f"{problem}: run slackwater calibrate, or give p50_ms and p99_ms")
        return
    least_age_ms = (stream.period_ms or 0) + fastest_ms
    if stream.max_age_ms and fastest_ms > stream.max_age_ms:
        problem = f"streams.{name} takes {fastest_ms:g} ms, so no result can be fresh"
        yield Finding("error", f"{problem}: raise max_age_ms, or add a faster variant")
    elif stream.max_age_ms and stream.max_age_ms < least_age_ms:
        problem = f"streams.{name}: each result goes stale before the next is there"
        yield Finding("warning", f"{problem}: raise max_age_ms to {least_age_ms:g} or more")
    if stream.deadline_ms and fastest_ms > stream.deadline_ms:
        problem = f"streams.{name} takes {fastest_ms:g} ms, so it meets no deadline"
        yield Finding("warning", f"{problem}: raise deadline_ms, or add a faster variant")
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


def _guarded_load(config: Config, quantile: Quantile) -> float:
    shares = (
        (_fastest_ms(name, stream, quantile) or 0) / stream.period_ms
        for name, stream in config.streams.items()
        if stream.guarded and stream.period_ms
    )
    return sum(shares) / config.slots


def _fastest_ms(name: str, stream: Stream, quantile: Quantile = "p50_ms") -> float | None:
    if stream.generative:
        return 1000 * stream.generative.cost_s(stream.generative.min_tokens, 0)
    measured: list[float | None] = [getattr(variant, quantile) for variant in stream.choices(name)]
    return min(filter(None, measured), default=None)
