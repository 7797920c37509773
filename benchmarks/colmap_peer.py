"""Runs COLMAP as a separate program, so that its time includes only its own imports.

python colmap_peer.py default|tuned PHOTOS PROJECT
"""

import itertools
import sys
from pathlib import Path

import pycolmap

TUNED_MAX_IMAGE_SIZE = 1024
MAX_EXHAUSTIVE_PHOTOS = 60


def with_defaults(photos: Path, database: Path, sparse: Path) -> None:
    pycolmap.extract_features(database, photos)
    pycolmap.match_exhaustive(database)
    pycolmap.incremental_mapping(database, photos, sparse)


def tuned_for_speed(photos: Path, database: Path, sparse: Path) -> None:
    """Small images, a camera for each size, few pairs on large sets, and the global mapper."""
    from PIL import Image

    by_size = sorted((Image.open(path).size, path.name) for path in photos.iterdir())
    reduced = pycolmap.FeatureExtractionOptions(max_image_size=TUNED_MAX_IMAGE_SIZE)
    for _, group in itertools.groupby(by_size, key=lambda each: each[0]):
        names = [name for _, name in group]
        one_camera = pycolmap.CameraMode.SINGLE
        pycolmap.extract_features(database, photos, names, one_camera, extraction_options=reduced)
    is_small = len(by_size) <= MAX_EXHAUSTIVE_PHOTOS
    for match in (
        [pycolmap.match_exhaustive]
        if is_small
        else [pycolmap.match_sequential, pycolmap.match_spatial]
    ):
        match(database)
    pycolmap.calibrate_view_graph(database)
    free_centre = pycolmap.BundleAdjustmentOptions(refine_principal_point=True)
    for number, model in pycolmap.global_mapping(database, photos, sparse).items():
        pycolmap.bundle_adjustment(model, free_centre)
        model.write(sparse / str(number))


if __name__ == "__main__":
    mode, photos, project = sys.argv[1], *map(Path, sys.argv[2:])
    (project / "sparse").mkdir(parents=True)
    pipeline = {"default": with_defaults, "tuned": tuned_for_speed}[mode]
    pipeline(photos, project / "database.db", project / "sparse")
