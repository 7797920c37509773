import pytest

from slackwater.errors import UsageError
from slackwater.vision.cameras.intrinsics import Intrinsics, parse_all


@pytest.mark.parametrize(
    "text",
    [
        *("", "FOV", "RADIAL:1,2,3", "RADIAL:a", "SIMPLE_PINHOLE:0,1,1", "SIMPLE_PINHOLE:nan,1,1"),
        *("RADIAL:p1=0", "RADIAL:f=9,f=8", "RADIAL:f=9,1,1,0,0", "RADIAL:f=", "RADIAL:cx=-1"),
        *("OPENCV:fx=9", "OPENCV:fx=9,fy~9", "RADIAL@", "@left", "left@RADIAL", "RADIAL@caf\udce9"),
    ],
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


def test_named_values_are_held_or_refined_and_the_rest_is_estimated():
    intrinsics = Intrinsics.parse("radial: k2 = 0, F~2900")
    assert str(intrinsics) == "RADIAL:f~2900,k2=0"
    assert intrinsics.values == {"fx": 2900, "fy": 2900, "k2": 0}
    assert intrinsics.estimated == {"fx", "fy", "cx", "cy", "k1"}


@pytest.mark.parametrize("selector", ["left", "day 1, 10:30 @ k2=0", "Canon EOS R5", "rig/left"])
def test_a_selector_may_hold_any_character(selector):
    text = f"RADIAL:k1~-0.1,k2=-2e-05@{selector}"
    intrinsics = Intrinsics.parse(text)
    assert (intrinsics.selector, intrinsics.values) == (selector, {"k1": -0.1, "k2": -2e-5})
    assert str(intrinsics) == text == str(Intrinsics.parse(f"{text}/"))


def test_several_intrinsics_are_sorted_and_must_be_for_other_photos():
    parsed = parse_all(["opencv@b", "RADIAL", Intrinsics("PINHOLE", selector="a"), "RADIAL"])
    assert list(map(str, parsed)) == ["RADIAL", "PINHOLE@a", "OPENCV@b"]
    for wrong in (["RADIAL", "OPENCV"], ["RADIAL@a", "OPENCV@a/"], {"a": "RADIAL"}, [None], 5):
        with pytest.raises(UsageError, match="LENS@SELECTOR"):
            parse_all(wrong)
