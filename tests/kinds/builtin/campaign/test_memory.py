import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from slackwater.errors import UsageError
from slackwater.kinds.builtin.campaign.results import Entry
from tests.kinds.builtin.shoot import Shoot
from tests.vision.images.pictures import digest, exif, noise, save, save_video, stamp_video


@pytest.fixture
def shoot(tmp_path):
    return Shoot(tmp_path / "project")


def put(path, seed, *, dated=False):
    tags = exif(DateTimeOriginal=f"2020:01:01 10:{seed:02}:00") if dated else b""
    return save(path, noise(16, 16, seed), exif=tags)


@pytest.fixture
def card(tmp_path):
    for seed, name in enumerate(["a.jpg", "b.jpg", "sub/c.jpg"]):
        put(tmp_path / "card" / name, seed, dated=True)
    return tmp_path / "card"


def used(entries):
    return {name: entry.photo.digest for name, entry in entries.items() if entry.role == "used"}


def skipped(entries):
    return {name: entry.reason for name, entry in entries.items() if entry.role == "skipped"}


def test_names_are_relative_to_one_folder_and_to_the_parent_of_several(shoot, card, tmp_path):
    assert list(shoot.add(card)) == ["a.jpg", "b.jpg", "sub/c.jpg"]
    put(tmp_path / "day/a.jpg", 9)
    entries = Shoot(tmp_path / "other").add(card / "sub", tmp_path / "day")
    assert {name: e.scan_set for name, e in entries.items()} == {
        "card/sub/c.jpg": "sub",
        "day/a.jpg": "day",
    }


def test_a_second_card_with_the_same_names_joins_under_its_sets_name(shoot, card, tmp_path):
    first = used(shoot.add(card))
    other = put(tmp_path / "mounts/card/a.jpg", 7).parent
    put(other / "z.jpg", 8)
    entries = shoot.add(other)
    assert first.items() <= used(entries).items()
    assert entries.keys() - first.keys() == {"card-2/a.jpg", "card-2/z.jpg"}
    put(other / "y.jpg", 9)
    assert shoot.add(card, other).keys() - entries.keys() == {"card-2/y.jpg"}


def test_new_photos_join_the_set_that_the_user_names(shoot, card, tmp_path):
    shoot.add(card, scan_set="north")
    entries = shoot.add(card, put(tmp_path / "day/a.jpg", 7).parent, scan_set="south")
    assert [entries[name].scan_set for name in ("a.jpg", "day/a.jpg")] == ["north", "south"]
    with pytest.raises(UsageError, match="scan_set"):
        shoot.add(card, scan_set="../up")


def test_another_card_at_the_same_place_replaces_nothing(shoot, card, tmp_path):
    first = used(shoot.add(card))
    unplugged = card.rename(tmp_path / "unplugged")
    put(card / "a.jpg", 7, dated=True)
    assert used(shoot.add()) == first
    both = used(shoot.add(card))
    assert both == first | {"card-2/a.jpg": digest(card / "a.jpg")}
    shutil.rmtree(card)
    assert used(shoot.add(unplugged.rename(card))) == both


def test_another_cards_video_of_the_same_name_replaces_nothing(shoot, tmp_path):
    for day in (1, 2):
        path = save_video(tmp_path / "card/C0001.MP4", [noise(64, 48, day)])
        stamp_video(path, 3_700_000_000 + day * 86_400)
        assert len(used(shoot.add(path.parent))) == day


@pytest.mark.parametrize("move", [shutil.move, shutil.copytree])
def test_photos_found_elsewhere_keep_their_results(shoot, card, tmp_path, move):
    first = shoot.add(card)
    fingerprints = set(shoot.campaign.fingerprints.values())
    move(card, tmp_path / "disk")
    for paths in ([tmp_path / "disk"], []):
        entries = shoot.add(*paths)
        assert used(entries) == used(first) and not skipped(entries)
        assert fingerprints <= set(shoot.campaign.fingerprints.values())
        assert shoot.campaign.results(Entry)[str(tmp_path / "disk/a.jpg")].role == "used"


def test_names_follow_files_within_the_one_folder(shoot, card):
    first = used(shoot.add(card))
    (card / "a.jpg").rename(card / "sub/a.jpg")
    (card / "b.jpg").rename(card / "a.jpg")
    assert used(shoot.add(card)) == {
        "a.jpg": first["b.jpg"],
        "sub/a.jpg": first["a.jpg"],
        "sub/c.jpg": first["sub/c.jpg"],
    }


def test_a_photo_whose_file_is_gone_or_out_of_reach_stays_as_it_was(shoot, card):
    first = shoot.add(card)
    (card / "a.jpg").unlink()
    (card / "b.jpg").unlink()
    (card / "b.jpg").symlink_to("unplugged.jpg")
    assert shoot.add(card) == first


def test_a_copy_is_named_until_it_is_gone_and_never_displaces_the_original(shoot, card):
    shutil.copy(card / "b.jpg", card / "b copy.jpg")
    assert skipped(shoot.add(card)) == {"b copy.jpg": "a copy of b.jpg"}
    (card / "b copy.jpg").rename(card / "0.jpg")
    assert skipped(shoot.add(card)) == {"0.jpg": "a copy of b.jpg"}
    assert "b.jpg" in used(shoot.add(card, forget=["0.jpg"]))


@pytest.mark.parametrize("how", ["sub/c.jpg", "c.jpg", "card/sub/c.jpg", "card/sub/", "{}/sub"])
def test_forgetting_lasts_until_the_file_is_given_again(shoot, card, tmp_path, how):
    first = used(shoot.add(card))
    shutil.copy(card / "sub/c.jpg", card / "twin.jpg")
    entries = shoot.add(forget=[how.format(card)], base=str(tmp_path))
    assert list(used(entries)) == ["a.jpg", "b.jpg"]
    moved = card.rename(tmp_path / "moved")
    assert used(shoot.add(moved)) == used(entries)
    assert used(shoot.add(moved / "sub/c.jpg")) == first


def test_forgetting_can_be_undone_after_the_card_is_wiped(shoot, card):
    first = shoot.add(card)
    shutil.rmtree(card)
    shoot.add(forget=["a.jpg"])
    assert shoot.add(keep=["a.jpg"]) == first


def test_a_choice_that_means_no_one_photo_is_refused(shoot, card):
    put(card / "other/c.jpg", 7)
    shoot.add(card)
    with pytest.raises(UsageError, match=r"x\.jpg: the project has no such photo"):
        shoot.add(forget=["x.jpg"])
    with pytest.raises(UsageError, match=r"could be other/c\.jpg or sub/c\.jpg"):
        shoot.add(forget=["c.jpg"])
    (card / "a.jpg").unlink()
    with pytest.raises(UsageError, match="put it back"):
        shoot.add(keep=["a.jpg"])


def test_a_file_in_the_current_folder_is_not_taken_for_its_namesake(shoot, card, tmp_path):
    shoot.add(card)
    day = put(tmp_path / "day/a.jpg", 7).parent
    shoot.add(day)
    with pytest.raises(UsageError, match="give the whole path"):
        shoot.add(forget=["a.jpg"], base=str(day))
    entries = shoot.add(forget=["./a.jpg"], base=str(day))
    assert (entries["a.jpg"].role, entries["day/a.jpg"].role) == ("used", "forgotten")


def test_any_history_keeps_each_photo_once_and_a_repeat_changes_nothing(tmp_path_factory):
    files = st.dictionaries(
        st.sampled_from(["a.jpg", "b.jpg", "one/a.jpg"]), st.integers(0, 5), min_size=1
    )

    @settings(max_examples=30)
    @given(st.lists(st.tuples(st.sampled_from(["one", "two"]), files, st.booleans()), max_size=4))
    def check(history):
        root = tmp_path_factory.mktemp("history")
        shoot, seed_of = Shoot(root / "project"), {}
        for folder, contents, dated in history:
            shutil.rmtree(root / folder, ignore_errors=True)
            paths = [put(root / folder / name, n, dated=dated) for name, n in contents.items()]
            entries = shoot.add(root / folder)
            digests = list(used(entries).values())
            assert len(set(digests)) == len(digests) and set(map(digest, paths)) <= set(digests)
            # A picture that comes again with or without its date may replace its old self.
            seed_of |= dict(zip(map(digest, paths), contents.values(), strict=True))
            assert {seed_of[each] for each in digests} == set(seed_of.values())
            assert used(shoot.add(root / folder)) == used(entries)

    check()
