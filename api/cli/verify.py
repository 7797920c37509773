"""`slackwater verify`: checks a project, and lists what is damaged."""

from pathlib import Path

from slackwater.cli.terminal import files_and_size, say, say_json
from slackwater.project.maintenance import verify

MAX_PROBLEMS_SHOWN = 40  # about a screen; --json has them all


def run_verify(project: Path, as_json: bool) -> bool:
    """Prints the report, and returns whether the project is undamaged."""
    report = verify(project)
    if as_json:
        say_json(report)
        return not report.problems
    for problem in report.problems[:MAX_PROBLEMS_SHOWN]:
        say(problem)
    outcome = f"{len(report.problems):,} problems" if report.problems else "clean"
    say(f"{project}: {outcome}; {report.tasks:,} tasks and {report.assets:,} assets checked")
    if report.unneeded_files:
        say(f"gc would free {files_and_size(report.unneeded_files, report.unneeded_bytes)}")
    return not report.problems
