"""`slackwater doctor`"""

from pathlib import Path

from slackwater.actors.terms.config import Config
from slackwater.cli.terminal import say
from slackwater.diagnosis import diagnose
from slackwater.storage.errors import UsageError


def run_doctor(path: Path) -> bool:
    try:
        findings = diagnose(Config.load(path))
    except UsageError:
        say("not ready")
        raise
    for finding in findings:
        say(f"{finding.severity}: {finding.text}")
    ready = all(finding.severity == "warning" for finding in findings)
    say("not ready" if not ready else "ready with warnings" if findings else "ready")
    return ready
