"""`slackwater export`"""

from pathlib import Path

from slackwater.choices import ExportFormat
from slackwater.cli.progress import Step, progress
from slackwater.cli.terminal import note, say, say_json
from slackwater.export.folder import IMAGES_FOLDER
from slackwater.export.formats import export


def run_export(
    project: Path,
    format: ExportFormat,
    folder: Path,
    max_size: int | None,
    model: int,
    as_json: bool,
) -> None:
    with progress() as show:
        exported = export(
            project,
            format,
            folder,
            max_size=max_size,
            model=model,
            on_image=lambda done, total: show([Step("Undistorting", done, total, True)]),
        )
    for warning in exported.warnings:
        note(warning)
    if as_json:
        say_json(exported)
        return
    say(f"Exported {exported.photos:,} cameras and {exported.points:,} points:")
    if exported.images:
        say(f"{folder / IMAGES_FOLDER} ({exported.images:,} images)")
    for name in exported.files:
        say(str(folder / name))
