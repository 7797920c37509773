"""`slackwater profile` and `slackwater calibrate`"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import anyio

from slackwater.actors.ports.extras import needing
from slackwater.cli.terminal import note, say, say_json, say_table
from slackwater.errors import DataError, UsageError
from slackwater.gateway.series import MIN_USABLE, Plan, Series
from slackwater.gateway.settings import GatewayConfig

with needing("gateway"):
    from slackwater.actors.ports.triton import open_triton
    from slackwater.gateway import calibration
    from slackwater.gateway.calibration import Profile, Rivals
    from slackwater.gateway.profiling import prepare

Beside = dict[tuple[str, str], Series]
"""By the model that was timed, and the one that ran beside it."""


def run_profile(
    path: Path, models: Sequence[str], runs: int, periodic_us: int | None, as_json: bool
) -> None:
    config = GatewayConfig.load(path)
    known = config.models_in_use()
    for model in (model for model in models if model not in known):
        raise UsageError(f"--model: no stream uses {model!r}: name one of {', '.join(known)}")
    profiles, _ = anyio.run(_measure, config, models or known, [], _plan(config, runs, periodic_us))
    _report(profiles, {}, as_json)


def run_calibrate(
    path: Path, target: Path | None, runs: int, periodic_us: int | None, as_json: bool
) -> None:
    config = GatewayConfig.load(path)
    target = target or path.with_suffix(".calibrated.toml")
    calibration.check_target(target)
    pairs, plan = list(calibration.rivals(config)), _plan(config, runs, periodic_us)
    profiles, beside = anyio.run(_measure, config, config.models_in_use(), pairs, plan)
    _report(profiles, beside, as_json)

    apart = calibration.to_keep_apart(pairs, profiles, beside)
    calibration.write_calibrated(path, target, profiles, apart)
    for one, other in apart:
        note(f"{one} and {other} slow each other down, so they are added to no_corun")
    note(f"wrote {target}")


def _plan(config: GatewayConfig, runs: int, periodic_us: int | None) -> Plan:
    if runs < MIN_USABLE:
        raise UsageError(f"--runs: {runs} are too few for a profile: give at least {MIN_USABLE}")
    period_s = periodic_us / 1e6 if periodic_us else None
    return Plan(releases=runs, period_s=period_s, timeout_s=config.call_timeout_ms / 1000)


async def _measure(
    config: GatewayConfig, models: Sequence[str], pairs: Sequence[Rivals], plan: Plan
) -> tuple[dict[str, Profile], Beside]:
    """It stops at a call that broke off, behind which all later ones might wait."""
    profiles: dict[str, Profile] = {}
    beside: Beside = {}
    async with open_triton(config.server.address) as triton:
        subjects = {model: await prepare(triton, config.server, model) for model in models}
        for model, subject in subjects.items():
            note(f"measuring {model}")
            profiles[model] = Profile(await subject.alone(plan), subject.identity)
            if profiles[model].series.broke_off:
                return profiles, beside
        for model, other in sorted({p.models[::way] for p in pairs for way in (1, -1)}):
            note(f"measuring {model} beside {other}")
            beside[model, other] = await subjects[model].beside(subjects[other], plan)
            if beside[model, other].broke_off:
                break
    return profiles, beside


def _report(profiles: Mapping[str, Profile], beside: Beside, as_json: bool) -> None:
    """Shows every series, and then raises if one does not qualify."""
    alone = {model: _summary(profile.series) for model, profile in profiles.items()}
    paired = {f"{model} beside {other}": _summary(s) for (model, other), s in beside.items()}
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


def _summary(series: Series) -> dict[str, Any]:
    flaws = list(series.flaws())
    quantiles = {} if flaws else {f"p{p}_ms": series.quantile_ms(p) for p in (50, 95, 99)}
    return quantiles | {
        "usable": len(series.durations_s),
        "failures": series.failures,
        "overruns": series.overruns,
        "skipped": series.skipped,
        "flaws": flaws,
    }
