"""Where an export's images and masks lie, by each format's convention."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath

IMAGES_FOLDER = "images"
MASKS_FOLDER = "masks"


@dataclass(frozen=True)
class ImageLayout:
    """The files that are written for each undistorted image."""

    factors: tuple[int, ...]
    """The image is written reduced by each of these. The first is 1."""
    mask_suffixes: tuple[str, ...]
    """Its mask is written with each of these after its stem. Empty if no photo has a mask."""
    has_alpha: bool
    """Whether an image with hidden pixels is a PNG in which they are transparent."""

    def image_path(self, name: str, factor: int = 1) -> str:
        return f"{_reduced(IMAGES_FOLDER, factor)}/{name}"

    def mask_paths(self, name: str, factor: int = 1) -> list[str]:
        stem = f"{_reduced(MASKS_FOLDER, factor)}/{PurePosixPath(name).stem}"
        return [stem + suffix for suffix in self.mask_suffixes]

    def paths(self, name: str) -> Iterator[str]:
        for factor in self.factors:
            yield self.image_path(name, factor)
            yield from self.mask_paths(name, factor)


def _reduced(folder: str, factor: int) -> str:
    return folder if factor == 1 else f"{folder}_{factor}"
