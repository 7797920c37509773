"""`slackwater doctor`"""

from pathlib import Path

import anyio

from slackwater.actors.ports.extras import needing
from slackwater.cli.terminal import say
from slackwater.errors import SlackwaterError
from slackwater.gateway.diagnosis import (
    Finding,
    diagnose,
    diagnose_cards,
    diagnose_device,
    diagnose_gpus,
)
from slackwater.gateway.settings import GatewayConfig


def run_doctor(path: Path) -> bool:
    try:
        config = GatewayConfig.load(path)
        findings = anyio.run(_of_gateway, config) if config.triton else _of_runtime(config)
    except SlackwaterError:
        say("not ready")
        raise
    if config.device:
        findings.append(anyio.run(diagnose_device, config.device))
    findings += anyio.run(diagnose_cards)
    findings += diagnose_gpus()
    for finding in findings:
        say(f"{finding.severity}: {finding.text}")
    severities = {finding.severity for finding in findings}
    if "error" in severities:
        say("not ready")
        return False
    say("ready with warnings" if "warning" in severities else "ready")
    return True


def _of_runtime(config: GatewayConfig) -> list[Finding]:
    skipped = Finding("ok", "no backend is checked: there is no [triton] table, which serve needs")
    return [skipped, *diagnose(config)]


async def _of_gateway(config: GatewayConfig) -> list[Finding]:
    """What `serve` would find as it starts, and whether the profiles that it would use fit."""
    with needing("gateway"):
        from slackwater.actors.ports.triton import open_triton
        from slackwater.gateway.credentials import Credentials
        from slackwater.gateway.model_checks import survey

    Credentials(config.gateway)
    async with open_triton(config.server.address) as triton:
        found = await survey(config, triton)
    fatal = [Finding("error", problem) for problem in found.fatal]
    return found.findings + fatal + diagnose(found.trusted)
