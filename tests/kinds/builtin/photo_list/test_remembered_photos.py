import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from slackwater.errors import UsageError
from slackwater.kinds.builtin.photo_list.results import Entry
from tests.kinds.builtin.photo_project import PhotoProject
from tests.vision.images.pictures import digest, exif, noise, save, save_video, stamp_video


@pytest.fixture
def project(tmp_path):
    return PhotoProject(tmp_path / "project")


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


def test_names_are_relative_to_one_folder_and_to_the_parent_of_several(project, card, tmp_path):
    assert list(project.add(card)) == ["a.jpg", "b.jpg", "sub/c.jpg"]
    put(tmp_path / "day/a.jpg", 9)
    entries = PhotoProject(tmp_path / "other").add(card / "sub", tmp_path / "day")
    assert {name: e.scan_set for name, e in entries.items()} == {
        "card/sub/c.jpg": "sub",
        "day/a.jpg": "day",
    }


def test_a_second_card_with_the_same_names_joins_under_its_sets_name(project, card, tmp_path):
    first = used(project.add(card))
    other = put(tmp_path / "mounts/card/a.jpg", 7).parent
    put(other / "z.jpg", 8)
    entries = project.add(other)
    assert first.items() <= used(entries).items()
    assert entries.keys() - first.keys() == {"card-2/a.jpg", "card-2/z.jpg"}
    put(other / "y.jpg", 9)
    assert project.add(card, other).keys() - entries.keys() == {"card-2/y.jpg"}


def test_new_photos_join_the_set_that_the_user_names(project, card, tmp_path):
    project.add(card, scan_set="north")
    entries = project.add(card, put(tmp_path / "day/a.jpg", 7).parent, scan_set="south")
    assert [entries[name].scan_set for name in ("a.jpg", "day/a.jpg")] == ["north", "south"]
    with pytest.raises(UsageError, match="scan_set"):
        project.add(card, scan_set="../up")


def test_another_card_at_the_same_place_replaces_nothing(project, card, tmp_path):
    first = used(project.add(card))
    unplugged = card.rename(tmp_path / "unplugged")
    put(card / "a.jpg", 7, dated=True)
    assert used(project.add()) == first
    both = used(project.add(card))
    assert both == first | {"card-2/a.jpg": digest(card / "a.jpg")}
    shutil.rmtree(card)
    assert used(project.add(unplugged.rename(card))) == both


def test_another_cards_video_of_the_same_name_replaces_nothing(project, tmp_path):
    for day in (1, 2):
        path = save_video(tmp_path / "card/C0001.MP4", [noise(64, 48, day)])
        stamp_video(path, 3_700_000_000 + day * 86_400)
        assert len(used(project.add(path.parent))) == day


@pytest.mark.parametrize("move", [shutil.move, shutil.copytree])
def test_photos_found_elsewhere_keep_their_results(project, card, tmp_path, move):
    first = project.add(card)
    fingerprints = set(project.campaign.fingerprints.values())
    move(card, tmp_path / "disk")
    for paths in ([tmp_path / "disk"], []):
        entries = project.add(*paths)
        assert used(entries) == used(first) and not skipped(entries)
        assert fingerprints <= set(project.campaign.fingerprints.values())
        assert project.campaign.results(Entry)[str(tmp_path / "disk/a.jpg")].role == "used"


def test_names_follow_files_within_the_one_folder(project, card):
    first = used(project.add(card))
    (card / "a.jpg").rename(card / "sub/a.jpg")
    (card / "b.jpg").rename(card / "a.jpg")
    assert used(project.add(card)) == {
        "a.jpg": first["b.jpg"],
        "sub/a.jpg": first["a.jpg"],
        "sub/c.jpg": first["sub/c.jpg"],
    }


def test_a_photo_whose_file_is_gone_or_out_of_reach_stays_as_it_was(project, card):
    first = project.add(card)
    (card / "a.jpg").unlink()
    (card / "b.jpg").unlink()
    (card / "b.jpg").symlink_to("unplugged.jpg")
    assert project.add(card) == first


def test_a_copy_is_reported_until_it_is_gone_and_never_displaces_the_original(project, card):
    shutil.copy(card / "b.jpg", card / "b copy.jpg")
    assert skipped(project.add(card)) == {"b copy.jpg": "a copy of b.jpg"}
    (card / "b copy.jpg").rename(card / "0.jpg")
    assert skipped(project.add(card)) == {"0.jpg": "a copy of b.jpg"}
    assert "b.jpg" in used(project.add(card, forget=["0.jpg"]))


@pytest.mark.parametrize("how", ["sub/c.jpg", "c.jpg", "card/sub/c.jpg", "card/sub/", "{}/sub"])
def test_forgetting_lasts_until_the_file_is_given_again(project, card, tmp_path, how):
    first = used(project.add(card))
    shutil.copy(card / "sub/c.jpg", card / "twin.jpg")
    entries = project.add(forget=[how.format(card)], base=str(tmp_path))
    assert list(used(entries)) == ["a.jpg", "b.jpg"]
    moved = card.rename(tmp_path / "moved")
    assert used(project.add(moved)) == used(entries)
    assert used(project.add(moved / "sub/c.jpg")) == first


def test_forgetting_can_be_undone_after_the_card_is_wiped(project, card):
    first = project.add(card)
    shutil.rmtree(card)
    project.add(forget=["a.jpg"])
    assert project.add(keep=["a.jpg"]) == first


def test_an_unknown_or_ambiguous_name_is_refused(project, card):
    put(card / "other/c.jpg", 7)
    project.add(card)
    with pytest.raises(UsageError, match=r"x\.jpg: the project has no such photo"):
        project.add(forget=["x.jpg"])
    with pytest.raises(UsageError, match=r"could be other/c\.jpg or sub/c\.jpg"):
        project.add(forget=["c.jpg"])
    (card / "a.jpg").unlink()
    with pytest.raises(UsageError, match="put it back"):
        project.add(keep=["a.jpg"])


def test_a_file_in_the_current_folder_is_not_taken_for_its_namesake(project, card, tmp_path):
    project.add(card)
    day = put(tmp_path / "day/a.jpg", 7).parent
    project.add(day)
    with pytest.raises(UsageError, match="give the whole path"):
        project.add(forget=["a.jpg"], base=str(day))
    entries = project.add(forget=["./a.jpg"], base=str(day))
    assert (entries["a.jpg"].role, entries["day/a.jpg"].role) == ("used", "forgotten")


def test_any_history_keeps_each_photo_once_and_a_repeat_changes_nothing(tmp_path_factory):
    files = st.dictionaries(
        st.sampled_from(["a.jpg", "b.jpg", "one/a.jpg"]), st.integers(0, 5), min_size=1
    )

    @settings(max_examples=30)
    @given(st.lists(st.tuples(st.sampled_from(["one", "two"]), files, st.booleans()), max_size=4))
    def check(history):
        root = tmp_path_factory.mktemp("history")
        project, seed_of = PhotoProject(root / "project"), {}
        for folder, contents, dated in history:
            shutil.rmtree(root / folder, ignore_errors=True)
            paths = [put(root / folder / name, n, dated=dated) for name, n in contents.items()]
            entries = project.add(root / folder)
            digests = list(used(entries).values())
            assert len(set(digests)) == len(digests) and set(map(digest, paths)) <= set(digests)
            # A picture that comes again with or without its date may replace its old self.
            seed_of |= dict(zip(map(digest, paths), contents.values(), strict=True))
            assert {seed_of[each] for each in digests} == set(seed_of.values())
            assert used(project.add(root / folder)) == used(entries)

    check()
