"""`slackwater profile`: measures each model's latency, and prints the percentiles."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import anyio

from slackwater.actors.ports.optional_imports import needing
from slackwater.cli.terminal import note, say, say_json, say_table
from slackwater.errors import DataError, UsageError
from slackwater.gateway.measurement import MIN_USABLE, LatencySeries, MeasurementPlan
from slackwater.gateway.settings import GatewayConfig

with needing("gateway"):
    from slackwater.actors.ports.triton import open_triton
    from slackwater.gateway.calibration import ConcurrentStreams, Profile
    from slackwater.gateway.profiling import prepare_profiler

ContendedSeries = dict[tuple[str, str], LatencySeries]
"""Maps (timed model, model that ran beside it) to the timed model's latencies."""


def run_profile(
    path: Path, models: Sequence[str], runs: int, periodic_us: int | None, as_json: bool
) -> None:
    config = GatewayConfig.load(path)
    known = config.models_in_use()
    for model in (model for model in models if model not in known):
        raise UsageError(f"--model: no stream uses {model!r}: name one of {', '.join(known)}")
    profiles, _ = anyio.run(
        measure_models, config, models or known, [], measurement_plan(config, runs, periodic_us)
    )
    report_measurements(profiles, {}, as_json)


def measurement_plan(config: GatewayConfig, runs: int, periodic_us: int | None) -> MeasurementPlan:
    if runs < MIN_USABLE:
        raise UsageError(f"--runs: {runs} are too few for a profile: give at least {MIN_USABLE}")
    period_s = periodic_us / 1e6 if periodic_us else None
    return MeasurementPlan(
        releases=runs, period_s=period_s, timeout_s=config.call_timeout_ms / 1000
    )


async def measure_models(
    config: GatewayConfig,
    models: Sequence[str],
    pairs: Sequence[ConcurrentStreams],
    plan: MeasurementPlan,
) -> tuple[dict[str, Profile], ContendedSeries]:
    """Measures each model alone, and then each pair.

    Stops at the first aborted series, because later calls might queue behind its unfinished call.
    """
    profiles: dict[str, Profile] = {}
    contended: ContendedSeries = {}
    async with open_triton(config.required_triton.address) as triton:
        profilers = {
            model: await prepare_profiler(triton, config.required_triton, model) for model in models
        }
        for model, profiler in profilers.items():
            note(f"measuring {model}")
            profiles[model] = Profile(await profiler.measure_alone(plan), profiler.identity)
            if profiles[model].series.aborted:
                return profiles, contended
        both_ways = {pair.models for pair in pairs} | {pair.models[::-1] for pair in pairs}
        for model, other in sorted(both_ways):
            note(f"measuring {model} beside {other}")
            contended[model, other] = await profilers[model].measure_beside(profilers[other], plan)
            if contended[model, other].aborted:
                break
    return profiles, contended


def report_measurements(
    profiles: Mapping[str, Profile], contended: ContendedSeries, as_json: bool
) -> None:
    """Prints every series, and then raises `DataError` if one does not qualify as a profile."""
    alone = {model: _summary(profile.series) for model, profile in profiles.items()}
    paired = {f"{model} beside {other}": _summary(s) for (model, other), s in contended.items()}
    rows = alone | paired
    if as_json:
        models = {model: alone[model] | {"identity": profiles[model].identity} for model in alone}
        say_json({"models": models, "pairs": paired})
    else:
        columns = "p50_ms", "p95_ms", "p99_ms", "usable", "failures", "overruns", "skipped"
        cells = ([name, *(row.get(key, "-") for key in columns)] for name, row in rows.items())
        say_table([["model", *columns], *cells])
        for name, row in rows.items():
            for flaw in row["flaws"]:
                say(f"{name}: {flaw}")
    if flawed := [name for name, row in rows.items() if row["flaws"]]:
        raise DataError(f"no profile for {', '.join(flawed)}: the series does not qualify")


def _summary(series: LatencySeries) -> dict[str, Any]:
    flaws = list(series.flaws())
    quantiles = {} if flaws else {f"p{p}_ms": series.quantile_ms(p) for p in (50, 95, 99)}
    return quantiles | {
        "usable": len(series.durations_s),
        "failures": series.failures,
        "overruns": series.overruns,
        "skipped": series.skipped,
        "flaws": flaws,
    }
