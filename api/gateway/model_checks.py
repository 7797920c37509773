"""Checks a configuration against the models on Triton, at start-up and for `doctor`.

A variant's profile is its measured latencies. The profile is confirmed if the model, server, device
and driver are known to be those that it was measured on, and outdated if one of them has changed.
"""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import anyio
from msgspec.structs import replace

from slackwater.actors.ports.triton import Triton
from slackwater.actors.ports.triton.errors import TritonError
from slackwater.actors.terms.streams import Stream
from slackwater.errors import MachineError, UsageError
from slackwater.gateway.diagnosis import Finding
from slackwater.gateway.model_description import (
    CONTROL_CALL_TIMEOUT_S,
    ModelDescription,
    describe_model,
)
from slackwater.gateway.profile_identity import Hardware, compare, detect_hardware, identify
from slackwater.gateway.settings import GatewayConfig, ProfileIdentity


class ModelCheckResult(NamedTuple):
    findings: list[Finding]
    fatal: list[str]
    """Errors in the configuration that keep the gateway from starting."""
    config: GatewayConfig
    """The configuration without the profiles that were measured on a different setup."""


async def check_models(config: GatewayConfig, triton: Triton) -> ModelCheckResult:
    models, findings, fatal = await _describe_models(config, triton)
    hardware = Hardware()
    if models.keys() & _profiled_models(config):
        try:
            hardware = await detect_hardware(config.required_triton)
        except MachineError as error:
            findings.append(Finding("warning", str(error)))
    confirmed, outdated = set(), set()
    for name in _profiled_models(config):
        current = (
            await identify(config.required_triton, models[name], hardware)
            if name in models
            else None
        )
        finding, is_outdated = _check_profile(name, config.profiles.get(name), current)
        findings.append(finding)
        if is_outdated:
            outdated.add(name)
        elif finding.severity == "ok":
            confirmed.add(name)

    fatal += [
        problem
        for each in config.streams.items()
        for problem in _signature_mismatches(*each, models)
    ]
    # A stream with `evidence_required = "qualified_slo"` must have confirmed profiles. The default,
    # "observed", also accepts the latencies that the runtime learns from live calls.
    fatal += [
        f'streams.{name}.evidence_required: "qualified_slo" needs a confirmed profile of '
        f'{variant.model}: run slackwater calibrate, or write "observed"'
        for name, stream in config.streams.items()
        for variant in stream.allowed_variants(name)
        if stream.evidence_required == "qualified_slo" and variant.model not in confirmed
    ]
    streams = {
        name: _drop_outdated_profiles(stream, outdated) for name, stream in config.streams.items()
    }
    return ModelCheckResult(findings, fatal, replace(config, streams=streams))


async def _describe_models(
    config: GatewayConfig, triton: Triton
) -> tuple[dict[str, ModelDescription], list[Finding], list[str]]:
    """Returns the models that Triton serves, the findings, and the fatal errors."""
    try:
        with anyio.fail_after(CONTROL_CALL_TIMEOUT_S):
            await triton.ask("ServerLive")
    except (TritonError, TimeoutError):
        problem = f"Triton does not answer at {triton.address}"
        return {}, [Finding("error", f"{problem}: start it, or correct triton.address")], []
    models, findings, fatal = {}, [], []
    for name in config.models_in_use():
        try:
            models[name] = await describe_model(triton, name)
        except MachineError as error:
            findings.append(Finding("error", str(error)))
            continue
        except UsageError as error:
            fatal.append(str(error))
            continue
        if models[name].config.model_transaction_policy.decoupled:
            problem = f"the model {name} is decoupled, and the gateway cannot stream responses"
            findings.append(Finding("error", f"{problem}: use a model with one response"))
        else:
            findings.append(Finding("ok", f"Triton at {triton.address} serves {name}"))
    return models, findings, fatal


def _profiled_models(config: GatewayConfig) -> list[str]:
    variants = (v for name, stream in config.streams.items() for v in stream.allowed_variants(name))
    return sorted({variant.model for variant in variants if variant.p50_ms})


def _check_profile(
    name: str, recorded: ProfileIdentity | None, current: ProfileIdentity | None
) -> tuple[Finding, bool]:
    """Returns the finding on a model's profile, and whether the profile is outdated.

    `recorded` is the setup that the profile was measured on, and `current` the present one.
    """
    profile, fix = f"the profile of {name}", "run slackwater calibrate"
    if recorded is None:
        return Finding("warning", f"{profile} does not say what it was measured on: {fix}"), False
    if current is None:
        return Finding(
            "warning", f"{profile} cannot be confirmed while the model is unavailable"
        ), False
    changed, unknown = compare(recorded, current)
    if changed:
        return Finding("warning", f"{profile} is not used, as {'; '.join(changed)}: {fix}"), True
    if unknown:
        return Finding("warning", f"{profile} is unconfirmed: {', '.join(unknown)} unknown"), False
    return Finding("ok", f"{profile} matches its model, server, device and driver"), False


def _signature_mismatches(
    name: str, stream: Stream, models: Mapping[str, ModelDescription]
) -> Iterator[str]:
    """Yields a problem for each variant whose input or output tensors differ from the first's."""
    served = [variant.model for variant in stream.allowed_variants(name) if variant.model in models]
    for other in served[1:]:
        if _signature(models[other]) != _signature(models[served[0]]):
            problem = f"streams.{name}: {served[0]} and {other} have different inputs or outputs"
            yield f"{problem}, yet either may get a request: remove one"


def _signature(model: ModelDescription) -> list[dict[str, Any]]:
    sides = model.metadata.inputs, model.metadata.outputs
    return [{t.name: (t.datatype, list(t.shape)) for t in tensors} for tensors in sides]


def _drop_outdated_profiles(stream: Stream, outdated: set[str]) -> Stream:
    """Removes outdated profiles, so that the runtime learns those latencies from live calls."""
    if not any(variant.model in outdated for variant in stream.variants):
        return stream
    variants = [
        replace(variant, p50_ms=None, p99_ms=None) if variant.model in outdated else variant
        for variant in stream.variants
    ]
    # "qualified_slo" would be invalid without the latencies. `check_models` reports that as fatal.
    return replace(stream, variants=variants, evidence_required="observed")
