import itertools
import random

import pytest

from slackwater.kinds.builtin.photo import Photo
from slackwater.kinds.builtin.photo_list.duplicates import without_twins
from slackwater.kinds.builtin.photo_list.results import Entry
from tests.kinds.builtin.photo_project import PhotoProject
from tests.vision.images.pictures import exif, noise, save, save_dng

NOON, LATER = "2020:01:01 12:00:00", "2020:01:01 12:05:00"
NOON_S = 1_592_222_400.0
FORMAT_OF_SUFFIX = {"jpg": "plain", "heic": "heif", "dng": "raw"}  # in order of preference
SIDES = (400, 800, 1024, 1599, 1600, 2000, 3198, 4000)


@pytest.fixture
def project(tmp_path):
    return PhotoProject(tmp_path / "project")


@pytest.fixture
def card(tmp_path):
    return tmp_path / "card"


def roles(entries):
    return {name: entry.role for name, entry in entries.items()}


def still(name, side=4000, after_noon_s=0.0):
    photo = Photo(
        name=name,
        digest=f"digest of {name}",
        width=side,
        height=side * 3 // 4,
        form=FORMAT_OF_SUFFIX[name.rpartition(".")[2]],
        camera_model="R5",
        captured_at_s=NOON_S + after_noon_s,
    )
    return Entry(name=name, scan_set="card", photo=photo)


def roles_among(*stills):
    entries = without_twins({f"/card/{entry.name}": entry for entry in stills})
    return {entry.name: entry.role for entry in entries.values()}


@pytest.mark.parametrize(
    ("name", "model", "taken_at", "role"),
    [
        ("A.DNG", "R5", NOON, "passed over"),
        ("raw/a.dng", "Acme R5", "2020:01:01 12:00:01", "passed over"),
        ("a.RAW-02.ORIGINAL.dng", "R5", NOON, "passed over"),
        ("a.dng", "R5", "2020:01:01 12:00:09", "passed over"),
        ("raw/a.dng", "R5", "2020:01:01 12:00:09", "used"),
        ("a.dng", "R5", LATER, "used"),
        ("a.dng", "R6", NOON, "used"),
        ("b.dng", "R5", None, "used"),
        ("a.dng", "R5", None, "skipped"),
        ("b.dng", "R5", NOON, "skipped"),
    ],
)
def test_a_raw_joins_a_jpeg_as_far_as_stem_camera_and_time_agree(
    project, card, name, model, taken_at, role
):
    save(card / "a.jpg", noise(64, 48), exif=exif(model="Acme R5", DateTimeOriginal=NOON))
    save_dng(card / name, noise(64, 48), model=model, taken_at=taken_at)
    assert roles(project.add(card)) == {"a.jpg": "used", name: role}


@pytest.mark.parametrize("clock", ["2000:01:01 00:00:0{}", "2002:12:08 12:00:00"])
def test_an_unset_clock_does_not_join_the_files_of_two_cards(project, card, clock):
    for n in (1, 2):
        tags = exif(model="R5", DateTimeOriginal=clock.format(n))
        save(card / f"one/{n}.jpg", noise(64, 48, n), exif=tags)
        save_dng(card / f"two/{n}.dng", noise(64, 48, 9 - n), model="R5", taken_at=clock.format(n))
    entries = project.add(card)
    assert all("perhaps the same shot" in entries[f"two/{n}.dng"].reason for n in (1, 2))


def test_a_raw_is_used_where_its_jpeg_is_a_mere_preview(project, card):
    save(card / "a.jpg", noise(32, 24), exif=exif(model="R5", DateTimeOriginal=NOON))
    save_dng(card / "a.dng", noise(64, 48), model="R5", taken_at=NOON)
    assert roles(project.add(card)) == {"a.jpg": "passed over", "a.dng": "used"}


def test_of_three_files_the_preferred_one_that_is_no_preview_is_used():
    found = roles_among(still("a.jpg", 1024), still("a.heic", 2000), still("a.dng", 4000))
    assert found == {"a.jpg": "passed over", "a.heic": "used", "a.dng": "passed over"}


@pytest.mark.parametrize(("preferred", "other"), list(itertools.combinations(FORMAT_OF_SUFFIX, 2)))
def test_of_two_files_the_preferred_one_is_used_unless_it_is_a_preview(preferred, other):
    for side, other_side in itertools.product(SIDES, repeat=2):
        found = roles_among(still(f"a.{preferred}", side), still(f"a.{other}", other_side))
        is_preview = side < 1600 and 2 * side <= other_side
        expected = ["passed over", "used"] if is_preview else ["used", "passed over"]
        assert list(found.values()) == expected, (side, other_side)


@pytest.mark.parametrize("seed", range(5))
def test_each_shot_keeps_exactly_one_used_file(seed):
    rng = random.Random(seed)
    stills = [
        still(f"{shot}.{suffix}", rng.choice(SIDES), 10 * shot + rng.uniform(0, 2))
        for shot in range(200)
        for suffix in rng.sample(list(FORMAT_OF_SUFFIX), rng.randint(1, 3))
    ]
    rng.shuffle(stills)
    used = [name for name, role in roles_among(*stills).items() if role == "used"]
    assert sorted(int(name.partition(".")[0]) for name in used) == list(range(200))


@pytest.mark.parametrize(
    ("raw", "raw_s", "role"),
    [("a.dng", 11.1, "passed over"), ("b.dng", 10.1, "skipped"), ("b.dng", 11.1, "used")],
)
def test_files_of_different_stems_are_compared_only_within_one_second_of_the_clock(
    raw, raw_s, role
):
    found = roles_among(still("a.jpg", after_noon_s=10.9), still(raw, after_noon_s=raw_s))
    assert found == {"a.jpg": "used", raw: role}


def test_a_unique_id_groups_unless_the_camera_gives_it_to_every_photo(project, card):
    tags = exif(ImageUniqueID="abc")
    save(card / "a.jpg", noise(64, 48), exif=tags)
    save(card / "b.heic", noise(64, 48), exif=tags)
    assert roles(project.add(card))["b.heic"] == "passed over"
    save(card / "c.jpg", noise(64, 48, seed=1), exif=tags)
    assert set(roles(project.add(card)).values()) == {"used"}


@pytest.mark.parametrize(("choice", "role"), [("keep", "used"), ("forget", "forgotten")])
def test_the_user_settles_an_unclear_pair_for_good(project, card, choice, role):
    save(card / "a.jpg", noise(64, 48))
    save_dng(card / "a.dng", noise(64, 48))
    reason = project.add(card)["a.dng"].reason
    assert "same shot as a.jpg" in reason and f"--{choice}" in reason
    project.add(**{choice: ["a.dng"]})
    assert roles(project.add(card)) == {"a.jpg": "used", "a.dng": role}


def test_forgetting_a_jpeg_does_not_bring_in_its_raw(project, card):
    save(card / "a.jpg", noise(64, 48), exif=exif(model="R5", DateTimeOriginal=NOON))
    save_dng(card / "a.dng", noise(64, 48), model="R5", taken_at=NOON)
    assert roles(project.add(card, forget=["a.jpg"])) == {
        "a.jpg": "forgotten",
        "a.dng": "passed over",
    }


def test_developed_images_get_names_of_their_own_that_last(project, card):
    save(card / "a.heic", noise(64, 48), exif=exif(DateTimeOriginal=NOON))
    project.add(card)
    save_dng(card / "A.dng", noise(64, 48), taken_at=LATER)
    names = {name: entry.image_name for name, entry in project.add(card).items()}
    assert names == {"a.heic": "developed/a.jpg", "A.dng": "developed/A-2.jpg"}
