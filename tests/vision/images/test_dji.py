import pytest
from PIL.ExifTags import Base as Tag

from slackwater.vision.geo.gps_fix import GpsFix
from slackwater.vision.images.dji import NAMESPACE
from slackwater.vision.images.exif import focal_px, gps, pitch_deg
from tests.vision.images.test_exif import FIX

RTK = {"RtkStdLon": 0.01, "RtkStdLat": 0.02, "RtkStdHgt": 0.03}
LENS = {
    "CalibratedFocalLength": 3666,
    "CalibratedOpticalCenterX": 2736,
    "CalibratedOpticalCenterY": 1824,
}


def tags(**properties):
    attributes = " ".join(f'drone-dji:{name}="{value}"' for name, value in properties.items())
    packet = (
        '<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
        f'<rdf:Description xmlns:drone-dji="{NAMESPACE}" {attributes}/></rdf:RDF>'
    )
    return {Tag.XMLPacket: packet.encode()}


@pytest.mark.parametrize("longitude", ["GpsLongitude", "GpsLongtitude", "Longitude"])
def test_coordinates_are_read_from_xmp_where_exif_has_none(longitude):
    stated = tags(
        GpsLatitude="+46.5", AbsoluteAltitude="-3.5", RelativeAltitude="+40.10", **{longitude: -92}
    )
    assert gps(stated) == GpsFix(46.5, -92, -3.5, relative_altitude_m=40.1)
    assert gps(stated | {Tag.GPSInfo: FIX}).latitude_deg == 10.5


def test_rtk_deviations_count_only_with_a_solution():
    fixed, unsolved = (gps(tags(RtkFlag=flag, **RTK) | {Tag.GPSInfo: FIX}) for flag in (50, 0))
    assert (fixed.accuracy_m, fixed.vertical_accuracy_m) == (0.04, 0.06)
    assert unsolved == GpsFix(10.5, -20.01)


@pytest.mark.parametrize("junk", ["", "nan", "inf", "1e999", "n/a", "0"])
def test_values_that_are_no_measurements_are_ignored(junk):
    names = "GpsLatitude", "GpsLongitude", "RelativeAltitude", "GimbalPitchDegree", *RTK, *LENS
    stated = tags(RtkFlag=50, **dict.fromkeys(names, junk))
    assert gps(stated) is pitch_deg(stated) is focal_px(stated, 400, 300) is None
    assert gps(stated | {Tag.GPSInfo: FIX}) == GpsFix(10.5, -20.01)


@pytest.mark.parametrize(
    ("pitch", "yaw", "expected"), [(-89.9, 0, -89.9), (0, 45, 0), (0, 0, None)]
)
def test_a_gimbal_states_its_pitch_unless_all_its_angles_are_zero(pitch, yaw, expected):
    assert pitch_deg(tags(GimbalPitchDegree=pitch, GimbalYawDegree=yaw)) == expected


@pytest.mark.parametrize(("equivalent_mm", "expected"), [(24, 1833), (48, 3648)])
def test_the_designed_focal_length_follows_a_resize_but_not_a_zoom(equivalent_mm, expected):
    stated = tags(**LENS) | {Tag.FocalLengthIn35mmFilm: equivalent_mm}
    assert focal_px(stated, 2736, 1824) == pytest.approx(expected)
