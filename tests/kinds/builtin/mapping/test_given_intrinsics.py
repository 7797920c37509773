import pytest
from msgspec.structs import replace

from slackwater.errors import UsageError
from slackwater.kinds.builtin.mapping.given_intrinsics import (
    assign,
    check_lengths_fit,
    check_selectors_match,
)
from slackwater.kinds.builtin.photo import Photo
from slackwater.storage.assets import Asset
from slackwater.vision.cameras.intrinsics import parse_all


def photo(name, scan_set="rig", size=(4000, 3000), **fields):
    return Photo(name=name, digest=name, width=size[0], height=size[1], scan_set=scan_set, **fields)


LEFT = photo("left/a.jpg", camera_model="EOS R5")
RAW = photo("developed/left/b.jpg", developed=Asset("b"))
RIGHT = photo("right/a.jpg", camera_model="EOS R5")
SMALL = photo("left.jpg", "phone", (2000, 1500))
PHOTOS = [LEFT, RAW, RIGHT, SMALL]


@pytest.mark.parametrize(
    ("selector", "selected"),
    [
        ("left", [LEFT, RAW]),
        ("./rig/left/", [LEFT, RAW]),
        ("rig", [LEFT, RAW, RIGHT]),
        ("EOS R5", [LEFT, RIGHT]),
    ],
)
def test_a_selector_takes_its_photos_and_leaves_the_rest(selector, selected):
    rest, chosen = given = parse_all([f"OPENCV@{selector}", "RADIAL"])
    assert assign(given, PHOTOS) == {p.digest: chosen if p in selected else rest for p in PHOTOS}
    assert list(assign([chosen], PHOTOS)) == [each.digest for each in selected]


@pytest.mark.parametrize("selector", ["lef", "developed", "EOS"])
def test_a_selector_without_photos_is_refused_with_those_that_would_match(selector):
    with pytest.raises(UsageError) as caught:
        check_selectors_match(parse_all(f"RADIAL@{selector}"), PHOTOS)
    assert str(caught.value) == (
        f"intrinsics: @{selector} matches no photo; a selector can name the folders "
        '"left", "phone", "rig", "right", or the camera models "EOS R5"'
    )


def test_two_selectors_for_one_photo_are_refused():
    with pytest.raises(UsageError, match=r'both @EOS R5 and @left match left/a\.jpg.*"right"'):
        assign(parse_all(["RADIAL@left", "OPENCV@EOS R5"]), PHOTOS)


@pytest.mark.parametrize(
    "given", ["RADIAL:k2=0", ["SIMPLE_PINHOLE:2900,2000,1500", "RADIAL:f~1400,cx=990@phone"]]
)
def test_only_lengths_need_one_size_and_only_within_their_selector(given):
    check_lengths_fit(parse_all(given), PHOTOS)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ("RADIAL:f~2900", r'only one image size, but .* left\.jpg has 2000 x 1500 .*"phone"'),
        ("SIMPLE_PINHOLE:2900,2000,1500@phone", r"for @phone put the centre at \(2000, 1500\)"),
        ("SIMPLE_PINHOLE:2900,1510,1985@rig", "turned on their side"),
        ("RADIAL:f=24@rig", "not in millimetres"),
    ],
)
def test_lengths_for_other_pixels_are_refused(given, cause):
    with pytest.raises(UsageError, match=cause):
        check_lengths_fit(parse_all(given), PHOTOS)


def test_a_photo_that_a_program_has_turned_shares_only_symmetric_values():
    photos = [LEFT, replace(RIGHT, width=3000, height=4000)]
    check_lengths_fit(parse_all("RADIAL:f=2900,k1=-0.1"), photos)
    with pytest.raises(UsageError, match="only one orientation"):
        check_lengths_fit(parse_all("SIMPLE_PINHOLE:2900,2000,1500"), photos)
