"""Equirectangular panoramas of a closed room, from known poses. The world has z up."""

import functools

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from tests.vision.images.pictures import texture

HALF_SIZE_M = np.array([5.0, 4.0, 1.6])
TEXELS = 384  # along the longest wall

_LOOKING_ALONG_Y = np.array([[1.0, 0, 0], [0, 0, -1], [0, 1, 0]])


def walk(count, seed=0):
    """The (3, 4) poses of panoramas on a loop, each turned at random and a little tilted."""
    rng, poses = np.random.default_rng(seed), []
    for angle in np.linspace(0, 2 * np.pi, count, endpoint=False):
        centre = np.array([1.6 * np.cos(angle), 1.1 * np.sin(angle), rng.uniform(-0.2, 0.2)])
        turn = Rotation.from_euler("yxz", rng.uniform(-1, 1, 3) * (180, 4, 4), degrees=True)
        rotation = turn.as_matrix() @ _LOOKING_ALONG_Y
        poses.append(np.column_stack([rotation, -rotation @ centre]))
    return poses


def panorama(pose, columns=1024):
    longitude = ((np.arange(columns) + 0.5) / columns - 0.5) * 2 * np.pi
    latitude = (0.5 - (np.arange(columns // 2)[:, None] + 0.5) / (columns // 2)) * np.pi
    rays = (
        np.cos(latitude) * np.sin(longitude),
        -np.sin(latitude),
        np.cos(latitude) * np.cos(longitude),
    )
    return _seen_along(np.stack(np.broadcast_arrays(*rays), axis=-1), pose)


def pinhole(pose, width, height, focal_px):
    y, x = np.indices((height, width)) + 0.5
    return _seen_along(np.dstack([x - width / 2, y - height / 2, np.full_like(x, focal_px)]), pose)


def gpano(**properties):
    """An XMP packet with these Photo Sphere properties."""
    stated = {"ProjectionType": "equirectangular", **properties}
    attributes = " ".join(f'GPano:{name}="{value}"' for name, value in stated.items())
    return (
        '<x:xmpmeta xmlns:x="adobe:ns:meta/">'
        '<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
        f'<rdf:Description xmlns:GPano="http://ns.google.com/photos/1.0/panorama/" {attributes}/>'
        "</rdf:RDF></x:xmpmeta>"
    ).encode()


def crop(pixels, left, top, width, height):
    """A part of a whole panorama, and its XMP packet."""
    return pixels[top : top + height, left : left + width], gpano(
        FullPanoWidthPixels=pixels.shape[1],
        FullPanoHeightPixels=pixels.shape[0],
        CroppedAreaLeftPixels=left,
        CroppedAreaTopPixels=top,
        CroppedAreaImageWidthPixels=width,
        CroppedAreaImageHeightPixels=height,
    )


@functools.cache
def _walls():
    """The six walls' textures, side by side."""
    return cv2.GaussianBlur(texture(6 * TEXELS, TEXELS), (0, 0), 1.2)


def _seen_along(rays, pose):
    centre = -pose[:, :3].T @ pose[:, 3]
    rays = (rays @ pose[:, :3] + 1e-12).astype(np.float32)
    distances = (np.copysign(HALF_SIZE_M, rays) - centre) / rays
    axis = distances.argmin(axis=2)[..., None]
    hit = (centre + np.take_along_axis(distances, axis, 2) * rays) / HALF_SIZE_M.max()
    side, u, v = (np.take_along_axis(hit, (axis + k) % 3, 2)[..., 0] for k in range(3))
    wall = 2 * axis[..., 0] + (side > 0)
    xy = np.dstack([wall + (u + 1) / 2, (v + 1) / 2]) * (TEXELS - 1)
    return cv2.remap(_walls(), xy.astype(np.float32), None, cv2.INTER_CUBIC)
