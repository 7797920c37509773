"""`slackwater simulate` and `slackwater campaign`"""

from pathlib import Path

import msgspec

from slackwater.cli.terminal import say, say_json, say_table
from slackwater.sim.report import Report
from slackwater.sim.scenario import Policy, Scenario
from slackwater.sim.simulation import simulate
from slackwater.storage.errors import SlackwaterError, UsageError


def run_simulate(
    path: Path, seed: int, load: float | None, policy: Policy, trace: Path | None, as_json: bool
) -> None:
    scenario = Scenario.load(path)
    if trace and trace.exists() and trace.samefile(path):
        raise UsageError(f"{trace} is the scenario: give the trace a file of its own")
    report = simulate(
        scenario if load is None else scenario.at_load(load), seed=seed, policy=policy
    )
    if trace:
        try:
            trace.write_bytes(report.trace)
        except OSError as error:
            raise UsageError(f"{trace}: {error.strerror}: write the trace elsewhere") from error
    if as_json:
        fields = msgspec.structs.asdict(report)
        del fields["trace"]
        say_json({"policy": policy, "seed": seed, **fields})
    else:
        say(f"{policy}, seed {seed}: load {report.load:.0%}, slots busy {report.busy_share:.0%}")
        _show_streams(scenario, report)
        if scenario.task:
            say(f"The task finished {report.task_items:,} items in the gaps")
        say(f"Misses are per mille, and times in ms. Digest: {report.digest}")


def _show_streams(scenario: Scenario, report: Report) -> None:
    heads = "stream", "class", "served", "window miss", "consumer miss", "longest gap"
    rows: list[tuple[object, ...]] = [(*heads, "mean age", "best variant", "refused")]
    for name, stream in report.streams.items():
        rows.append(
            (
                name,
                scenario.streams[name].importance,
                f"{stream.results} of {stream.requests}",
                "-" if stream.window_miss_permille is None else stream.window_miss_permille,
                "-" if stream.consumer_miss_permille is None else stream.consumer_miss_permille,
                f"{stream.longest_gap_ms:.1f}",
                f"{stream.mean_age_ms:.1f}",
                f"{stream.best_variant_share:.0%}" if stream.results else "-",
                ", ".join(f"{count} {reason}" for reason, count in stream.refusals.items()),
            )
        )
    say_table(rows)


def show_campaign(seeds: range) -> None:
    from slackwater.sim.campaign import run_campaign
    from slackwater.sim.invariants import InvariantError

    try:
        fired = run_campaign(seeds)
    except InvariantError as error:
        raise SlackwaterError(str(error)) from error
    say_table([("fault", "fired"), *sorted(fired.items())])
    say(f"{len(seeds)} seeds passed")
