"""`slackwater demo`: reconstructs a rendered scene, and compares the poses with the true ones."""

from pathlib import Path

import numpy as np

from slackwater.actors.terms.config import Config
from slackwater.cli.reconstruct import run_reconstruct, show_summary
from slackwater.cli.terminal import note, say
from slackwater.errors import UsageError
from slackwater.photos.outputs.layout import MODELS_FOLDER
from slackwater.photos.photo_changes import PhotoChanges
from slackwater.photos.reconstruction import ReconstructCall
from slackwater.sim.scene import render_photos
from slackwater.sim.scene.accuracy import auc, pose_errors_deg

PHOTOS_FOLDER = "demo-photos"


def run_demo(project: Path, as_json: bool) -> None:
    photos = project / PHOTOS_FOLDER
    # A model without the demo's photos is the user's own, and the demo must not change it.
    if (project / MODELS_FOLDER).exists() and not photos.exists():
        raise UsageError(f"{project} holds another model: give the demo a folder of its own")
    note(f"Rendering a scene with known cameras into {photos}")
    try:
        # Without EXIF, so that the reconstruction has to estimate the focal length too.
        truth = render_photos(photos, exif=False)
    except OSError as error:
        raise UsageError(f"{photos}: {error.strerror}; choose another folder with -o") from error
    call = ReconstructCall(PhotoChanges.of(photos))
    summary = run_reconstruct(project, call, Config(), wait=False, as_json=as_json)

    estimated = {name: np.array(pose) for name, pose in summary.camera_from_world.items()}
    errors = pose_errors_deg(estimated, truth.camera_from_world)
    median, score = round(float(np.median(errors)), 4), round(auc(errors, 1), 1)
    if not as_json:
        say(f"Pose error against the true cameras: median {median:.3f} deg, AUC@1deg {score}")
    show_summary(summary, project, as_json, median_pose_error_deg=median, auc1=score)
