"""Times a reconstruction through each interface and file format, at two sizes of input."""

import argparse
import re
import shutil
import sys
import tempfile
from collections.abc import (
    Sequence,
)
from functools import partial
from pathlib import Path
from typing import Any

import distributed
import numpy as np
from commands import reconstruct, timed
from markdown_report import print_report
from numpy.typing import NDArray
from PIL import Image, ImageOps

ROOT = Path(__file__).parents[1]
sys.path.append(str(ROOT))

from tests.vision.images.pictures import save_dng, save_video  # noqa: E402

SCALE = 10
FRAMES_PER_PHOTO = 15
SIMULATED_S = 30
SCRIPT = """
import sys, anyio, slackwater

async def main(photos, project):
    async with slackwater.open_runtime(project) as runtime:
        print((await slackwater.reconstruct(runtime, photos)).registered)

anyio.run(main, *sys.argv[1:3], backend=sys.argv[3])
"""


def run_command(photos: Path, project: Path, *options: str) -> tuple[float, int]:
    seconds, summary = reconstruct(photos, project, *options)
    return seconds, summary["registered"]


def run_script(loop: str, photos: Path, project: Path) -> tuple[float, int]:
    seconds, stdout = timed(photos, project, loop, program=["-c", SCRIPT])
    return seconds, int(stdout)


def run_on_dask(photos: Path, project: Path) -> tuple[float, int]:
    loopback = {"host": "127.0.0.1", "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with distributed.LocalCluster(threads_per_worker=1, dashboard_address=None, **loopback) as dask:
        return run_command(photos, project, "--scheduler", dask.scheduler_address)


def write_copies(files: Sequence[Path], folder: Path) -> None:
    for file in files:
        shutil.copy(file, folder)


def write_converted(suffix: str, files: Sequence[Path], folder: Path, **options: Any) -> None:
    for file in files:
        with Image.open(file) as image:
            image.save(folder / f"{file.stem}.{suffix}", exif=image.getexif().tobytes(), **options)


def read_upright(file: Path) -> NDArray[np.uint8]:
    with Image.open(file) as image:
        return np.asarray(ImageOps.exif_transpose(image).convert("RGB"))


def write_raw(files: Sequence[Path], folder: Path) -> None:
    for file in files:
        save_dng(folder / f"{file.stem}.dng", read_upright(file))


def write_video(files: Sequence[Path], folder: Path) -> None:
    stills = map(read_upright, files)
    save_video(folder / "clip.mp4", [still for still in stills for _ in range(FRAMES_PER_PHOTO)])


# Each case is a way to write the input files, and a way to reconstruct them.
CASES = {
    "command": (write_copies, run_command),
    "Python, asyncio": (write_copies, partial(run_script, "asyncio")),
    "Python, trio": (write_copies, partial(run_script, "trio")),
    "command, on Dask": (write_copies, run_on_dask),
    "command, as PNG": (partial(write_converted, "png", compress_level=1), run_command),
    "command, as HEIC": (
        partial(write_converted, "heic", enc_params={"preset": "fast"}),
        run_command,
    ),
    "command, as DNG": (write_raw, run_command),
    "command, as video": (write_video, run_command),
}


def measure(name: str, files: Sequence[Path]) -> tuple[float, str]:
    write, run = CASES[name]
    with tempfile.TemporaryDirectory() as scratch:
        (photos := Path(scratch, "photos")).mkdir()
        write(files, photos)
        seconds, registered = run(photos, Path(scratch, "project"))
    return seconds, f"{registered} registered"


def simulate(seconds: int) -> tuple[float, str]:
    scenario = (ROOT / "examples" / "scenarios" / "map-while-flying.toml").read_text("utf-8")
    with tempfile.TemporaryDirectory() as scratch:
        longer = re.sub(r"duration_ms = \S+", f"duration_ms = {1000 * seconds}", scenario)
        (path := Path(scratch, "scenario.toml")).write_text(longer, "utf-8")
        return timed("simulate", path, "--json")[0], f"{seconds} s simulated"


def row(name: str, small: tuple[float, str], large: tuple[float, str]) -> dict[str, str]:
    return {
        "through": name,
        "small, s": f"{small[0]:.2f} ({small[1]})",
        "large, s": f"{large[0]:.2f} ({large[1]})",
        "large / small": f"{large[0] / small[0]:.1f}",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", metavar="PHOTOS_DIR", type=Path, help="with 30 or more JPEGs")
    files = sorted(parser.parse_args().folder.iterdir())
    small_count = len(files) // SCALE
    if small_count < 3:
        parser.error("give a folder of 30 or more photos")
    sizes = files[:small_count], files[: SCALE * small_count]
    measure("command", sizes[1])  # fills numba's cache
    rows = [row(name, *(measure(name, subset) for subset in sizes)) for name in CASES]
    rows.append(row("simulate", simulate(SIMULATED_S), simulate(SCALE * SIMULATED_S)))
    method = (
        "One run of each whole process, "
        f"on the first {small_count} and {SCALE * small_count} photos "
        f"of the folder. The video shows each for {FRAMES_PER_PHOTO} frames. Dask's cluster "
        "is on the same machine, and has started. `simulate` runs map-while-flying."
    )
    print_report(rows, method, ["slackwater", "distributed"])


if __name__ == "__main__":
    main()
