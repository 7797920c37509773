"""A changed file replaces its old self only where the evidence says that it is the same shot."""

import shutil

import numpy as np
import pytest
from msgspec.structs import replace
from PIL import Image, ImageEnhance

from slackwater.errors import DataError
from slackwater.kinds.builtin.importing.header import read_photo
from slackwater.kinds.builtin.importing.job import ImportImages
from slackwater.kinds.builtin.photo_list.edit_detection import EditDetector
from slackwater.sim.scene import render_photos
from tests.kinds.builtin.photo_project import PhotoProject
from tests.vision.images.pictures import (
    digest,
    exif,
    save,
    save_dng,
    save_video,
    stamp_video,
    texture,
)

CLOCKS = {
    "none": None,
    "set": "2021:05:04 10:00:{:02}",  # on two cards, as from the cameras of a rig
    "stopped": "2002:12:08 12:00:00",
    "reset": "2000:01:01 00:00:{:02}",
}
SOME_DAY_S = 3_700_000_000

EDITS = {
    "encoded again": lambda image: image,
    "darker": lambda image: ImageEnhance.Brightness(image).enhance(0.6),
    "brighter": lambda image: image.point(lambda level: 255 * (level / 255) ** 0.7),
    "smaller": lambda image: image.resize((213, 160)),
    "turned": lambda image: image.transpose(Image.Transpose.ROTATE_90),
}


@pytest.fixture
def project(tmp_path):
    return PhotoProject(tmp_path / "project")


@pytest.fixture
def card(tmp_path):
    return tmp_path / "card"


def time_of(clock, number):
    return CLOCKS[clock] and CLOCKS[clock].format(number)


def tags(clock, number=0, **more):
    if not CLOCKS[clock]:
        return b""
    return exif(model="R5", DateTimeOriginal=time_of(clock, number), **more)


def insert(card, seed, numbers=range(3), clock="none", suffix="jpg"):
    """Replaces the folder's files, as swapping a memory card does. Returns their digests."""
    shutil.rmtree(card, ignore_errors=True)
    for number in numbers:
        path, pixels = card / f"{number}.{suffix}", texture(seed=10 * seed + number)
        if suffix == "dng":
            save_dng(path, pixels, taken_at=time_of(clock, number))
        else:
            save(path, pixels, exif=tags(clock, number))
    return set(map(digest, card.iterdir()))


def having(role, entries):
    return {name: e.photo and e.photo.digest for name, e in entries.items() if e.role == role}


def used(entries):
    return having("used", entries)


@pytest.mark.parametrize("numbers", [range(3), range(2, 5)])
@pytest.mark.parametrize(
    ("suffix", "clock"),
    [("jpg", clock) for clock in CLOCKS]
    + [("png", "none"), ("dng", "none"), ("dng", "stopped"), ("dng", "reset")],
)
def test_a_second_card_at_the_same_path_adds_its_photos(project, card, suffix, clock, numbers):
    insert(card, 1, clock=clock, suffix=suffix)
    first = used(project.add(card))
    second = insert(card, 2, numbers, clock, suffix)
    entries = project.add(card)
    added = {name: entries[name] for name in entries.keys() - first.keys()}
    assert first.items() <= used(entries).items() and set(used(added).values()) == second
    assert added.keys() == {f"card-2/{number}.{suffix}" for number in numbers}
    assert {entry.scan_set for entry in added.values()} == {"card-2"}


def test_forgetting_a_file_by_its_path_spares_the_photo_that_lay_there_before(project, card):
    for seed in (1, 2):
        insert(card, seed)
        project.add(card)
    entries = project.add(forget=[str(card / "0.jpg")])
    assert [name for name, e in entries.items() if e.role == "forgotten"] == ["card-2/0.jpg"]


@pytest.mark.parametrize("given", [True, False])
def test_cards_that_take_turns_keep_their_photos_names_and_choices(project, card, given):
    for seed in (1, 2, 3):
        insert(card, seed)
        project.add(card)
    entries = project.add(forget=["card-2/1.jpg"])
    assert len(used(entries)) == 8
    for seed in (2, 1, 3, 1):
        insert(card, seed)
        assert project.add(*([card] if given else [])) == entries


def test_a_photo_edited_while_its_card_was_away_replaces_its_old_self(project, card):
    for seed in (1, 2):
        insert(card, seed)
        both = used(project.add(card))
    insert(card, 1)
    edited = save(card / "0.jpg", texture(seed=10), quality=50)
    assert used(project.add(card)) == both | {"0.jpg": digest(edited)}


@pytest.mark.parametrize("clock", CLOCKS)
def test_another_shot_among_unchanged_files_is_added_once_it_is_given(project, card, clock):
    insert(card, 1, clock=clock)
    first = used(project.add(card))
    other = save(card / "0.jpg", texture(seed=99), exif=tags(clock))
    assert used(project.add()) == first
    assert used(project.add(card)) == first | {"0-2.jpg": digest(other)}


def test_a_second_card_may_start_with_the_view_that_the_first_did(project, card):
    insert(card, 1)
    project.add(card)
    insert(card, 2)
    save(card / "0.jpg", texture(seed=10), quality=90)
    assert len(used(project.add(card))) == 6


def test_a_photo_that_another_was_moved_over_stays(project, card):
    insert(card, 1)
    first = set(used(project.add(card)).values())
    (card / "1.jpg").replace(card / "0.jpg")
    assert set(used(project.add(card)).values()) == first


@pytest.mark.parametrize("edit", EDITS)
@pytest.mark.parametrize(
    ("before", "after"), [("none", "none"), ("set", "none"), ("set", "set"), ("stopped", "stopped")]
)
def test_an_edit_replaces_its_old_self(project, card, edit, before, after):
    insert(card, 1, clock=before)
    first = used(project.add(card))
    with Image.open(card / "0.jpg") as image:
        edited = save(card / "0.jpg", EDITS[edit](image.copy()), quality=60, exif=tags(after))
    assert used(project.add()) == first | {"0.jpg": digest(edited)} != first


@pytest.mark.parametrize("edit", ["cropped", "retouched"])
@pytest.mark.parametrize(("clock", "photos"), [("set", 3), ("none", 4), ("reset", 4)])
def test_a_larger_edit_needs_tags_that_vouch_for_it(project, card, edit, clock, photos):
    insert(card, 1, clock=clock)
    project.add(card)
    pixels = texture(seed=10)
    if edit == "cropped":
        pixels = pixels[:, 80:]
    else:
        pixels[90:150, 130:190] = 0
    edited = save(card / "0.jpg", pixels, exif=tags(clock))
    digests = used(project.add(card)).values()
    assert digest(edited) in digests and len(digests) == photos


def test_a_photo_whose_time_was_corrected_replaces_its_old_self(project, card):
    insert(card, 1, clock="reset")
    project.add(card)
    corrected = insert(card, 1, clock="set")
    assert set(used(project.add(card)).values()) == corrected


@pytest.mark.parametrize(("serial", "photos"), [("417", 1), ("", 2)])
def test_a_tagged_raw_without_a_preview_needs_a_serial_number(project, card, serial, photos):
    for orientation in (1, 6):
        options = {"orientation": orientation, "taken_at": time_of("set", 0), "serial": serial}
        tagged = save_dng(card / "0.dng", texture(), **options)
        digests = used(project.add(card)).values()
    assert digest(tagged) in digests and len(digests) == photos


def test_a_new_photo_is_not_decoded_for_a_tiny_image(project, card, monkeypatch):
    insert(card, 1)
    monkeypatch.delattr("slackwater.vision.images.tiny_image.decode_bytes")
    assert len(used(project.add(card))) == 3


def test_a_new_large_photo_that_decodes_only_whole_is_not_decoded(tmp_path, monkeypatch):
    monkeypatch.delattr("slackwater.vision.images.tiny_image.decode_bytes")
    for name in ("a.png", "progressive.jpg", "a.heic"):
        image, mirrored = Image.new("L", (2000, 1500)), exif(orientation=2)
        path = save(tmp_path / name, image, progressive=True, exif=mirrored)
        assert not read_photo(str(path), name).tiny_image


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
@pytest.mark.parametrize(("seed", "photos"), [(1, 1), (2, 2)], ids=["edit", "rig"])
def test_a_changed_large_photo_is_compared_whatever_its_format(project, card, suffix, seed, photos):
    for each, quality in ((1, 90), (seed, 60)):
        image = Image.fromarray(texture(seed=each)).resize((1800 + quality // 90, 1350))
        options = {"progressive": True, "quality": quality, "compress_level": 0, "method": 0}
        path = save(card / f"a.{suffix}", image, exif=tags("set"), **options)
        digests = used(project.add(card)).values()
    assert digest(path) in digests and len(digests) == photos


@pytest.mark.parametrize(("progressive", "is_reserved"), [(True, True), (False, False)])
def test_memory_is_reserved_for_a_full_decode_of_a_known_file(card, progressive, is_reserved):
    path = str(save(card / "a.jpg", Image.new("L", (2000, 1500)), progressive=progressive))
    (new,), (known,) = (ImportImages(paths=[path], known=k).plan(None) for k in ((), (path,)))
    assert (known.memory_bytes - new.memory_bytes >= 4 * 2000 * 1500) is is_reserved


@pytest.mark.parametrize("size", [(340, 255), (300, 225), (240, 240), (100, 80)])
def test_another_card_of_a_rig_is_not_taken_for_crops(project, card, size):
    insert(card, 1, clock="set")
    first = used(project.add(card))
    for number in range(3):
        save(card / f"{number}.jpg", texture(*size, seed=20 + number), exif=tags("set", number))
    entries = used(project.add(card))
    assert first.items() <= entries.items() and len(entries) == 6


def test_a_rigs_video_of_another_size_is_not_taken_for_a_crop(project, card):
    for seed, size in ((1, (320, 240)), (2, (256, 192))):
        stamp_video(save_video(card / "a.mp4", [texture(*size, seed)] * 2), SOME_DAY_S)
        assert len(used(project.add(card))) == seed


@pytest.mark.parametrize("turns", [0, 1])
def test_a_crop_that_the_pictures_show_replaces_its_old_self(project, card, turns):
    insert(card, 1, clock="set")
    first = used(project.add(card))
    crop = save(card / "0.jpg", np.rot90(texture(seed=10)[13:200, 47:301], turns), exif=tags("set"))
    assert used(project.add(card)) == first | {"0.jpg": digest(crop)}


@pytest.mark.parametrize(
    ("tag", "values", "photos"),
    [
        ("BodySerialNumber", ["417"] * 3, 2),
        ("BodySerialNumber", ["417", "417", "418"], 3),
        ("BodySerialNumber", ["0000"] * 3, 3),
        ("ImageUniqueID", ["a1", "b2", "b2"], 2),
        ("ImageUniqueID", ["a1", "b2", "c3"], 3),
        ("ImageUniqueID", ["firmware"] * 3, 3),
    ],
)
def test_a_tight_crop_needs_a_serial_number_or_unique_id(project, card, tag, values, photos):
    shots = [(0, texture()), (1, texture(seed=1)), (1, texture(seed=1)[:80, :100])]
    for (number, pixels), value in zip(shots, values, strict=True):
        save(card / f"{number}.jpg", pixels, exif=tags("set", number, **{tag: value}))
        digests = used(project.add(card)).values()
    assert len(digests) == photos


def test_a_serial_number_does_not_outvote_pictures_of_one_size(project, card):
    for seed in (1, 2):
        save(card / "a.jpg", texture(seed=seed), exif=tags("set", BodySerialNumber="417"))
        assert len(used(project.add(card))) == seed


def test_neighbouring_views_of_one_scene_are_other_shots(project, card, tmp_path):
    render_photos(tmp_path / "views", count=12, size=(320, 240))
    views = sorted((tmp_path / "views").glob("*.jpg"))
    card.mkdir()
    for taken, half in ((6, views[::2]), (12, views[1::2])):
        for number, view in enumerate(half):
            shutil.copy(view, card / f"{number}.jpg")
        assert len(used(project.add(card))) == taken


@pytest.mark.parametrize("change", ["shifted", "object turned", "later", "in the dark"])
def test_a_shot_that_is_nearly_the_same_is_another(project, card, change):
    wide = texture(330, 240)
    one, other = wide[:, :320], wide[:, :320].copy()
    match change:
        case "shifted":
            other = wide[:, 4:324]
        case "object turned":
            other[90:150, 130:190] = one[90:150, 189:129:-1]
        case "later":
            other = np.minimum(other, 254) + 1
        case "in the dark":
            one, other = one // 32, texture(seed=1) // 32
    for number, pixels in enumerate((one, other)):
        save(card / "a.jpg", pixels, exif=tags("set" if change == "later" else "none", number))
        assert len(used(project.add(card))) == number + 1


@pytest.mark.parametrize(
    ("made_at_s", "seeds", "videos"),
    [
        (0, (1, 2), 2),
        (0, (1, 1), 2),
        (SOME_DAY_S, (1, 2), 2),
        (SOME_DAY_S, (1, 1), 1),
        (2_082_844_801, (1, 1), 2),  # 1970
    ],
)
def test_a_video_needs_both_its_time_and_its_start_to_agree(
    project, card, made_at_s, seeds, videos
):
    for length, seed in enumerate(seeds, 2):
        stamp_video(save_video(card / "a.mp4", [texture(seed=seed)] * length), made_at_s)
        digests = used(project.add(card)).values()
    assert digest(card / "a.mp4") in digests and len(digests) == videos


@pytest.mark.parametrize("suffix", ["jpg", "png"])
@pytest.mark.parametrize("kept_share", [0, 0.0001, 0.5])
def test_a_damaged_file_loses_no_photo_and_is_reported_until_it_is_copied_again(
    project, card, suffix, kept_share
):
    insert(card, 1, clock="set", suffix=suffix)
    first = project.add(card)
    path = card / f"0.{suffix}"
    whole = path.read_bytes()
    path.write_bytes(whole[: round(len(whole) * kept_share)])
    entries = project.add(card)
    assert first.items() <= entries.items() and len(entries) == 4
    path.write_bytes(whole)
    assert project.add(card) == first


@pytest.mark.parametrize("suffix", ["jpg", "png"])
def test_a_truncated_file_is_replaced_by_its_whole_copy(project, card, suffix):
    whole = insert(card, 1, suffix=suffix)
    path = card / f"0.{suffix}"
    path.write_bytes(path.read_bytes()[:5000])
    names = project.add(card).keys()
    insert(card, 1, suffix=suffix)
    entries = project.add()
    assert entries.keys() == names and set(used(entries).values()) == whole


@pytest.mark.parametrize("was_a_photo", [True, False])
def test_a_new_shot_under_a_forgotten_name_is_used(project, card, was_a_photo):
    insert(card, 1)
    if not was_a_photo:
        (card / "0.jpg").write_text("no photo")
    assert list(having("forgotten", project.add(card, forget=["0.jpg"]))) == ["0.jpg"]
    assert list(having("forgotten", project.add(card))) == ["0.jpg"]
    new = save(card / "0.jpg", texture(seed=99))
    assert digest(new) in used(project.add(card)).values()


def test_an_edit_of_a_forgotten_photo_stays_forgotten(project, card):
    insert(card, 1)
    project.add(card, forget=["0.jpg"])
    edited = save(card / "0.jpg", texture(seed=10), quality=50)
    assert having("forgotten", project.add(card)) == {"0.jpg": digest(edited)}


def test_a_second_cards_raw_twins_go_with_its_own_jpegs(project, card):
    for seed in (1, 2):
        save(card / "a.jpg", texture(seed=seed), exif=tags("reset"))
        save_dng(card / "a.dng", texture(seed=seed), model="R5", taken_at=time_of("reset", 0))
        entries = project.add(card)
    assert list(used(entries)) == ["a.jpg", "card-2/a.jpg"]
    assert list(having("passed over", entries)) == ["card-2/a.dng"]


def test_a_photo_overwritten_before_it_was_read_is_reported_as_gone(project, card):
    insert(card, 1)
    project.add(card)
    insert(card, 2)
    project.add(card)
    with pytest.raises(DataError, match=r"0\.jpg.*the photo is gone"):
        project.triage()


@pytest.mark.parametrize(
    ("clock", "more", "is_edit"),
    [
        ("set", {"BodySerialNumber": "417"}, True),
        ("set", {"ImageUniqueID": "a1"}, True),
        ("set", {}, False),
        ("none", {}, False),
        ("reset", {"BodySerialNumber": "417"}, False),
    ],
)
def test_a_photo_without_a_tiny_image_is_known_by_time_and_serial_or_id(card, clock, more, is_edit):
    same_tags = tags(clock, **more)
    old, new = (
        read_photo(str(save(card / "a.jpg", texture(), quality=q, exif=same_tags)), "a.jpg")
        for q in (90, 50)
    )
    old = replace(old, tiny_image=b"")
    assert EditDetector([old], [new]).is_edit(old, new) is is_edit


def test_a_tiny_image_is_no_part_of_what_triage_computes(card, tmp_path, monkeypatch):
    """A project that stored its photos without tiny images can then reuse its results."""
    insert(card, 1)
    fingerprints = []
    for name in ("with", "without"):
        project = PhotoProject(tmp_path / name)
        project.add(card)
        fingerprints.append(project.triage().fingerprints)
        monkeypatch.setattr("slackwater.vision.images.tiny_image.of_file", lambda *_, **__: b"")
    assert fingerprints[0] == fingerprints[1]
