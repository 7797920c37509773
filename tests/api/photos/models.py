"""Seeded models whose observations are off by a known error."""

import numpy as np
from scipy.spatial.transform import Rotation

from slackwater.kinds.builtin.mapping.results import StoredModel
from slackwater.kinds.builtin.photo import Photo
from slackwater.photos.outputs.model import LoadedModel
from slackwater.photos.outputs.project import write_outputs
from slackwater.storage.arrays import pack
from slackwater.storage.assets import Asset
from slackwater.vision.cameras.camera import Camera

CAMERAS = [
    Camera("RADIAL", 640, 480, (700, 321, 238, -0.1, 0.02)),
    Camera("RADIAL", 600, 800, (900, 300, 400, 0.05, 0)),
]


def random_arrays(seed=0, photos=4, points=50):
    rng = np.random.default_rng(seed)
    rotations = Rotation.random(photos, rng).as_matrix()
    poses = np.dstack([rotations, rng.normal((0, 0, 10), 0.3, (photos, 3))])
    xyz = rng.normal(size=(points, 3))
    seen = rng.random((points, photos)).argsort(axis=1) < rng.integers(2, photos + 1, (points, 1))
    point, photo = np.nonzero(seen)
    local = (rotations[photo] @ xyz[point, :, None])[..., 0] + poses[photo, :, 3]
    rays = local[:, :2] / local[:, 2:]
    f, cx, cy, k1, k2 = np.array([camera.parameters for camera in CAMERAS])[photo % 2].T
    squared = np.square(rays).sum(axis=1)
    errors = rng.normal(0, 0.5, rays.shape)
    xy = rays * (f * (1 + k1 * squared + k2 * squared**2))[:, None] + np.column_stack([cx, cy])
    return {
        "camera_of_photo": np.arange(photos, dtype=np.int32) % 2,
        "camera_from_world": poses,
        "points": xyz,
        "colours": rng.integers(0, 256, (points, 3), np.uint8),
        "point_index": point.astype(np.int32),
        "photo_index": photo.astype(np.int32),
        "xy": xy + errors,
        "error_px": np.linalg.norm(errors, axis=1).astype(np.float32),
    }


def loaded(arrays):
    names = [f"{index}.jpg" for index in range(len(arrays["camera_of_photo"]))]
    return LoadedModel(names=names, cameras=CAMERAS, reprojection_px=0.625, **arrays)


def stored(models, name="día {}.jpg"):
    """Returns models, photos and an asset reader. A photo's digest is `<model>-<index>`."""
    described = [
        StoredModel(
            photos=[f"{number}-{index}" for index in range(len(arrays["camera_of_photo"]))],
            cameras=CAMERAS,
            point_count=len(arrays["points"]),
            reprojection_px=0.625,
            arrays=Asset(str(number)),
        )
        for number, arrays in enumerate(models)
    ]
    photos = {
        digest: Photo(name=name.format(digest), digest=digest, width=640, height=480)
        for model in described
        for digest in model.photos
    }

    def read(asset):
        return memoryview(pack(models[int(asset.digest)]))

    return described, photos, read


def write(project, *models, **options):
    return write_outputs(project, *stored(models, **options)).digest
