"""Which files are masks, copies or maps of photos, and whose mask each is."""

import os
from pathlib import Path

import cv2
import numpy as np
import pytest

from slackwater.kinds.builtin.importing.file_names import without_companions
from slackwater.kinds.builtin.importing.mask_search import MaskSearch
from slackwater.kinds.builtin.importing.scan import scan
from tests.vision.images.pictures import save, texture

PHOTO = texture(99, 66)
MASK = (PHOTO[..., 0] > 128) * np.uint8(255)
ON_BLACK = np.pad(PHOTO[:20, :20], ((23, 23), (40, 39), (0, 0)))


def names(folder):
    return [Path(file.path).relative_to(folder).as_posix() for file in scan([folder])]


@pytest.mark.parametrize(
    ("name", "pixels"),
    [
        ("images_2/day/a.jpg", PHOTO[::2, ::2]),
        ("images_4_png/day/a.png", PHOTO[:64:4, :96:4]),
        ("masks/day/a.jpg.png", MASK),
        ("Masks_2/day/a.png", MASK[::2, ::2]),
        ("mask/000.png", MASK),
        ("depths/day/a.png", PHOTO[..., 0].astype(np.uint16)),
        ("mono_normals_2/day/a.png", PHOTO),
        ("images/day/a.jpg.mask.png", MASK),
    ],
)
def test_what_is_derived_from_a_photo_is_no_photo(tmp_path, name, pixels):
    save(tmp_path / "images/day/a.jpg", PHOTO)
    save(tmp_path / name, pixels)
    assert names(tmp_path) == ["images/day/a.jpg"]
    assert without_companions(list(map(str, tmp_path.iterdir()))) == [str(tmp_path / "images")]


@pytest.mark.parametrize(
    ("name", "pixels"),
    [
        ("images_2/a.jpg", PHOTO[::-1]),
        ("images_2/b.jpg", texture(50, 33, seed=1)),
        ("masks/a.jpg", PHOTO[::-1]),
        ("masks/a.png", ON_BLACK),
        ("masks/a.png", ~ON_BLACK),
        ("masks/a.tif", 29000 + PHOTO[..., 0].astype(np.uint16) * 100),
        ("normal/a.jpg", PHOTO[::-1]),
        ("depth/b.png", PHOTO),
        ("images/b_mask.png", PHOTO),
    ],
)
def test_photos_that_merely_have_such_a_name_stay_photos(tmp_path, name, pixels):
    photo = save(tmp_path / "images/a.jpg", PHOTO)
    save(tmp_path / name, pixels)
    assert set(names(tmp_path)) == {"images/a.jpg", name}
    assert MaskSearch(None).find(str(photo)) is None


@pytest.mark.parametrize(
    ("original", "smaller"), [("cam_1/a.jpg", "cam_2/a.jpg"), ("images/a.jpg", "images_2/000.png")]
)
@pytest.mark.parametrize("is_copy", [False, True])
def test_the_pixels_tell_a_copy_where_the_names_do_not(tmp_path, original, smaller, is_copy):
    scene = texture(420, 300)
    save(tmp_path / original, scene[:, :400])
    view = np.rot90(scene[:, :400]) if is_copy else scene[:, 20:]
    save(tmp_path / smaller, cv2.resize(view, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA))
    assert names(tmp_path) == ([original] if is_copy else [original, smaller])


def test_smaller_copies_are_photos_if_they_are_given_or_are_the_largest(tmp_path):
    save(tmp_path / "images_2/a.jpg", PHOTO)
    small = save(tmp_path / "images_4/a.jpg", PHOTO[::2, ::2])
    assert (names(tmp_path), names(small.parent)) == (["images_2/a.jpg"], ["a.jpg"])
    given = [str(small.parent), str(save(tmp_path / "more/day/b.jpg", PHOTO).parent)]
    assert without_companions(given) == given


@pytest.mark.parametrize(("originals", "workspace"), [("input", "."), ("images", "dense/0")])
def test_undistorted_copies_are_photos_only_without_the_originals(tmp_path, originals, workspace):
    copy = save(tmp_path / workspace / "images/a.jpg", PHOTO[1:])
    (tmp_path / workspace / "stereo").mkdir()
    (tmp_path / workspace / "stereo/patch-match.cfg").touch()
    assert names(tmp_path) == [copy.relative_to(tmp_path).as_posix()]
    save(tmp_path / originals / "a.jpg", PHOTO)
    assert names(tmp_path) == [f"{originals}/a.jpg"]


@pytest.mark.parametrize(
    ("photo", "masks", "chosen", "expected"),
    [
        ("images/day/a.jpg", ["masks/a.png", "masks/day/a.png"], None, 1),
        ("images/a.jpg", ["masks/a.png", "masks/a.jpg.png"], None, 1),
        ("images/a.jpg", ["masks_2/a.png", "masks/a.png"], None, 1),
        ("images_2/a.jpg", ["masks_4/a.png", "masks_2/a.png"], None, 1),
        ("a.jpg", ["masks/a.png"], None, 0),
        ("day/a.jpg", ["masks/day/a.png"], None, 0),
        ("photos/a.JPG", ["masks/a.png"], None, 0),
        ("other/a.jpg", ["masks/a.png", "images/b.png"], None, None),
        ("photos/a.jpg", ["masks/a.png", "images/developed/b.jpg"], None, 0),
        ("images/day/a.jpg", ["masks/night/a.png"], None, None),
        ("images/day/a.jpg", ["masks/day/a.png", "own/a.png", "own/day/a.png"], "own", 2),
        ("images/a.jpg", ["masks/a.png", "bonnet.png"], "bonnet.png", 1),
    ],
)
def test_a_mask_is_found_by_the_name_of_its_photo(tmp_path, photo, masks, chosen, expected):
    paths = [os.fspath(save(tmp_path / name, MASK)) for name in masks]
    search = MaskSearch(chosen and str(tmp_path / chosen))
    found = search.find(str(save(tmp_path / photo, PHOTO)))
    assert (found and paths.index(found.path)) == expected
