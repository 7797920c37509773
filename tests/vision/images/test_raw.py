import io
from types import SimpleNamespace

import pytest
import rawpy
from PIL import Image
from PIL.ExifTags import Base as Tag

from slackwater.vision.images import exif as tags
from slackwater.vision.images import raw
from tests.vision.images.pictures import box, exif

NOON = "1970:01:02 12:00:00"
FIX = {1: "N", 2: (10.0, 30.0, 0.0), 3: "E", 4: (5.0, 0.0, 0.0)}


def tiff(values):
    built = Image.Exif()
    built.update(values)
    return built.tobytes().removeprefix(b"Exif\0\0")


def sensor(preview_tags=b"", error=None):
    """Stands in for LibRaw, which opens only whole files of these cameras."""

    def extract_thumb():
        if error:
            raise error
        Image.new("L", (8, 8)).save(jpeg := io.BytesIO(), "JPEG", exif=preview_tags)
        return SimpleNamespace(data=jpeg.getvalue())

    return SimpleNamespace(extract_thumb=extract_thumb)


@pytest.mark.parametrize("error", [rawpy.LibRawNoThumbnailError(), NotImplementedError()])
def test_a_cr3_has_its_tags_in_boxes_whatever_its_preview_is(error):
    canon = [
        box(b"CMT1", tiff({Tag.Model: "R5"})),
        box(b"CMT2", tiff({Tag.DateTimeOriginal: NOON, Tag.FocalLength: 35.0})),
        box(b"CMT4", tiff(FIX)),
    ]
    data = box(b"ftyp", b"crx ") + box(b"moov", box(b"uuid", bytes(16), *canon))
    read = raw.read_tags(sensor(error=error), data)
    assert tags.camera_identity(read) == "|R5|||35 mm||"
    assert (tags.captured_at_s(read), tags.gps(read).latitude_deg) == (129_600, 10.5)


def test_the_preview_adds_what_the_files_own_tags_lack():
    own = tiff({Tag.Model: "own", Tag.DateTimeOriginal: NOON})
    read = raw.read_tags(sensor(exif(model="preview", gps=FIX, FocalLengthIn35mmFilm=28)), own)
    assert (read[Tag.Model], read[Tag.FocalLengthIn35mmFilm]) == ("own", 28) and tags.gps(read)


def test_the_time_that_libraw_makes_up_is_none():
    made_up = b"Exif\0\0" + tiff({Tag.DateTime: "1970:01:01 01:00:00"})
    assert tags.captured_at_s(raw.read_tags(sensor(made_up), tiff({}))) is None
