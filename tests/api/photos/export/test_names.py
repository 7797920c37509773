from hypothesis import given
from hypothesis import strategies as st

from slackwater.photos.export.names import flat_names, unspaced_names

NAMES = st.lists(st.text("aA./ -_2é写\n", min_size=1, max_size=6), max_size=12, unique=True)


@given(NAMES)
def test_flat_names_are_plain_and_differ_in_any_case(names):
    flat = flat_names(names)
    assert len({name.lower() for name in flat}) == len(names)
    for stem, suffix in (name.split(".") for name in flat):
        assert stem and stem.isascii() and not set(stem) & set("/ \n") and suffix == "jpg"


def test_only_names_with_spaces_change_and_they_collide_with_no_other_name():
    names = ["a b.jpg", "a_b.jpg", "día/c\n.png"]
    assert unspaced_names(names) == ["a_b-2.jpg", "a_b.jpg", "día/c_.png"]
