"""Times `slackwater reconstruct` beside COLMAP on folders of photos, and scores both."""

import argparse
import contextlib
import json
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil
import pycolmap
from markdown_report import name_of, print_report
from numpy.typing import NDArray

from slackwater.sim.scene.accuracy import auc, pose_errors_deg

SAMPLE_PERIOD_S = 0.05  # shorter, and watching takes a noticeable share of a core
LOG_TAIL_LINES = 5

PEERS = {"default COLMAP": "default", "tuned COLMAP": "tuned"}
OURS = {"Slackwater": [], "Slackwater high": ["--quality", "high"]}


class Run(NamedTuple):
    seconds: float
    peak_bytes: int
    model: pycolmap.Reconstruction | None
    """The one with the most photos."""


def command(tool: str, photos: Path, project: Path) -> list[str | Path]:
    if tool in PEERS:
        return [
            sys.executable,
            Path(__file__).with_name("colmap_peer.py"),
            PEERS[tool],
            photos,
            project,
        ]
    options = ["-o", project, "--json", *OURS[tool]]
    return [sys.executable, "-m", "slackwater", "reconstruct", photos, *options]


def run(tool: str, photos: Path) -> Run:
    with tempfile.TemporaryDirectory() as folder:
        return run_into(Path(folder, "project"), tool, photos)


def run_into(project: Path, tool: str, photos: Path) -> Run:
    """Runs a whole command into a new folder. A failure is shown, and gives no model."""
    print(f"{tool} on {photos}", file=sys.stderr)
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        seconds, peak_bytes, status = measure(command(tool, photos, project), log.fileno())
        if status:
            log.seek(0)
            tail = log.read().splitlines()[-LOG_TAIL_LINES:]
            print(f"{tool} ended with status {status}:", *tail, sep="\n  ", file=sys.stderr)
    models = [pycolmap.Reconstruction(path.parent) for path in project.glob("sparse/*/images.bin")]
    return Run(seconds, peak_bytes, max(models, key=lambda one: one.num_reg_images(), default=None))


def measure(command: list[str | Path], output: int) -> tuple[float, int, int]:
    """Gives the seconds, the peak of resident bytes summed over its processes, and the status."""
    samples = [0]
    ended = threading.Event()

    def watch(root: psutil.Process) -> None:
        while not ended.wait(SAMPLE_PERIOD_S):
            # A process may end while it is being read.
            with contextlib.suppress(psutil.NoSuchProcess):
                tree = [root, *root.children(recursive=True)]
                samples.append(sum(process.memory_info().rss for process in tree))

    start = time.perf_counter()
    with subprocess.Popen(command, stdout=output, stderr=output) as process:
        watcher = threading.Thread(target=watch, args=[psutil.Process(process.pid)], daemon=True)
        watcher.start()
        status = process.wait()
    seconds = time.perf_counter() - start
    ended.set()
    watcher.join()
    return seconds, max(samples), status


def true_poses(photos: Path) -> dict[str, NDArray[np.float64]]:
    """`camera_from_world` by name, from a truth.json in or beside the folder, if there is one.

    Its form is {"cameras": {name: {"R": camera from world, 3x3, "center": in the world}}}.
    """
    for folder in (photos, photos.parent):
        if (folder / "truth.json").exists():
            cameras = json.loads((folder / "truth.json").read_text("utf-8"))["cameras"]
            return {
                name: np.column_stack((camera["R"], -np.dot(camera["R"], camera["center"])))
                for name, camera in cameras.items()
            }
    return {}


def scores(model: pycolmap.Reconstruction | None, photos: Path) -> dict[str, str]:
    if model is None:
        return {"registered": "0", "points": "0", "error, px": "", "AUC@1°": ""}
    model.update_point_3d_errors()  # what the files state is not taken on trust
    images = [model.images[image] for image in model.reg_image_ids()]
    found = {image.name: image.cam_from_world().matrix() for image in images}
    true = true_poses(photos)
    return {
        "registered": str(len(images)),
        "points": f"{model.num_points3D():,}",
        "error, px": f"{model.compute_mean_reprojection_error():.2f}",
        "AUC@1°": f"{auc(pose_errors_deg(found, true), 1):.1f}" if true else "",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", metavar="PHOTOS_DIR", type=Path, nargs="+")
    folders = [folder.resolve() for folder in parser.parse_args().folders]
    for photos in folders:
        if not photos.is_dir():
            parser.error(f"{photos} is no folder")

    rows, ratios = [], defaultdict(list)
    for photos in folders:
        # Each set may need code that the others did not. This also reads its files for all tools.
        run("Slackwater", photos)
        runs = {tool: run(tool, photos) for tool in (*PEERS, *OURS)}
        for tool, (seconds, peak_bytes, model) in runs.items():
            speeds = []
            for peer in PEERS if tool in OURS and model else ():
                ratios[tool, peer].append(runs[peer].seconds / seconds)
                speeds.append(f"{ratios[tool, peer][-1]:.1f}")
            rows.append(
                {
                    "photos": name_of(photos),
                    "tool": tool,
                    "seconds": f"{seconds:.1f}",
                    "times default / tuned": " / ".join(speeds),
                    "peak MiB": f"{peak_bytes / 2**20:,.0f}",
                    **scores(model, photos),
                }
            )
            print(*rows[-1].values(), sep="  ", file=sys.stderr)

    means = [
        f"{tool} is {statistics.geometric_mean(each):.1f} times as fast as {peer}"
        for (tool, peer), each in ratios.items()
    ]
    method = (
        "One run of each whole command into a new folder, after a run that fills numba's cache. "
        "Tuned COLMAP is defined in `benchmarks/colmap_peer.py`. The scores are of the largest "
        "model, with its reprojection error computed again. Memory is resident memory summed over "
        f"all processes, sampled every {1000 * SAMPLE_PERIOD_S:.0f} ms.\n"
        f"Geometric means: {'; '.join(means)}."
    )
    print_report(rows, method, ["slackwater", "pycolmap"])


if __name__ == "__main__":
    main()
