"""What Triton's models say about a configuration. Start-up and `doctor` ask the same."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import anyio
from msgspec.structs import replace

from slackwater.actors.ports.triton import Triton
from slackwater.actors.ports.triton.errors import TritonError
from slackwater.actors.terms.streams import Stream
from slackwater.errors import MachineError, UsageError
from slackwater.gateway.diagnosis import Finding
from slackwater.gateway.identity import Hardware, compare, hardware_of, identify
from slackwater.gateway.models import ANSWER_DEADLINE_S, Model, describe
from slackwater.gateway.settings import GatewayConfig, Identity


class Survey(NamedTuple):
    findings: list[Finding]
    fatal: list[str]
    """Faults of the configuration, which keep the gateway from starting."""
    trusted: GatewayConfig
    """Without the profiles that were measured on something else."""


async def survey(config: GatewayConfig, triton: Triton) -> Survey:
    models, findings, fatal = await _models(config, triton)
    hardware = Hardware()
    if models.keys() & _profiled(config):
        try:
            hardware = await hardware_of(config.server)
        except MachineError as error:
            findings.append(Finding("warning", str(error)))
    confirmed, outdated = set(), set()
    for name in _profiled(config):
        now = await identify(config.server, models[name], hardware) if name in models else None
        finding, is_outdated = _of_profile(name, config.profiles.get(name), now)
        findings.append(finding)
        if is_outdated:
            outdated.add(name)
        elif finding.severity == "ok":
            confirmed.add(name)

    fatal += [problem for each in config.streams.items() for problem in _unlike(*each, models)]
    fatal += [
        f'streams.{name}.evidence_required: "qualified_slo" needs a confirmed profile of '
        f'{variant.model}: run slackwater calibrate, or write "observed"'
        for name, stream in config.streams.items()
        for variant in stream.choices(name)
        if stream.evidence_required == "qualified_slo" and variant.model not in confirmed
    ]
    streams = {name: _without(stream, outdated) for name, stream in config.streams.items()}
    return Survey(findings, fatal, replace(config, streams=streams))


async def _models(
    config: GatewayConfig, triton: Triton
) -> tuple[dict[str, Model], list[Finding], list[str]]:
    """Those that Triton has, what was found, and what of it is fatal."""
    try:
        with anyio.fail_after(ANSWER_DEADLINE_S):
            await triton.ask("ServerLive")
    except (TritonError, TimeoutError):
        problem = f"Triton does not answer at {triton.address}"
        return {}, [Finding("error", f"{problem}: start it, or correct triton.address")], []
    models, findings, fatal = {}, [], []
    for name in config.models_in_use():
        try:
            models[name] = await describe(triton, name)
        except MachineError as error:
            findings.append(Finding("error", str(error)))
            continue
        except UsageError as error:
            fatal.append(str(error))
            continue
        if models[name].config.model_transaction_policy.decoupled:
            problem = f"the model {name} is decoupled, and the gateway does not stream"
            findings.append(Finding("error", f"{problem}: use a model with one response"))
        else:
            findings.append(Finding("ok", f"Triton at {triton.address} serves {name}"))
    return models, findings, fatal


def _profiled(config: GatewayConfig) -> list[str]:
    variants = (v for name, stream in config.streams.items() for v in stream.choices(name))
    return sorted({variant.model for variant in variants if variant.p50_ms})


def _of_profile(name: str, then: Identity | None, now: Identity | None) -> tuple[Finding, bool]:
    """Also whether it is known to be out of date."""
    profile, fix = f"the profile of {name}", "run slackwater calibrate"
    if then is None:
        return Finding("warning", f"{profile} does not say what it was measured on: {fix}"), False
    if now is None:
        return Finding("warning", f"{profile} cannot be confirmed without the model"), False
    changed, unknown = compare(then, now)
    if changed:
        return Finding("warning", f"{profile} is not used, as {'; '.join(changed)}: {fix}"), True
    if unknown:
        return Finding("warning", f"{profile} is unconfirmed: {', '.join(unknown)} unknown"), False
    return Finding("ok", f"{profile} matches its model, server, device and driver"), False


def _unlike(name: str, stream: Stream, models: Mapping[str, Model]) -> Iterator[str]:
    served = [variant.model for variant in stream.choices(name) if variant.model in models]
    for other in served[1:]:
        if _signature(models[other]) != _signature(models[served[0]]):
            problem = f"streams.{name}: {served[0]} and {other} have different inputs or outputs"
            yield f"{problem}, yet either may get a request: remove one"


def _signature(model: Model) -> list[dict[str, Any]]:
    sides = model.metadata.inputs, model.metadata.outputs
    return [{t.name: (t.datatype, list(t.shape)) for t in tensors} for tensors in sides]


def _without(stream: Stream, outdated: set[str]) -> Stream:
    """The runtime then learns those models' runtimes from their first calls."""
    if not any(variant.model in outdated for variant in stream.variants):
        return stream
    variants = [
        replace(variant, p50_ms=None, p99_ms=None) if variant.model in outdated else variant
        for variant in stream.variants
    ]
    return replace(stream, variants=variants, evidence_required="observed")
