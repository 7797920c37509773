"""Reconstructs rendered drone surveys of growing size, for accuracy, memory and time."""

import argparse
import statistics
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from commands import time_commands_on_finished
from markdown_report import print_columns
from reconstruction import run_into

from slackwater.sim.scene.accuracy import auc, pose_errors_deg
from slackwater.sim.scene.camera import SceneCamera, centre_of
from slackwater.sim.scene.survey import (
    DECENTRED_LENS,
    LENS,
    TWO_FLIGHTS,
    Flight,
    bow,
    flying_height,
    render_survey,
    tilt_deg,
)

WARM_UP_PHOTOS = 24  # enough to use pair selection, whose code must be compiled too


def survey(
    count: int, lens: SceneCamera = LENS, flights: Sequence[Flight] = (Flight(),)
) -> dict[str, str]:
    with tempfile.TemporaryDirectory() as folder:
        photos, project = Path(folder, "photos"), Path(folder, "project")
        truth = render_survey(photos, count=count, lens=lens, flights=flights)
        seconds, peak_bytes, model = run_into(project, "Slackwater", photos)
        if model is None:
            sys.exit(f"the survey of {count} photos gave no model")
        commands = {"reconstruct": seconds} | time_commands_on_finished(photos, project)
    estimated = {image.name: image.cam_from_world().matrix() for image in model.images.values()}
    points = np.array([point.xyz for point in model.points3D.values()])
    centres = np.array([centre_of(pose) for pose in estimated.values()])
    true_height = np.mean([centre_of(truth.camera_from_world[name])[2] for name in estimated])
    return {
        "registered": f"{len(estimated):,}",
        "points": f"{len(points):,}",
        "AUC@3°": f"{auc(pose_errors_deg(estimated, truth.camera_from_world), 3):.1f}",
        "bow, % of width": f"{100 * bow(points):.3f}",
        "tilt, degrees": f"{tilt_deg(points):.2f}",
        "flying height, % off": f"{100 * (flying_height(centres, points) / true_height - 1):+.1f}",
        "peak MiB": f"{peak_bytes / 2**20:,.0f}",
        **{f"{name}, s": f"{seconds:.2f}" for name, seconds in commands.items()},
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("counts", metavar="PHOTOS", type=int, nargs="*", default=[18, 100, 1000])
    counts = parser.parse_args().counts
    if min(counts) < 2:
        parser.error("a survey needs two or more photos")
    survey(min(*counts, WARM_UP_PHOTOS))
    method = (
        f"Flat ground seen straight down, in photos of {LENS.width} x {LENS.height} pixels with "
        f"k1 = {LENS.k1} and noisy GPS. The tangential lens adds p1 = {DECENTRED_LENS.p1} and "
        f"p2 = {DECENTRED_LENS.p2}. The second of two flights states its altitudes "
        f"{TWO_FLIGHTS[1].altitude_offset_m:g} m too high. "
        "One run of each whole command, with default options, after "
        "a run that fills numba's cache. Memory is resident memory summed over all processes."
    )
    columns = {f"{count:,}": survey(count) for count in counts}
    middle = statistics.median_low(counts)
    columns[f"{middle:,}, tangential"] = survey(middle, lens=DECENTRED_LENS)
    columns[f"{middle:,}, two flights"] = survey(middle, flights=TWO_FLIGHTS)
    print_columns("photos", columns, method, ["slackwater"])


if __name__ == "__main__":
    main()
