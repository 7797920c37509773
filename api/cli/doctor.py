"""`slackwater doctor`: prints the findings on a configuration, its backend and the GPU."""

from pathlib import Path

import anyio

from slackwater.actors.ports.optional_imports import needing
from slackwater.cli.terminal import say
from slackwater.errors import SlackwaterError
from slackwater.gateway.diagnosis import (
    Finding,
    diagnose,
    diagnose_device,
    diagnose_matching_gpu,
    diagnose_nvidia_cards,
)
from slackwater.gateway.settings import GatewayConfig


def run_doctor(path: Path) -> bool:
    """Prints the findings and a verdict. Returns False if any finding is an error."""
    try:
        config = GatewayConfig.load(path)
        if config.triton:
            findings = anyio.run(_check_gateway, config)
        else:
            findings = _check_without_backend(config)
    except SlackwaterError:
        say("not ready")
        raise
    if config.device:
        findings.append(anyio.run(diagnose_device, config.device))
    findings += anyio.run(diagnose_nvidia_cards)
    findings += diagnose_matching_gpu()
    for finding in findings:
        say(f"{finding.severity}: {finding.text}")
    severities = {finding.severity for finding in findings}
    if "error" in severities:
        say("not ready")
        return False
    say("ready with warnings" if "warning" in severities else "ready")
    return True


def _check_without_backend(config: GatewayConfig) -> list[Finding]:
    skipped = Finding("ok", "no backend is checked: there is no [triton] table, which serve needs")
    return [skipped, *diagnose(config)]


async def _check_gateway(config: GatewayConfig) -> list[Finding]:
    """Runs the start-up checks of `serve`, then checks the streams' maximum ages and deadlines.

    The second step ignores a model's configured latencies if the first has found that they were
    measured on another model, server, device or driver.
    """
    # Imported here, so that a configuration without [triton] needs no gateway dependencies.
    with needing("gateway"):
        from slackwater.actors.ports.triton import open_triton
        from slackwater.gateway.credentials import Credentials
        from slackwater.gateway.model_checks import check_models

    Credentials(config.gateway)  # raises if a certificate or the token is unusable
    async with open_triton(config.required_triton.address) as triton:
        checked = await check_models(config, triton)
    fatal = [Finding("error", problem) for problem in checked.fatal]
    return checked.findings + fatal + diagnose(checked.config)
