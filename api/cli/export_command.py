"""The command that turns a model into another tool's input."""

from pathlib import Path
from typing import get_args

import click

from slackwater.cli import options
from slackwater.photos.choices import ExportFormat


@click.command(
    epilog=options.examples(
        "export statue --format 3dgs -o splats --max-size 1600",
        "export statue --format colmap-text -o text --model 1",
    )
)
@options.project
@click.option(
    "--format",
    type=click.Choice(get_args(ExportFormat)),
    required=True,
    help="3dgs (Gaussian splatting) and nerfstudio come with undistorted images.",
)
@options.output("folder", "DIR", "Replaces an earlier export.", required=True)
@click.option(
    "--max-size", type=click.IntRange(16), metavar="N", help="The images' longest side, in pixels."
)
@click.option(
    "--model", type=click.IntRange(0), default=0, metavar="N", help="The one in sparse/N."
)
@click.option(
    "--positions",
    is_flag=True,
    help="Adds cameras.csv, with the latitude and longitude of each photo.",
)
@options.as_json
def export(
    project: Path,
    format: ExportFormat,
    folder: Path,
    max_size: int | None,
    model: int,
    positions: bool,
    as_json: bool,
) -> None:
    """Write a model for splatting, NeRF or another tool.

    No file says where on Earth the photos were taken, unless you give --positions.
    """
    from slackwater.cli.export import image_progress, show_export
    from slackwater.photos.export import writing

    with image_progress() as on_image:
        exported = writing.export(
            project,
            format,
            folder,
            max_size=max_size,
            model=model,
            positions=positions,
            on_image=on_image,
        )
    show_export(exported, folder, as_json)
