import pytest

from slackwater.errors import UsageError
from slackwater.vision.cameras.intrinsics import Intrinsics


@pytest.mark.parametrize(
    "text",
    ["", "OPENCV", "RADIAL:1,2,3", "RADIAL:a", "SIMPLE_PINHOLE:0,1,1", "SIMPLE_PINHOLE:nan,1,1"],
)
def test_wrong_intrinsics_are_refused(text):
    with pytest.raises(UsageError, match="intrinsics: "):
        Intrinsics.parse(text)


@pytest.mark.parametrize(
    ("text", "solved_as"),
    [("SIMPLE_PINHOLE:9,8,7", "RADIAL"), ("SIMPLE_RADIAL_FISHEYE", "RADIAL_FISHEYE")],
)
def test_a_special_case_is_solved_as_its_general_model(text, solved_as):
    intrinsics = Intrinsics.parse(text)
    assert (str(intrinsics), intrinsics.camera_model.name) == (text, solved_as)
