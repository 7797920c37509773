"""The `photo_quality.triage` kind. Its results are the `photos` that later stages read."""

from collections.abc import Iterator
from typing import Annotated

import msgspec
from msgspec.structs import replace

from slackwater.kinds.builtin.campaign.results import Entry
from slackwater.kinds.builtin.develop.results import Developed, DevelopedImage
from slackwater.kinds.builtin.photos.results import Photo, Skipped, WorkingCopy
from slackwater.kinds.builtin.triage.turning import TURNS_TO_UPRIGHT, Sensors
from slackwater.kinds.contract import MIB, Estimate, Inputs, Item, Job, Work

# Formats that decode only at full size: the file, four bytes a pixel, and the array's three.
DECODING_BYTES_PER_PIXEL = 12

_INCOMPLETE = "the part of the video that is missing or damaged (copy it again)"


class _Subject(msgspec.Struct, frozen=True, tag=True):
    photo: Photo
    turns: int
    """From its image to the sensor's frame."""
    kept: bool


class Triage(Job):
    """Wire it with `after=` campaign and, if any photo needs it, developed (`raw.develop`).

    A good or suspect photo gives a `Photo`, and a rejected one `Skipped`. Keys are the campaign's,
    and a video's frames add `/` and their number.
    """

    max_side: Annotated[int, msgspec.Meta(ge=64, le=8192)] = 1600
    """Of the working copies. No later stage sees finer detail."""

    revision = 1

    def plan(self, inputs: Inputs) -> Iterator[Item]:
        entries = inputs.results("campaign", Entry)
        sensors = Sensors(entries.values())
        used = [
            (path, entry, _labelled(entry, entry.photo))
            for path, entry in entries.items()
            if entry.role == "used" and entry.photo
        ]
        developed: dict[str, Developed | Skipped] = {}
        if any(photo.needs_developing for _, _, photo in used):
            developed = inputs.results("developed", Developed | Skipped)
        for path, entry, photo in used:
            orientation = sensors.orientation(photo)
            if not photo.needs_developing:
                yield _item(path, _as_stored(entry, photo, orientation))
            elif isinstance(result := developed[photo.digest], Skipped):
                yield Item(path, Skipped(result.reason, entry.name))
            else:
                if result.incomplete:
                    yield Item(path, Skipped(_INCOMPLETE, entry.name))
                for image in result.images:
                    if image.frame not in entry.forgotten_frames:
                        key = path if image.frame is None else f"{path}/{image.frame}"
                        yield _item(key, _as_developed(entry, photo, orientation, image))

    def estimate(self) -> Estimate:
        return Estimate(memory_bytes=32 * MIB, max_batch=16)

    def identity(self, item: Item) -> object:
        return self.max_side, item.value

    def run(self, work: Work) -> Photo | Skipped:
        from slackwater.vision.images.formats import UnusablePhotoError, read_unchanged
        from slackwater.vision.images.quality import judge
        from slackwater.vision.images.reduction import reduce

        subject: _Subject | Skipped = work.value(_Subject | Skipped)
        if isinstance(subject, Skipped):
            return subject
        photo, turns = subject.photo, subject.turns
        if photo.developed is None:
            data = read_unchanged(work.key, photo.digest)
        else:
            data = work.path(photo.developed).read_bytes()
        try:
            reduced = reduce(work.key, data, self.max_side, turns)
        except UnusablePhotoError as error:
            return Skipped(error.reason, photo.name)

        verdict, reasons = judge(reduced.grey)
        if verdict == "reject" and not subject.kept:
            return Skipped(f"{', '.join(reasons)} (--keep it to try it anyway)", photo.name)
        copy = WorkingCopy(work.save_file(reduced.jpeg), *reduced.size, reduced.scale, turns)
        width, height = (photo.height, photo.width) if turns % 2 else (photo.width, photo.height)
        return replace(photo, width=width, height=height, working_copy=copy, doubts=reasons)


def _labelled(entry: Entry, photo: Photo) -> Photo:
    """Without what only the campaign reads, so that it is no part of a working copy's identity."""
    return replace(photo, name=entry.name, scan_set=entry.scan_set, tiny_image=b"", truncated=False)


def _item(key: str, subject: _Subject) -> Item:
    pixels = subject.photo.width * subject.photo.height
    return Item(key, subject, memory_bytes=pixels * DECODING_BYTES_PER_PIXEL)


def _as_stored(entry: Entry, photo: Photo, orientation: int) -> _Subject:
    """`orientation` is that of the sensor's frame, which the working copy will have."""
    turns = (TURNS_TO_UPRIGHT[photo.orientation] - TURNS_TO_UPRIGHT[orientation]) % 4
    return _Subject(replace(photo, orientation=orientation), turns, entry.kept)


def _as_developed(
    entry: Entry, original: Photo, orientation: int, image: DevelopedImage
) -> _Subject:
    """The image is upright, and its working copy goes back to the sensor's frame."""
    name = entry.image_name if image.frame is None else entry.frame_name(image.frame)
    camera, captured_at_s = original.camera, original.captured_at_s
    if original.form == "video":
        # Its time is on another clock than the photos' are, and is not the frame's.
        camera, captured_at_s = f"video {original.digest}", None
    elif original.form == "raw":
        camera += "|RAW"  # a camera corrects its lens and crops the sensor only in its JPEGs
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
    return _Subject(photo, -TURNS_TO_UPRIGHT[orientation] % 4, entry.kept)
