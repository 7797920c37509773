"""Times each command on folders of photos, and shows where a reconstruction's time goes."""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import (
    Mapping,
    Sequence,
)
from pathlib import Path
from typing import Any

from markdown_report import dataset_name, print_columns
from processes import measure_process

ADDED_PHOTOS = 5


def timed(
    *arguments: object,
    program: Sequence[str] = ("-m", "slackwater"),
    environment: Mapping[str, str] | None = None,
) -> tuple[float, bytes]:
    """Runs a Python process, and returns its seconds and its standard output."""
    command = [sys.executable, *program, *map(str, arguments)]
    started = time.perf_counter()
    done = subprocess.run(command, capture_output=True, env=environment)
    if done.returncode and not done.stdout:  # a run that finds no model still reports
        sys.exit(done.stderr.decode())
    return time.perf_counter() - started, done.stdout


def reconstruct(
    photos: Path, project: Path, *options: str, environment: Mapping[str, str] | None = None
) -> tuple[float, dict[str, Any]]:
    arguments = "reconstruct", photos, "-o", project, "--json", *options
    seconds, stdout = timed(*arguments, environment=environment)
    return seconds, json.loads(stdout)


def time_commands_on_finished(photos: Path, project: Path) -> dict[str, float]:
    """Times each command that works on a finished project."""
    seconds = {"unchanged rerun": reconstruct(photos, project)[0]}
    (project / "report.html").unlink()
    seconds["rerun that writes the report"] = reconstruct(photos, project)[0]
    for name in ("status", "verify", "gc"):
        seconds[name] = timed(name, project)[0]
    for export_format in ("ply", "colmap-text", "3dgs"):
        with tempfile.TemporaryDirectory() as folder:
            seconds[f"export {export_format}"] = timed(
                "export", project, "--format", export_format, "-o", folder
            )[0]
    return seconds


def time_adding_photos(photos: Path, scratch: Path) -> float:
    """Times adding the last few photos to a model of all the others."""
    files = sorted(photos.iterdir())
    (growing := scratch / "photos").mkdir()
    for batch in (files[:-ADDED_PHOTOS], files[-ADDED_PHOTOS:]):
        for file in batch:
            shutil.copy(file, growing)
        seconds, _ = reconstruct(growing, scratch / "grown")
    return seconds


def under_memory_limit(photos: Path, project: Path, digest: str) -> str:
    command = [sys.executable, "-m", "slackwater", "reconstruct", photos, "-o", project]
    with tempfile.TemporaryFile() as output:
        _, peak_bytes, _ = measure_process(
            [*command, "--json", "--memory", "1GiB"], output.fileno()
        )
        output.seek(0)
        same = json.loads(output.readlines()[-1])["digest"] == digest
    return f"{peak_bytes >> 20} MiB, {'same' if same else 'ANOTHER'} digest"


def column(photos: Path, scratch: Path) -> dict[str, str]:
    """Returns one folder's column of the table."""
    no_cache = os.environ | {"NUMBA_CACHE_DIR": str(scratch)}
    first_s, _ = reconstruct(photos, scratch / "cold", environment=no_cache)
    reconstruct(photos, scratch / "warm")
    fresh_s, summary = reconstruct(photos, scratch / "fresh")
    seconds = {
        "first run, which compiles": first_s,
        "reconstruct": fresh_s,
        **{f"of that, in workers: {kind}": s for kind, s in summary["seconds"].items()},
        f"adding the last {ADDED_PHOTOS} photos": time_adding_photos(photos, scratch),
        **time_commands_on_finished(photos, scratch / "fresh"),
        "--help": timed("--help")[0],
    }
    limited = under_memory_limit(photos, scratch / "limited", summary["digest"])
    return {name: f"{s:.2f}" for name, s in seconds.items()} | {"with --memory 1GiB": limited}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", metavar="PHOTOS_DIR", type=Path, nargs="+")
    columns = {}
    for photos in parser.parse_args().folders:
        with tempfile.TemporaryDirectory() as scratch:
            columns[dataset_name(photos)] = column(photos, Path(scratch))
    method = "One run of each whole command. Workers' seconds overlap, and include their imports."
    print_columns("seconds", columns, method, ["slackwater"])


if __name__ == "__main__":
    main()
