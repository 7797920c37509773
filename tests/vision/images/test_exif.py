import math

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL.ExifTags import GPS
from PIL.ExifTags import Base as Tag
from PIL.TiffImagePlugin import IFDRational

from slackwater.vision.geo.gps_fix import GpsFix
from slackwater.vision.images.exif import (
    MAX_FOCAL_RATIO,
    MIN_FOCAL_RATIO,
    camera_identity,
    captured_at_s,
    focal_px,
    gps,
)

# A 6 mm lens before a sensor 6 mm wide: the focal length is one image width.
COMPACT = {
    Tag.FocalLength: 6.0,
    Tag.FocalPlaneXResolution: 4000 / 6 * 25.4,
    Tag.ExifImageWidth: 4000,
    Tag.ExifImageHeight: 3000,
}


def test_the_35_mm_equivalent_goes_by_the_diagonal():
    tags = {Tag.FocalLengthIn35mmFilm: 36}
    assert focal_px(tags, 3000, 2000) == pytest.approx(3000)
    assert focal_px(tags, 4000, 3000) == pytest.approx(36 * 5000 / math.hypot(36, 24))


@pytest.mark.parametrize(
    ("lens_mm", "equivalent_mm", "whole_sensor"),
    [(3.61, 20, (4000, 3000)), (8.8, 24, (5472, 3648))],
)
def test_a_16_by_9_frame_has_the_focal_length_of_its_whole_sensor(
    lens_mm, equivalent_mm, whole_sensor
):
    tags = {Tag.FocalLength: lens_mm, Tag.FocalLengthIn35mmFilm: equivalent_mm}
    width, expected = whole_sensor[0], pytest.approx(focal_px(tags, *whole_sensor))
    assert focal_px(tags, width, width * 9 // 16) == expected
    assert focal_px(tags, width * 9 // 16, width) == expected


@pytest.mark.parametrize("size", [(4000, 3000), (1600, 1200), (1200, 1600), (1001, 751)])
def test_focal_plane_resolution_follows_a_resized_or_turned_file(size):
    assert focal_px(COMPACT, *size) == pytest.approx(max(size))


def test_focal_plane_resolution_heeds_its_unit():
    tags = COMPACT | {Tag.FocalPlaneXResolution: 4000 / 0.6, Tag.FocalPlaneResolutionUnit: 3}
    assert focal_px(tags, 4000, 3000) == pytest.approx(4000)


@pytest.mark.parametrize("unknown", [0, IFDRational(0, 0), 65535, "28", (28, 1)])
def test_an_unusable_equivalent_gives_way_to_the_focal_plane(unknown):
    tags = COMPACT | {Tag.FocalLengthIn35mmFilm: unknown}
    assert focal_px(tags, 4000, 3000) == pytest.approx(4000)


def test_a_crop_or_a_focal_length_alone_gives_no_guess():
    assert focal_px(COMPACT, 3000, 3000) is None
    assert focal_px({Tag.FocalLength: 4.5}, 4000, 3000) is None


def test_the_camera_ignores_padding_and_how_it_was_held():
    landscape = COMPACT | {Tag.Make: "Acme", Tag.DigitalZoomRatio: 0}
    portrait = COMPACT | {Tag.Make: "Acme \0\0junk", Tag.DigitalZoomRatio: 1, Tag.Orientation: 6}
    portrait |= {Tag.ExifImageWidth: 3000, Tag.ExifImageHeight: 4000}
    assert camera_identity(landscape) == camera_identity(portrait) != ""
    assert camera_identity({Tag.Make: "\0\0", Tag.FocalLength: 0}) == ""


@pytest.mark.parametrize(
    "change",
    [
        {Tag.FocalLength: 6.1},
        {Tag.DigitalZoomRatio: 2},
        {Tag.BodySerialNumber: "2"},
        {Tag.LensModel: "x"},
    ],
)
def test_another_zoom_body_or_lens_is_another_camera(change):
    assert camera_identity(COMPACT | change) != camera_identity(COMPACT)


FIX = {
    GPS.GPSLatitudeRef: "N",
    GPS.GPSLatitude: (10, 30, 0),
    GPS.GPSLongitudeRef: "W",
    GPS.GPSLongitude: (20, 0, 36),
}


@pytest.mark.parametrize(
    ("altitude", "below_sea", "expected"),
    [(30, b"\1", -30), (30, b"\2", 30), (30, b"\3", -30), (0, b"\0", None), (4e6, b"\0", None)],
)
def test_a_fix_has_its_signs_and_only_a_possible_altitude(altitude, below_sea, expected):
    fix = FIX | {GPS.GPSAltitude: altitude, GPS.GPSAltitudeRef: below_sea}
    assert gps({Tag.GPSInfo: fix}) == GpsFix(10.5, -20.01, expected)


@pytest.mark.parametrize(
    "change",
    [
        {GPS.GPSLatitude: (91, 0, 0)},
        {GPS.GPSLongitude: (181, 0, 0)},
        {GPS.GPSLatitude: (0, 0, 0), GPS.GPSLongitude: (IFDRational(0, 0),) * 3},
        {GPS.GPSLatitudeRef: "\0"},
        {GPS.GPSLongitude: None},
    ],
)
def test_a_zero_or_impossible_fix_is_dropped(change):
    assert gps({Tag.GPSInfo: FIX | change}) is None


def test_a_void_fix_is_marked():
    assert gps({Tag.GPSInfo: FIX | {GPS.GPSStatus: "V"}}) == GpsFix(10.5, -20.01, is_void=True)


def test_a_plain_fix_is_stored_without_the_fields_that_it_lacks():
    stored = msgspec.to_builtins(gps({Tag.GPSInfo: FIX | {GPS.GPSStatus: "A"}}))
    assert list(stored) == ["latitude_deg", "longitude_deg", "altitude_m", "accuracy_m"]


@pytest.mark.parametrize(
    ("time", "expected"),
    [("1970:01:01 00:01:00\0", 60.05), ("0000:00:00 00:00:00", None), ("    :  :  ", None)],
)
def test_the_time_has_its_fraction_and_an_unset_clock_gives_none(time, expected):
    assert captured_at_s({Tag.DateTimeOriginal: time, Tag.SubsecTimeOriginal: "05"}) == expected


@settings(derandomize=True, deadline=None)
@given(
    st.dictionaries(
        st.sampled_from(
            [*COMPACT, Tag.FocalLengthIn35mmFilm, Tag.FocalPlaneResolutionUnit, Tag.Make]
        ),
        st.integers(-1, 2**32) | st.floats() | st.text() | st.binary() | st.tuples(st.integers()),
    )
)
def test_any_tags_give_a_sane_focal_length_or_none(tags):
    focal = focal_px(tags, 1000, 750)
    assert focal is None or MIN_FOCAL_RATIO <= focal / 1000 <= MAX_FOCAL_RATIO
    assert "\0" not in camera_identity(tags)
