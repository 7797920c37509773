"""Small pictures whose content is known exactly, and their files."""

import hashlib

import numpy as np
import pillow_heif
from PIL import ExifTags, Image

pillow_heif.register_heif_opener()


def quadrants(width=96, height=64):
    """RGB that looks different under each of the eight orientations."""
    colours = np.array([[(230, 40, 40), (40, 200, 40)], [(30, 30, 160), (240, 240, 240)]], np.uint8)
    return colours.repeat(height // 2, axis=0).repeat(width // 2, axis=1)


def noise(width=320, height=240, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (height, width, 3), np.uint8)


def blobs(width, height, sigma, spacing):
    """Gaussian spots on black, and their (n, 2) centres, the first pixel's being (0.5, 0.5)."""
    rng = np.random.default_rng(0)
    profiles, centres = [], []
    for side in (width, height):
        grid = np.arange(spacing, side - spacing, spacing)
        centres.append(grid + rng.uniform(-0.1, 0.1, len(grid)) * spacing)
        offsets = np.arange(side)[:, None] + 0.5 - centres[-1]
        profiles.append(np.exp(-0.5 * (offsets / sigma) ** 2).sum(axis=1))
    pixels = np.rint(250 * np.outer(profiles[1], profiles[0])).astype(np.uint8)
    return pixels, np.stack(np.meshgrid(*centres), axis=-1).reshape(-1, 2)


def exif(orientation=None, make=None, **camera_tags):
    tags = Image.Exif()
    if orientation is not None:
        tags[ExifTags.Base.Orientation] = orientation
    if make is not None:
        tags[ExifTags.Base.Make] = make
    if camera_tags:
        tags[ExifTags.IFD.Exif] = {ExifTags.Base[name]: v for name, v in camera_tags.items()}
    return tags.tobytes()


def save(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    image = pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)
    image.save(path, **options)
    return path


def digest(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()
