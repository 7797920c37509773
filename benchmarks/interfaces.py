"""Times one job through each interface and in each file form, small and ten times as large."""

import argparse
import re
import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path

import distributed
import numpy as np
from commands import reconstruct, timed
from markdown_report import print_report
from PIL import Image, ImageOps

ROOT = Path(__file__).parents[1]
sys.path.append(str(ROOT))

from tests.vision.images.pictures import save_dng, save_video  # noqa: E402

GROWTH = 10
FRAMES_PER_PHOTO = 15
SIMULATED_S = 30
SCRIPT = """
import sys, anyio, slackwater

async def main(photos, project):
    async with slackwater.open_runtime(project) as runtime:
        print((await slackwater.reconstruct(runtime, photos)).registered)

anyio.run(main, *sys.argv[1:3], backend=sys.argv[3])
"""


def by_command(photos, project, *options):
    seconds, summary = reconstruct(photos, project, *options)
    return seconds, summary["registered"]


def by_script(loop, photos, project):
    seconds, shown = timed(photos, project, loop, program=["-c", SCRIPT])
    return seconds, int(shown)


def on_dask(photos, project):
    loopback = {"host": "127.0.0.1", "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with distributed.LocalCluster(threads_per_worker=1, dashboard_address=None, **loopback) as dask:
        return by_command(photos, project, "--scheduler", dask.scheduler_address)


def copied(files, folder):
    for file in files:
        shutil.copy(file, folder)


def converted(suffix, files, folder, **options):
    for file in files:
        with Image.open(file) as image:
            image.save(folder / f"{file.stem}.{suffix}", exif=image.getexif().tobytes(), **options)


def upright(file):
    with Image.open(file) as image:
        return np.asarray(ImageOps.exif_transpose(image).convert("RGB"))


def as_raw(files, folder):
    for file in files:
        save_dng(folder / f"{file.stem}.dng", upright(file))


def as_video(files, folder):
    stills = map(upright, files)
    save_video(folder / "clip.mp4", [still for still in stills for _ in range(FRAMES_PER_PHOTO)])


JOBS = {
    "command": (copied, by_command),
    "Python, asyncio": (copied, partial(by_script, "asyncio")),
    "Python, trio": (copied, partial(by_script, "trio")),
    "command, on Dask": (copied, on_dask),
    "command, as PNG": (partial(converted, "png", compress_level=1), by_command),
    "command, as HEIC": (partial(converted, "heic", enc_params={"preset": "fast"}), by_command),
    "command, as DNG": (as_raw, by_command),
    "command, as video": (as_video, by_command),
}


def measure(name, files):
    write, run = JOBS[name]
    with tempfile.TemporaryDirectory() as scratch:
        (photos := Path(scratch, "photos")).mkdir()
        write(files, photos)
        seconds, registered = run(photos, Path(scratch, "project"))
    return seconds, f"{registered} registered"


def simulate(seconds):
    scenario = (ROOT / "examples" / "scenarios" / "map-while-flying.toml").read_text("utf-8")
    with tempfile.TemporaryDirectory() as scratch:
        lasting = re.sub(r"duration_ms = \S+", f"duration_ms = {1000 * seconds}", scenario)
        (path := Path(scratch, "scenario.toml")).write_text(lasting, "utf-8")
        return timed("simulate", path, "--json")[0], f"{seconds} s simulated"


def row(name, small, large):
    return {
        "through": name,
        "small, s": f"{small[0]:.2f} ({small[1]})",
        "large, s": f"{large[0]:.2f} ({large[1]})",
        "large / small": f"{large[0] / small[0]:.1f}",
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", metavar="PHOTOS_DIR", type=Path, help="of 30 or more JPEGs")
    files = sorted(parser.parse_args().folder.iterdir())
    few = len(files) // GROWTH
    if few < 3:
        parser.error("give a folder of 30 or more photos")
    sizes = files[:few], files[: GROWTH * few]
    measure("command", sizes[1])  # fills numba's cache
    rows = [row(name, *(measure(name, some) for some in sizes)) for name in JOBS]
    rows.append(row("simulate", simulate(SIMULATED_S), simulate(GROWTH * SIMULATED_S)))
    method = (
        f"One run of each whole process, on the first {few} and {GROWTH * few} photos of the "
        f"folder. The video shows each for {FRAMES_PER_PHOTO} frames. Dask's cluster is on the "
        "same machine, and has started. `simulate` runs map-while-flying."
    )
    print_report(rows, method, ["slackwater", "distributed"])


if __name__ == "__main__":
    main()
