"""Loading a `Photo`'s pixels in a job, from its working copy or its original file."""

from slackwater.kinds.builtin.photo import Photo
from slackwater.kinds.contract import Work
from slackwater.vision.images.decode import Decoded, decode, decode_bytes
from slackwater.vision.images.image_files import UnusablePhotoError


def load_pixels(
    work: Work, path: str, photo: Photo, max_side: int, *, colour: bool = False
) -> Decoded:
    """Decodes the working copy, or the file at `path` if the photo has none yet."""
    copy = photo.working_copy
    if copy is None:
        if photo.form in ("raw", "video"):
            raise UnusablePhotoError(path, "not developed (pass it through raw.develop and triage)")
        return decode(path, photo.digest, max_side, colour=colour)
    reduced = decode_bytes(photo.name, work.path(copy.asset).read_bytes(), max_side, colour=colour)
    return Decoded(reduced.pixels, reduced.scale * copy.scale, photo.width, photo.height)
