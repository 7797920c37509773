"""Triage's job: one item for each photo, frame or view. Its results are later stages' `photos`."""

from collections.abc import Iterator
from typing import Annotated

import msgspec
from msgspec.structs import replace

from slackwater.errors import DataError
from slackwater.kinds.builtin.develop.results import Developed, DevelopedImage
from slackwater.kinds.builtin.photo import MaskSources, Photo, Skipped, WorkingCopy
from slackwater.kinds.builtin.photo_list.results import Entry
from slackwater.kinds.contract import MIB, Estimate, Inputs, Item, Job, Work
from slackwater.vision.images.sensor_orientation import (
    TURNS_TO_UPRIGHT,
    SensorOrientations,
    StoredShape,
)

# Peak memory for a format that decodes only at full size: the file, Pillow's four bytes a pixel,
# and three more for the NumPy array.
DECODING_BYTES_PER_PIXEL = 12

# The reason in an extra `Skipped` result, which reports the lost part of a usable video.
_INCOMPLETE = "the part of the video that is missing or damaged (copy it again)"


class _ToGrade(msgspec.Struct, frozen=True, tag="_Subject", omit_defaults=True):
    """The value of an item: a photo, or one developed image. "_Subject" is its stored tag."""

    photo: Photo
    turns: int
    """Anticlockwise quarter turns from the photo's image to the sensor's orientation."""
    kept: bool
    """The user wants the photo even if triage rejects it."""
    earlier: Photo | Skipped | None = None
    """An earlier release's result, which stands in if the original is gone."""
    masks: MaskSources | None = None
    panorama_size: tuple[int, int] | None = None
    """For a view, the width and height of its panorama, over which the masks lie."""


class Triage(Job):
    """Decodes each photo once, grades it, and stores its working copy and its mask.

    It needs the photo list in `after=`, under its stored name `campaign`. If any photo needs
    developing, it also needs the `raw.develop` task there, as `developed`. The optional `earlier`
    has earlier results by digest, which stand in for the originals that are gone.

    A good or suspect photo gives a `Photo`, and a rejected one `Skipped`. Keys are the files'
    paths. A video's frames add `/` and their number, and a panorama's views `/` and their
    direction. Working copies are turned to the orientation of the camera's sensor, so that
    portrait and landscape photos can share their intrinsics.
    """

    max_side: Annotated[int, msgspec.Meta(ge=64, le=8192)] = 1600
    """The longest side of the working copies. No later stage sees finer detail."""

    revision = 2

    def plan(self, inputs: Inputs) -> Iterator[Item]:
        entries = inputs.results("campaign", Entry)
        orientations = SensorOrientations(_shape(e, e.photo) for e in entries.values() if e.photo)
        used = [
            (path, entry, _labelled(entry, entry.photo))
            for path, entry in entries.items()
            if entry.role == "used" and entry.photo
        ]
        developed: dict[str, Developed | Skipped] = {}
        if any(photo.needs_developing for _, _, photo in used):
            developed = inputs.results("developed", Developed | Skipped)
        earlier = inputs.results("earlier", Photo | Skipped) if "earlier" in inputs else {}
        for path, entry, photo in used:
            orientation = orientations.of(_shape(entry, photo))
            if not photo.needs_developing:
                value = _as_stored(entry, photo, orientation)
                yield _item(path, entry, replace(value, earlier=earlier.get(photo.digest)))
            elif isinstance(result := developed[photo.digest], Skipped):
                yield Item(path, Skipped(result.reason, entry.name))
            else:
                if result.incomplete:
                    yield Item(path, Skipped(_INCOMPLETE, entry.name))
                for image in result.images:
                    if image.frame not in entry.forgotten_frames:
                        key = _key_of(path, image)
                        yield _item(key, entry, _as_developed(entry, photo, orientation, image))

    def estimate(self) -> Estimate:
        return Estimate(memory_bytes=32 * MIB, max_batch=16)

    def identity(self, item: Item) -> object:
        value = item.value
        if isinstance(value, _ToGrade):
            # Without `earlier`, so that a result that stood in is still reused after a prune. Of
            # the masks, only the photo's `mask_digests` count, so that their files may move.
            value = replace(value, earlier=None, masks=None)
        return self.max_side, value

    def run(self, work: Work) -> Photo | Skipped:
        value: _ToGrade | Skipped = work.value(_ToGrade | Skipped)
        if isinstance(value, Skipped):
            return value
        graded = self._grade(work, value)
        if isinstance(graded, Skipped) or value.masks is None:
            return graded
        from slackwater.kinds.builtin.triage.masking import with_mask

        return with_mask(work, graded, value.masks, value.earlier, value.panorama_size)

    def _grade(self, work: Work, value: _ToGrade) -> Photo | Skipped:
        from slackwater.vision.images.image_files import UnusablePhotoError, read_unchanged
        from slackwater.vision.images.quality import judge
        from slackwater.vision.images.working_copy import reduce_photo

        photo, turns = value.photo, value.turns
        if photo.developed is None:
            try:
                data = read_unchanged(work.key, photo.digest)
            except DataError:
                if stand_in := _from_earlier_result(work, value):
                    return stand_in
                raise
        else:
            data = work.path(photo.developed).read_bytes()
        try:
            reduced = reduce_photo(work.key, data, self.max_side, turns)
        except UnusablePhotoError as error:
            return Skipped(error.reason, photo.name)

        grade, reasons = judge(reduced.grey)
        if grade == "reject" and not value.kept:
            return Skipped(f"{', '.join(reasons)} (--keep it to try it anyway)", photo.name)
        copy = WorkingCopy(work.save_file(reduced.jpeg), *reduced.size, reduced.scale, turns)
        width, height = (photo.height, photo.width) if turns % 2 else (photo.width, photo.height)
        return replace(photo, width=width, height=height, working_copy=copy, doubts=reasons)


def _from_earlier_result(work: Work, value: _ToGrade) -> Photo | Skipped | None:
    """The photo with its earlier working copy and grade, or None if only the original will do."""
    photo, earlier = value.photo, value.earlier
    if isinstance(earlier, Skipped) and not value.kept:
        return replace(earlier, name=photo.name)
    if not (isinstance(earlier, Photo) and earlier.working_copy):
        return None
    # Saving the file again makes this result hold it too, so that it outlives the earlier one.
    work.save_file(bytes(work.read(earlier.working_copy.asset)))
    return replace(
        photo,
        width=earlier.width,
        height=earlier.height,
        orientation=earlier.orientation,
        working_copy=earlier.working_copy,
        doubts=earlier.doubts,
    )


def _shape(entry: Entry, photo: Photo) -> StoredShape:
    return StoredShape(entry.scan_set, photo.camera, photo.width, photo.height, photo.orientation)


def _labelled(entry: Entry, photo: Photo) -> Photo:
    """Adds the entry's name, scan set and mask digests to the photo.

    Also clears the fields that only the photo list reads, so that they do not change fingerprints.
    """
    photo = replace(photo, tiny_image=b"", truncated=False, has_alpha=False)
    return replace(photo, name=entry.name, scan_set=entry.scan_set, mask_digests=entry.mask_digests)


def _key_of(path: str, image: DevelopedImage) -> str:
    key = path if image.frame is None else f"{path}/{image.frame}"
    return f"{key}/{image.view.name}" if image.view else key


def _item(key: str, entry: Entry, value: _ToGrade) -> Item:
    pixels = value.photo.width * value.photo.height
    value = replace(value, masks=entry.masks)
    return Item(key, value, memory_bytes=pixels * DECODING_BYTES_PER_PIXEL)


def _as_stored(entry: Entry, photo: Photo, orientation: int) -> _ToGrade:
    """The item's value for a file that needs no developing.

    `orientation` is the EXIF orientation that would show the sensor's image upright.
    """
    turns = (TURNS_TO_UPRIGHT[photo.orientation] - TURNS_TO_UPRIGHT[orientation]) % 4
    return _ToGrade(replace(photo, orientation=orientation), turns, entry.kept)


def _as_developed(
    entry: Entry, original: Photo, orientation: int, image: DevelopedImage
) -> _ToGrade:
    """The item's value for a developed image, to be turned from upright to sensor orientation."""
    name = entry.image_name if image.frame is None else entry.frame_name(image.frame)
    camera, captured_at_s = original.camera, original.captured_at_s
    if original.form == "video":
        # Drop the time: it is the whole video's, and on a different clock from that of photos.
        camera, captured_at_s = f"video {original.digest}", None
    elif original.form == "raw":
        # RAW files get their own intrinsics, since a camera undistorts and crops only its JPEGs.
        camera += "|RAW"
    photo = replace(
        original,
        name=name,
        digest=image.jpeg.digest,
        width=image.width,
        height=image.height,
        orientation=orientation,
        camera=camera,
        captured_at_s=captured_at_s,
        developed=image.jpeg,
    )
    if view := image.view:
        photo = replace(
            photo,
            name=view.image_name(name),
            camera=f"panorama {view.focal_px:.3f}",
            focal_px=view.focal_px,
            pitch_deg=None,
            view=view,
            rig=f"{original.digest}/{image.frame or 0}",
        )
        return _ToGrade(photo, 0, entry.kept, panorama_size=(original.width, original.height))
    return _ToGrade(photo, -TURNS_TO_UPRIGHT[orientation] % 4, entry.kept)
