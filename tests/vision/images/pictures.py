"""Small pictures whose content is known exactly, and their files."""

import hashlib

import cv2
import numpy as np
import pillow_heif
import tifffile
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


def exif(orientation=None, make=None, model=None, gps=None, **camera_tags):
    tags = Image.Exif()
    if orientation is not None:
        tags[ExifTags.Base.Orientation] = orientation
    if make is not None:
        tags[ExifTags.Base.Make] = make
    if model is not None:
        tags[ExifTags.Base.Model] = model
    if gps is not None:
        tags[ExifTags.IFD.GPSInfo] = gps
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


def stored_for(upright, orientation):
    """The pixels that a viewer shows as `upright` under this EXIF orientation."""
    transposed = upright.swapaxes(0, 1)
    stored = {
        1: upright,
        2: upright[:, ::-1],
        3: upright[::-1, ::-1],
        4: upright[::-1],
        5: transposed,
        6: transposed[::-1],
        7: transposed[::-1, ::-1],
        8: transposed[:, ::-1],
    }
    return np.ascontiguousarray(stored[orientation])


def save_dng(path, pixels, *, orientation=1, model="Rendered", taken_at=None, serial=""):
    """A 14-bit RGGB mosaic of sRGB pixels, from a sensor whose primaries are sRGB's."""
    linear = (pixels / 255) ** 2.2
    rows, columns = np.indices(pixels.shape[:2])
    mosaic = np.rint(linear[rows, columns, rows % 2 + columns % 2] * 16383).astype(np.uint16)
    srgb_from_xyz = [32406, -15372, -4986, -9689, 18758, 415, 557, -2040, 10570]
    tags = [
        (271, "s", 0, "Acme"),
        (272, "s", 0, model),
        (274, "H", 1, orientation),
        (33421, "H", 2, (2, 2)),  # CFARepeatPatternDim
        (33422, "B", 4, (0, 1, 1, 2)),  # CFAPattern
        (50706, "B", 4, (1, 4, 0, 0)),  # DNGVersion
        (50717, "I", 1, 16383),  # WhiteLevel
        (50721, "2i", 9, [n for value in srgb_from_xyz for n in (value, 10_000)]),  # ColorMatrix1
        (50728, "2I", 3, (1, 1) * 3),  # AsShotNeutral
    ]
    if serial:
        tags.append((42033, "s", 0, serial))
    path.parent.mkdir(parents=True, exist_ok=True)
    tifffile.imwrite(
        path, mosaic, photometric="cfa", datetime=taken_at, metadata=None, extratags=tags
    )
    return path


def box(kind, *content):
    """A box of an MP4, MOV or CR3 file."""
    return (8 + sum(map(len, content))).to_bytes(4) + kind + b"".join(content)


def save_video(path, frames, codec="mp4v"):
    path.parent.mkdir(parents=True, exist_ok=True)
    codec = cv2.VideoWriter.fourcc(*codec)
    writer = cv2.VideoWriter(str(path), cv2.CAP_FFMPEG, codec, 30, frames[0].shape[1::-1])
    for frame in frames:
        writer.write(cv2.cvtColor(frame, cv2.COLOR_RGB2BGR))
    writer.release()
    return path


def stamp_video(path, made_at_s):
    """Sets when an MP4 was made, in seconds since 1904."""
    data = bytearray(path.read_bytes())
    at = data.rindex(b"mvhd") + 8
    data[at : at + 4] = made_at_s.to_bytes(4)
    path.write_bytes(data)
    return path


def texture(width=320, height=240, seed=0):
    """RGB with detail at every scale, as a photo has."""
    rng = np.random.default_rng(seed)
    layers = (
        cv2.resize(rng.normal(size=(height // cell + 2, width // cell + 2, 3)), (width, height))
        for cell in (2, 4, 8, 16, 32)
    )
    return (128 + 28 * sum(layers)).clip(0, 255).astype(np.uint8)


def encode_hdr(srgb, transfer):
    """The 16-bit PQ (16) or HLG (18) signal of an sRGB picture, as ITU-R BT.2408 places it."""
    value = srgb / 255
    light = np.where(value <= 0.04045, value / 12.92, ((value + 0.055) / 1.055) ** 2.4)
    bt_2087 = [[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]]
    nits = 203 * light @ np.transpose(bt_2087)
    if transfer == 16:
        power = (nits / 10_000) ** 0.1593017578125
        signal = ((0.8359375 + 18.8515625 * power) / (1 + 18.6875 * power)) ** 78.84375
    else:
        luminance = (nits @ [0.2627, 0.6780, 0.0593] / 1000).clip(min=1e-9)[..., None]
        scene = nits / 1000 * luminance ** (1 / 1.2 - 1)
        bright = 0.17883277 * np.log((12 * scene - 0.28466892).clip(min=1e-9)) + 0.55991073
        signal = np.where(scene <= 1 / 12, np.sqrt(3 * scene), bright)
    return np.rint(65535 * signal).astype(np.uint16)
