from slackwater.kinds.builtin.photo import Photo
from slackwater.photos.report.advice import advise
from slackwater.photos.report.content import PhotoRow, ViewGraphEdge

PHOTO = Photo(name="", digest="", width=9, height=9)


def advice(models, *edges):
    rows = [PhotoRow("", "", PHOTO, model) for model in models]
    return advise([*rows, PhotoRow("unreadable", "")], [ViewGraphEdge(*edge) for edge in edges])


def test_a_weak_edge_counts_only_where_nothing_stronger_holds():
    assert advice([0, 0, 0], (0, 1, 500), (1, 2, 400), (0, 2, 20)) == []
    assert advice([0, 0, 0], (0, 1, 500), (1, 2, 30), (0, 2, 20)) == [("weak", 2, 1, 30)]


def test_a_smaller_model_is_joined_where_it_matches_best():
    edges = (0, 1, 500), (2, 3, 500), (0, 2, 16), (0, 3, 25)
    assert advice([0, 0, 1, 1], *edges) == [("apart", 3, 0, 25)]


def test_a_stray_photo_between_two_models_does_not_hide_their_gap():
    found = advice([0, 0, None, 1, 1], (0, 1, 500), (3, 4, 500))
    assert found == [("apart", 3, 1, 0), ("unmatched", 2, 1, 0)]


def test_an_unplaced_photo_is_paired_with_its_best_match_or_else_its_neighbour():
    found = advice([0, 0, None, None], (0, 1, 500), (1, 3, 20), (0, 3, 40))
    assert found == [("unmatched", 2, 1, 0), ("unplaced", 3, 0, 40)]
