"""The commands that simulate streams, and those that serve them in front of Triton."""

from pathlib import Path

import click

from slackwater.cli import options
from slackwater.cli.signals import exit_on_signals
from slackwater.sim.policy import Policy

_config = click.argument("config", metavar="CONFIG.toml", type=options.path)
_runs = click.option(
    "--runs",
    type=click.IntRange(1, 10**6),
    default=200,
    show_default=True,
    metavar="N",
    help="Releases, after 20 to warm up.",
)
_periodic_us = click.option(
    "--periodic-us",
    type=click.IntRange(1, 10**9),
    metavar="N",
    help="Release on this grid, not back to back.",
)


@click.command(
    epilog=options.examples(
        "simulate examples/scenarios/gate-s-b.toml --load 1.25",
        "simulate examples/scenarios/gate-s-b.toml --report run.html",
    )
)
@click.argument("scenario", metavar="SCENARIO.toml", type=options.path)
@click.option(
    "--seed", default=1, show_default=True, metavar="N", help="The same seed gives the same trace."
)
@click.option("--load", type=float, metavar="SHARE", help="Scale runtimes to this load.")
@options.choice("--policy", Policy, "governor", "The other two are baselines.")
@click.option(
    "--trace", type=options.path, metavar="FILE", help="Write each execution as a JSON line."
)
@click.option(
    "--report", type=options.path, metavar="FILE", help="Write a page: governor beside baseline."
)
@options.as_json
def simulate(
    scenario: Path,
    seed: int,
    load: float | None,
    policy: Policy,
    trace: Path | None,
    report: Path | None,
    as_json: bool,
) -> None:
    """Show how fresh a scenario's streams stay.

    It plays them against the real actors, in virtual time.
    """
    from slackwater.cli.simulate import run_simulate

    run_simulate(scenario, seed, load, policy, trace, report, as_json)


@click.command(epilog=options.examples("campaign", "campaign --first 17 --count 1"))
@click.option("--first", default=0, show_default=True, metavar="SEED", help="The first seed.")
@click.option(
    "--count",
    type=click.IntRange(1),
    default=100,
    show_default=True,
    metavar="N",
    help="How many seeds.",
)
def campaign(first: int, count: int) -> None:
    """Check the runtime's promises under simulated faults."""
    from slackwater.cli.simulate import show_campaign

    show_campaign(range(first, first + count))


@click.command(epilog=options.examples("serve examples/gateway.toml"))
@_config
def serve(config: Path) -> None:
    """Keep streams fresh, as a gateway in front of Triton.

    It speaks the Open Inference Protocol.
    """
    exit_on_signals()
    from slackwater.cli.serve import run_serve

    run_serve(config)


@click.command(epilog=options.examples("doctor examples/gateway.toml"))
@_config
def doctor(config: Path) -> bool:
    """Check a configuration, its backend and the GPU.

    The verdict is ready, ready with warnings, or not ready, which exits with 1.
    """
    from slackwater.cli.doctor import run_doctor

    return run_doctor(config)


@click.command(epilog=options.examples("profile examples/gateway.toml --runs 500"))
@_config
@click.option("--model", multiple=True, metavar="NAME", help="Only this one.")
@_runs
@_periodic_us
@options.as_json
def profile(
    config: Path, model: tuple[str, ...], runs: int, periodic_us: int | None, as_json: bool
) -> None:
    """Measure how long Triton takes for each model."""
    from slackwater.cli.profile import run_profile

    run_profile(config, list(model), runs, periodic_us, as_json)


@click.command(epilog=options.examples("calibrate examples/gateway.toml -o measured.toml"))
@_config
@options.output("output", "FILE", "Or CONFIG.calibrated.toml.")
@_runs
@_periodic_us
@options.as_json
def calibrate(
    config: Path, output: Path | None, runs: int, periodic_us: int | None, as_json: bool
) -> None:
    """Write a configuration with the models' measured profiles."""
    from slackwater.cli.profile import run_calibrate

    run_calibrate(config, output, runs, periodic_us, as_json)


COMMANDS = simulate, campaign, serve, doctor, profile, calibrate
