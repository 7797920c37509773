"""The commands and their options."""

import gc
import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from slackwater.choices import ExportFormat, Features, Matcher, Quality
from slackwater.cli import tasks
from slackwater.cli.options import AsJson, Project, Wait
from slackwater.storage.errors import SlackwaterError, UsageError

NO_RESULT, WRONG_CALL, INTERRUPTED = 1, 2, 130
OBJECTS_BETWEEN_COLLECTIONS = 100_000  # Python's 700 would spend a fifth of the start-up collecting

app = typer.Typer(
    help="Turns photos into a sparse 3D model, on a runtime for fresh streams and durable tasks.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Output = Annotated[
    Path, typer.Option("--output", "-o", metavar="PROJECT", help="The project folder.")
]


@app.command()
def demo(project: Output = Path("slackwater-demo"), as_json: AsJson = False) -> None:
    """Render a scene with known cameras, reconstruct it, and print the error."""
    from slackwater.cli.demo import run_demo

    run_demo(project, as_json)


@app.command(epilog="Example: slackwater reconstruct ~/Pictures/statue -o statue")
def reconstruct(
    project: Output,
    photos: Annotated[
        list[str] | None,
        typer.Argument(metavar="PHOTOS", help="Folders, photos or videos to add."),
    ] = None,
    forget: Annotated[
        list[str] | None, typer.Option(metavar="PHOTO", help="Remove a photo, by name or path.")
    ] = None,
    keep: Annotated[
        list[str] | None, typer.Option(metavar="PHOTO", help="Use a photo that was rejected.")
    ] = None,
    scan_set: Annotated[
        str | None, typer.Option(metavar="NAME", help="Name the set of the new photos.")
    ] = None,
    quality: Annotated[Quality, typer.Option(help="High gives more points.")] = "normal",
    features: Annotated[Features, typer.Option(help="The kind of keypoint.")] = "rootsift",
    matcher: Annotated[Matcher, typer.Option(help="Auto takes a hardware GPU if any.")] = "auto",
    intrinsics: Annotated[
        str | None,
        typer.Option(metavar="LENS", help="Such as RADIAL_FISHEYE, or SIMPLE_PINHOLE:f,cx,cy."),
    ] = None,
    cpus: Annotated[int | None, typer.Option(metavar="N", help="Cores to use.")] = None,
    memory: Annotated[str | None, typer.Option(metavar="SIZE", help="Such as 2GiB.")] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask cluster.")
    ] = None,
    wait: Wait = False,
    as_json: AsJson = False,
) -> None:
    """Build a sparse 3D model. Run it again to resume, or with more photos to extend it."""
    from slackwater.actors.terms.config import Config
    from slackwater.cli.reconstruct import Request, run_reconstruct, show_summary
    from slackwater.intake import Intake

    intake = Intake(photos or (), forget or (), keep or (), scan_set)
    config = Config(cpus=cpus, memory=memory, scheduler=scheduler)
    request = Request(intake, project, config, quality, features, matcher, intrinsics, wait)
    show_summary(run_reconstruct(request, as_json), project, as_json)


@app.command(epilog="Example: slackwater export statue --format 3dgs -o splats --max-size 1600")
def export(
    project: Project,
    format: Annotated[ExportFormat, typer.Option(help="3dgs and nerfstudio come with images.")],
    folder: Annotated[
        Path, typer.Option("--output", "-o", metavar="DIR", help="Replaces an earlier export.")
    ],
    max_size: Annotated[
        int | None, typer.Option(metavar="N", min=16, help="The images' longest side, in pixels.")
    ] = None,
    model: Annotated[int, typer.Option(metavar="N", min=0, help="The one in sparse/N.")] = 0,
    as_json: AsJson = False,
) -> None:
    """Write a model for another tool, and with GPS its cameras' positions as CSV."""
    from slackwater.cli.export import run_export

    run_export(project, format, folder, max_size, model, as_json)


@app.command()
def status(project: Project, as_json: AsJson = False) -> None:
    """Show a project's tasks, also while it runs."""
    from slackwater.cli.status import show_status

    show_status(project, as_json)


@app.command(epilog="Example: slackwater simulate examples/scenarios/gate-s-b.toml --load 1.25")
def simulate(
    scenario: Annotated[Path, typer.Argument(metavar="SCENARIO.toml")],
    seed: Annotated[int, typer.Option(metavar="N", help="The same seed gives the same trace.")] = 1,
    load: Annotated[
        float | None, typer.Option(metavar="SHARE", help="Scale runtimes to this load.")
    ] = None,
    policy: Annotated[
        Literal["governor", "fifo", "latest"], typer.Option(help="The other two are baselines.")
    ] = "governor",
    trace: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write each execution as a JSON line.")
    ] = None,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write a page: governor beside baseline.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Play streams against the real actors in virtual time, and show how fresh each stays."""
    from slackwater.cli.simulate import run_simulate

    run_simulate(scenario, seed, load, policy, trace, report, as_json)


@app.command()
def campaign(
    first: Annotated[int, typer.Option(metavar="SEED", help="The first seed.")] = 0,
    count: Annotated[int, typer.Option(metavar="N", min=1, help="How many seeds.")] = 100,
) -> None:
    """Inject seeded faults in simulation, and check the runtime's promises at every step."""
    from slackwater.cli.simulate import show_campaign

    show_campaign(range(first, first + count))


@app.command()
def doctor(config: Annotated[Path, typer.Argument(metavar="CONFIG.toml")]) -> None:
    """Check a configuration, its backend and the GPU: ready, ready with warnings, or not ready."""
    from slackwater.cli.doctor import run_doctor

    if not run_doctor(config):
        raise typer.Exit(NO_RESULT)


Runs = Annotated[
    int, typer.Option(metavar="N", min=1, max=10**6, help="Releases, after 20 to warm up.")
]
PeriodicUs = Annotated[
    int | None,
    typer.Option(metavar="N", min=1, max=10**9, help="Release on this grid, not back to back."),
]


@app.command(epilog="Example: slackwater serve examples/gateway.toml")
def serve(config: Annotated[Path, typer.Argument(metavar="CONFIG.toml")]) -> None:
    """Keep streams fresh as an Open Inference Protocol gateway in front of Triton."""
    from slackwater.cli.serve import run_serve

    run_serve(config)


@app.command()
def profile(
    config: Annotated[Path, typer.Argument(metavar="CONFIG.toml")],
    model: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Only this one.")] = None,
    runs: Runs = 200,
    periodic_us: PeriodicUs = None,
    as_json: AsJson = False,
) -> None:
    """Measure how long Triton takes for each model of a configuration."""
    from slackwater.cli.profile import run_profile

    run_profile(config, model or [], runs, periodic_us, as_json)


@app.command()
def calibrate(
    config: Annotated[Path, typer.Argument(metavar="CONFIG.toml")],
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="Or CONFIG.calibrated.toml."),
    ] = None,
    runs: Runs = 200,
    periodic_us: PeriodicUs = None,
    as_json: AsJson = False,
) -> None:
    """Measure the models, and write a new configuration that has their profiles."""
    from slackwater.cli.profile import run_calibrate

    run_calibrate(config, output, runs, periodic_us, as_json)


@app.command()
def verify(project: Project, as_json: AsJson = False) -> None:
    """Check every stored task, result and file. It changes nothing."""
    from slackwater.cli.upkeep import run_verify

    if not run_verify(project, as_json):
        raise typer.Exit(NO_RESULT)


@app.command("gc")
def collect(project: Project, wait: Wait = False, as_json: AsJson = False) -> None:
    """Remove the files that nothing needs, and those that are damaged."""
    from slackwater.cli.upkeep import run_gc

    run_gc(project, wait, as_json)


app.add_typer(tasks.app, name="tasks")


def main() -> None:
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    try:
        app()
    except SlackwaterError as error:
        from slackwater.cli.terminal import complain

        complain(str(error))
        sys.exit(WRONG_CALL if isinstance(error, UsageError) else NO_RESULT)
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    finally:
        # The process is about to end, and need not look for garbage on its way out.
        gc.freeze()
