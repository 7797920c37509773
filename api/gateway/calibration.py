"""Writes measured latency profiles into a copy of a configuration file.

A profile is a model's latency percentiles. The other settings and the comments are kept. The copy's
`no_corun`, which lists the pairs of streams that must not run at the same time, gains the pairs
that slow each other down.
"""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import tomlkit
from tomlkit.items import InlineTable

from slackwater.errors import UsageError
from slackwater.gateway.measurement import LatencySeries
from slackwater.gateway.settings import CREDENTIAL_KEYS, GatewayConfig, ProfileIdentity

# If running at the same time doubles their latency, two calls might as well run one by one.
NO_CORUN_SLOWDOWN = 2.0


class Profile(NamedTuple):
    """A model's measured latencies, and what they were measured on."""

    series: LatencySeries
    identity: ProfileIdentity


class ConcurrentStreams(NamedTuple):
    """Two streams that may run at the same time, and the model of each one's best variant."""

    streams: tuple[str, str]
    models: tuple[str, str]


def concurrent_streams(config: GatewayConfig) -> Iterator[ConcurrentStreams]:
    """Yields every pair of streams that the configuration lets run at once."""
    no_corun = [set(pair) for pair in config.no_corun]
    best = {name: stream.allowed_variants(name)[0].model for name, stream in config.streams.items()}
    for one, other in itertools.combinations(config.streams, 2):
        if config.slots > 1 and {one, other} not in no_corun:
            yield ConcurrentStreams((one, other), (best[one], best[other]))


def no_corun_pairs(
    pairs: Sequence[ConcurrentStreams],
    profiles: Mapping[str, Profile],
    corun_latencies: Mapping[tuple[str, str], LatencySeries],
) -> list[tuple[str, str]]:
    """Returns the pairs in which one stream slows the other by `NO_CORUN_SLOWDOWN` or more.

    `corun_latencies[model, other]` has the latencies of `model` while `other` was running.
    """

    def slowdown(model: str, other: str) -> float:
        alone_ms = profiles[model].series.quantile_ms(50)
        return corun_latencies[model, other].quantile_ms(50) / alone_ms

    return [
        streams
        for streams, models in pairs
        if max(slowdown(*models), slowdown(*reversed(models))) >= NO_CORUN_SLOWDOWN
    ]


def check_output_path(output_path: Path) -> None:
    """Raises `UsageError` for an unusable path. Call it before the measurement, which is slow."""
    if output_path.exists():
        raise UsageError(f"{output_path} exists already: remove it, or name another file with -o")
    if not output_path.absolute().parent.is_dir():
        raise UsageError(
            f"{output_path.parent} is not a folder: create it, or name another file with -o"
        )


def write_calibrated(
    config_path: Path,
    output_path: Path,
    profiles: Mapping[str, Profile],
    no_corun: Sequence[tuple[str, str]],
) -> None:
    """Copies the configuration to the new file `output_path`, adding `profiles` and `no_corun`."""
    config = GatewayConfig.load(config_path)
    document: Any = tomlkit.parse(config_path.read_text("utf-8-sig"))
    for name in config.streams:
        stream = document["streams"][name]
        if not stream.get("variants"):
            # Spell out the default variant, a model named after the stream, to hold the profile.
            stream["variants"] = tomlkit.array(f"[{{ model = {tomlkit.item(name).as_string()} }}]")
        for number, variant in enumerate(variants := stream["variants"]):
            if profile := profiles.get(variant["model"]):
                variant.update({f"p{p}_ms": profile.series.quantile_ms(p) for p in (50, 99)})
                if isinstance(variant, InlineTable):
                    # tomlkit spaces added keys unevenly, unless the table is new.
                    (tidy := tomlkit.inline_table()).update(variant.unwrap())
                    variants[number] = tidy
    if no_corun:
        document["no_corun"] = [list(pair) for pair in (*config.no_corun, *no_corun)]
    # The percentiles are in the variants. The `profiles` table holds what they were measured on.
    identities = config.profiles | {model: each.identity for model, each in profiles.items()}
    document["profiles"] = {
        model: {part: value for part, value in msgspec.to_builtins(identity).items() if value}
        for model, identity in identities.items()
    }
    if not config_path.absolute().parent.samefile(output_path.absolute().parent):
        _make_paths_absolute(document, config)
    try:
        with output_path.open("x", encoding="utf-8") as file:
            tomlkit.dump(document, file)
    except OSError as error:
        raise UsageError(f"{output_path}: {error.strerror} (name another file with -o)") from error


def _make_paths_absolute(document: Any, config: GatewayConfig) -> None:
    """Keeps the paths valid when the copy is written to another folder than the original."""
    for key in CREDENTIAL_KEYS:
        if path := getattr(config.gateway, key):
            document["gateway"][key] = path
    if config.required_triton.repository:
        document["triton"]["repository"] = config.required_triton.repository
    for model, path in config.required_triton.samples.items():
        document["triton"]["samples"][model] = path
