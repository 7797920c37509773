"""`slackwater profile`: measures each model's latency, and prints the percentiles.

Those percentiles are the model's profile. `slackwater calibrate` uses this module's functions too.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import anyio

from slackwater.actors.ports.optional_imports import needing
from slackwater.cli.terminal import note, say, say_json, say_table
from slackwater.errors import DataError, UsageError
from slackwater.gateway.measurement import MIN_TIMED_CALLS, LatencySeries, MeasurementSettings
from slackwater.gateway.settings import GatewayConfig

with needing("gateway"):
    from slackwater.actors.ports.triton import open_triton
    from slackwater.gateway.calibration import ConcurrentStreams, Profile
    from slackwater.gateway.profiling import prepare_profiler

CorunLatencies = dict[tuple[str, str], LatencySeries]
"""Maps (timed model, model that ran at the same time) to the timed model's latencies."""


def run_profile(
    config_path: Path, models: Sequence[str], runs: int, call_period_us: int | None, as_json: bool
) -> None:
    """Measures `models`, or every model in use if that is empty."""
    config = GatewayConfig.load(config_path)
    known = config.models_in_use()
    for model in (model for model in models if model not in known):
        raise UsageError(f"--model: no stream uses {model!r}: name one of {', '.join(known)}")
    profiles, _ = anyio.run(
        measure_models,
        config,
        models or known,
        [],
        measurement_settings(config, runs, call_period_us),
    )
    report_measurements(profiles, {}, as_json)


def measurement_settings(
    config: GatewayConfig, runs: int, call_period_us: int | None
) -> MeasurementSettings:
    """Converts `--runs` and `--periodic-us`. Without a period, the calls run back to back."""
    if runs < MIN_TIMED_CALLS:
        raise UsageError(
            f"--runs: {runs} are too few for a profile: give at least {MIN_TIMED_CALLS}"
        )
    period_s = call_period_us / 1e6 if call_period_us else None
    return MeasurementSettings(
        releases=runs, period_s=period_s, timeout_s=config.call_timeout_ms / 1000
    )


async def measure_models(
    config: GatewayConfig,
    models: Sequence[str],
    pairs: Sequence[ConcurrentStreams],
    settings: MeasurementSettings,
) -> tuple[dict[str, Profile], CorunLatencies]:
    """Measures each model alone, and then each model of a pair while the other one runs.

    Stops after a call that timed out or lost its connection. That call may still be running, and
    later calls might queue behind it.
    """
    profiles: dict[str, Profile] = {}
    corun_latencies: CorunLatencies = {}
    async with open_triton(config.required_triton.address) as triton:
        profilers = {
            model: await prepare_profiler(triton, config.required_triton, model) for model in models
        }
        for model, profiler in profilers.items():
            note(f"measuring {model}")
            profiles[model] = Profile(await profiler.measure_alone(settings), profiler.identity)
            if profiles[model].series.aborted:
                return profiles, corun_latencies
        ordered_pairs = {pair.models for pair in pairs} | {pair.models[::-1] for pair in pairs}
        for model, other in sorted(ordered_pairs):
            note(f"measuring {model} beside {other}")
            corun_latencies[model, other] = await profilers[model].measure_beside(
                profilers[other], settings
            )
            if corun_latencies[model, other].aborted:
                break
    return profiles, corun_latencies


def report_measurements(
    profiles: Mapping[str, Profile], corun_latencies: CorunLatencies, as_json: bool
) -> None:
    """Prints the latencies. Raises `DataError` afterwards if any measurement was unreliable."""
    alone = {model: _summary(profile.series) for model, profile in profiles.items()}
    paired = {
        f"{model} beside {other}": _summary(s) for (model, other), s in corun_latencies.items()
    }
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
        raise DataError(f"no profile for {', '.join(flawed)}: the measurement is unreliable")


def _summary(series: LatencySeries) -> dict[str, Any]:
    """Returns one row of the report. It has no percentiles if the measurement was unreliable.

    "usable" counts the calls that succeeded. With `--periodic-us`, "overruns" counts the calls that
    outlasted the period, and "skipped" the calls that were left out as a result.
    """
    flaws = list(series.flaws())
    quantiles = {} if flaws else {f"p{p}_ms": series.quantile_ms(p) for p in (50, 95, 99)}
    return quantiles | {
        "usable": len(series.durations_s),
        "failures": series.failures,
        "overruns": series.overruns,
        "skipped": series.skipped,
        "flaws": flaws,
    }
