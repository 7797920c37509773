"""Times each command on folders of photos, and shows where a reconstruction's time goes."""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from markdown_report import print_report
from reconstruction import measure

ADDED = 5


def timed(*arguments, environment=None):
    command = [sys.executable, "-m", "slackwater", *map(str, arguments)]
    started = time.perf_counter()
    done = subprocess.run(command, check=True, capture_output=True, env=environment)
    return time.perf_counter() - started, done.stdout


def column(photos, scratch):
    def reconstruct(project, source=photos, **options):
        seconds, shown = timed("reconstruct", source, "-o", scratch / project, "--json", **options)
        return seconds, json.loads(shown)

    first_s, _ = reconstruct("cold", environment=os.environ | {"NUMBA_CACHE_DIR": str(scratch)})
    reconstruct("warm")
    fresh_s, summary = reconstruct("fresh")
    project = scratch / "fresh"
    cells = {"first run, which compiles": first_s, "reconstruct": fresh_s}
    cells |= {f"of that, in workers: {kind}": s for kind, s in summary["seconds"].items()}
    cells["unchanged rerun"] = reconstruct("fresh")[0]

    files = sorted(photos.iterdir())
    (growing := scratch / "photos").mkdir()
    for some in (files[:-ADDED], files[-ADDED:]):
        for file in some:
            shutil.copy(file, growing)
        cells[f"adding the last {ADDED} photos"] = reconstruct("grown", growing)[0]
    for name in ("status", "verify", "gc"):
        cells[name] = timed(name, project)[0]
    for form in ("colmap-text", "3dgs"):
        cells[f"export {form}"] = timed("export", project, "--format", form, "-o", scratch / form)[
            0
        ]
    cells["--help"] = timed("--help")[0]

    limited = ["-o", scratch / "limited", "--json", "--memory", "1GiB"]
    with tempfile.TemporaryFile() as output:
        command = [sys.executable, "-m", "slackwater", "reconstruct", photos, *limited]
        _, peak_bytes, _ = measure(command, output.fileno())
        output.seek(0)
        same = json.loads(output.readlines()[-1])["digest"] == summary["digest"]
    under_limit = f"{peak_bytes >> 20} MiB, {'same' if same else 'ANOTHER'} digest"
    return {name: f"{s:.2f}" for name, s in cells.items()} | {"with --memory 1GiB": under_limit}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", metavar="PHOTOS_DIR", type=Path, nargs="+")
    columns = {}
    for photos in parser.parse_args().folders:
        with tempfile.TemporaryDirectory() as scratch:
            name = photos.parent.name if photos.name == "images" else photos.name
            columns[name] = column(photos, Path(scratch))
    rows = [
        {"seconds": line} | {name: cells.get(line, "") for name, cells in columns.items()}
        for line in next(iter(columns.values()))
    ]
    method = "One run of each whole command. Workers' seconds overlap, and include their imports."
    print_report(rows, method, ["slackwater"])


if __name__ == "__main__":
    main()
