"""The developing jobs: one item for each photo that needs developing, keyed by its digest."""

from collections.abc import Iterable
from typing import Annotated, ClassVar

import msgspec

from slackwater.kinds.builtin.develop.results import Developed, DevelopedImage
from slackwater.kinds.builtin.photo import LocatedPhoto, Photo, Skipped
from slackwater.kinds.builtin.photo_list.results import Entry
from slackwater.kinds.contract import MIB, Estimate, Inputs, Item, Job, Work

# Peak memory for a RAW photo: the file, the Bayer mosaic, LibRaw's four 16-bit channels, and a few
# copies of the result.
BYTES_PER_PIXEL = 24
# A video decoder may hold 16 reference frames.
VIDEO_BYTES_PER_PIXEL = 64


class Develop(Job):
    """`raw.develop`: one file in each sequence.

    It needs the photo list in `after=`, under its stored name `campaign`.
    """

    frame_spacing: Annotated[float, msgspec.Meta(ge=0.005, le=0.5)] = 0.08
    """How far the view moves between a video's chosen frames, as a share of their longest side."""

    revision = 2
    max_batch: ClassVar[int] = 1

    def plan(self, inputs: Inputs) -> Iterable[Item]:
        for path, entry in inputs.results("campaign", Entry).items():
            if entry.role == "used" and entry.photo and entry.photo.needs_developing:
                yield Item(
                    entry.photo.digest,
                    LocatedPhoto(path, entry.photo),
                    memory_bytes=_peak_bytes(entry.photo),
                )

    def estimate(self) -> Estimate:
        return Estimate(memory_bytes=64 * MIB, max_batch=self.max_batch)

    def identity(self, item: Item) -> object:
        return item.key, self.frame_spacing if item.value.photo.form == "video" else None

    def run(self, work: Work) -> Developed | Skipped:
        from slackwater.vision.images.image_files import UnusablePhotoError

        source = work.value(LocatedPhoto)
        try:
            if source.photo.form == "video":
                return _develop_video(work, source, self.frame_spacing)
            return _develop_still(work, source)
        except UnusablePhotoError as error:
            return Skipped(error.reason)


class DevelopBatch(Develop):
    """`raw.develop.batch`: the same results, several files in each sequence."""

    max_batch = 8


def _develop_still(work: Work, source: LocatedPhoto) -> Developed:
    from slackwater.vision.images.developed_jpeg import encode_jpeg
    from slackwater.vision.images.developing import develop
    from slackwater.vision.images.image_files import read_unchanged

    photo = source.photo
    data = read_unchanged(source.path, photo.digest)
    image, tags = develop(source.path, data, photo.form, photo.orientation)
    return Developed([DevelopedImage(work.save_file(encode_jpeg(image, tags)), *image.size)])


def _develop_video(work: Work, source: LocatedPhoto, spacing: float) -> Developed | Skipped:
    from PIL import Image

    from slackwater.vision.images import image_files, video
    from slackwater.vision.images.developed_jpeg import encode_jpeg
    from slackwater.vision.images.keyframes import KeyframeOptions, choose_frames

    with image_files.reading(source.path) as file:
        image_files.check_unchanged(source.path, image_files.digest_of(file), source.photo.digest)
        ends_early = video.ends_early(file)
    images = []
    with video.opened(source.path) as clip:
        for number, bgr in choose_frames(clip.frames(), KeyframeOptions(spacing)):
            image = Image.fromarray(clip.with_square_pixels(bgr)[..., ::-1])
            jpeg = work.save_file(encode_jpeg(image, {}))
            images.append(DevelopedImage(jpeg, *image.size, number))
    if not images:
        return Skipped("no frame of it shows any detail")
    return Developed(images, incomplete=ends_early or clip.lost_frames)


def _peak_bytes(photo: Photo) -> int:
    per_pixel = VIDEO_BYTES_PER_PIXEL if photo.form == "video" else BYTES_PER_PIXEL
    return photo.width * photo.height * per_pixel
