"""Writes measured profiles into a copy of a configuration, whose contracts and comments stay."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import tomlkit
from tomlkit.items import InlineTable

from slackwater.errors import UsageError
from slackwater.gateway.series import Series
from slackwater.gateway.settings import CREDENTIAL_KEYS, GatewayConfig, Identity

NO_CORUN_SLOWDOWN = 2.0  # from here on, two calls take no longer one after the other


class Profile(NamedTuple):
    series: Series
    identity: Identity


class Rivals(NamedTuple):
    """Two streams that may run at once, and the best model of each."""

    streams: tuple[str, str]
    models: tuple[str, str]


def rivals(config: GatewayConfig) -> Iterator[Rivals]:
    apart = [set(pair) for pair in config.no_corun]
    best = {name: stream.choices(name)[0].model for name, stream in config.streams.items()}
    for one, other in itertools.combinations(config.streams, 2):
        if config.slots > 1 and {one, other} not in apart:
            yield Rivals((one, other), (best[one], best[other]))


def to_keep_apart(
    pairs: Sequence[Rivals],
    profiles: Mapping[str, Profile],
    beside: Mapping[tuple[str, str], Series],
) -> list[tuple[str, str]]:
    """The streams of which either is slowed down badly by the other."""

    def slowdown(model: str, other: str) -> float:
        return beside[model, other].quantile_ms(50) / profiles[model].series.quantile_ms(50)

    return [
        streams
        for streams, models in pairs
        if max(slowdown(*models), slowdown(*reversed(models))) >= NO_CORUN_SLOWDOWN
    ]


def check_target(target: Path) -> None:
    """It is asked before the measuring, which takes a while."""
    if target.exists():
        raise UsageError(f"{target} exists already: remove it, or name another file with -o")
    if not target.absolute().parent.is_dir():
        raise UsageError(f"{target.parent} is no folder: make it, or name another file with -o")


def write_calibrated(
    source: Path, target: Path, profiles: Mapping[str, Profile], apart: Sequence[tuple[str, str]]
) -> None:
    config = GatewayConfig.load(source)
    document: Any = tomlkit.parse(source.read_text("utf-8-sig"))
    for name in config.streams:
        stream = document["streams"][name]
        if not stream.get("variants"):
            stream["variants"] = tomlkit.array(f"[{{ model = {tomlkit.item(name).as_string()} }}]")
        for number, variant in enumerate(variants := stream["variants"]):
            if profile := profiles.get(variant["model"]):
                variant.update({f"p{p}_ms": profile.series.quantile_ms(p) for p in (50, 99)})
                if isinstance(variant, InlineTable):
                    # tomlkit spaces added keys unevenly, unless the table is new.
                    (tidy := tomlkit.inline_table()).update(variant.unwrap())
                    variants[number] = tidy
    if apart:
        document["no_corun"] = [list(pair) for pair in (*config.no_corun, *apart)]
    identities = config.profiles | {model: each.identity for model, each in profiles.items()}
    document["profiles"] = {
        model: {part: value for part, value in msgspec.to_builtins(identity).items() if value}
        for model, identity in identities.items()
    }
    if not source.absolute().parent.samefile(target.absolute().parent):
        _anchor_paths(document, config)
    try:
        with target.open("x", encoding="utf-8") as file:
            tomlkit.dump(document, file)
    except OSError as error:
        raise UsageError(f"{target}: {error.strerror} (name another file with -o)") from error


def _anchor_paths(document: Any, config: GatewayConfig) -> None:
    """They are relative to the file's folder, and the new file has another."""
    for key in CREDENTIAL_KEYS:
        if path := getattr(config.gateway, key):
            document["gateway"][key] = path
    if config.server.repository:
        document["triton"]["repository"] = config.server.repository
    for model, path in config.server.samples.items():
        document["triton"]["samples"][model] = path
