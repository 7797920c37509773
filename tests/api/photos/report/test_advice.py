from slackwater.kinds.builtin.photo import Photo
from slackwater.photos.left_out import NOT_RETRIED
from slackwater.photos.report.advice import advise
from slackwater.photos.report.content import PhotoRow, ViewGraphEdge
from slackwater.vision.geo.gps_fix import GpsFix


def photo(number, **details):
    return Photo(name=f"{number}.jpg", digest=str(number), width=9, height=9, **details)


def advice(models, *edges, details=(), remark=""):
    """`details` has further fields of the first photos."""
    photos = [photo(at, **dict(*details[at : at + 1])) for at in range(len(models))]
    rows = [PhotoRow(p.name, remark, p, model) for p, model in zip(photos, models, strict=True)]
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


def test_a_photo_is_not_led_to_from_another_stray_one():
    assert advice([0, 0, None, None], (0, 1, 500), (2, 3, 90))[1] == ("unmatched", 3, 1, 0)


def test_of_two_neighbours_the_one_taken_sooner_is_named():
    times = [{"captured_at_s": time} for time in (0, 60, 65)]
    assert advice([0, None, 0], (0, 2, 500), details=times) == [("unmatched", 1, 2, 0)]


def test_a_photo_of_another_series_has_no_neighbour_but_by_gps():
    for other in {"scan_set": "holiday"}, {"camera_model": "phone"}, {"captured_at_s": 9000}:
        details = [{"captured_at_s": 0}, {"captured_at_s": 5}, other]
        assert advice([0, 0, None], (0, 1, 500), details=details) == [("unmatched", 2, None, 0)]
    places = [{"gps": GpsFix(50 + north, 8, None)} for north in (0, 0.0005, 0.0001)]
    places[2]["scan_set"] = "day2"
    assert advice([0, 0, None], (0, 1, 500), details=places) == [("unmatched", 2, 0, 0)]


def test_no_photos_are_asked_for_while_more_work_may_help():
    assert advice([0, 0, None], (0, 1, 500), remark=NOT_RETRIED) == []


def test_the_views_of_a_panorama_hold_each_other():
    views = [{"rig": "a"}, {"rig": "a"}, {"rig": "a"}]
    assert advice([0, 0, None, 0], (0, 3, 500), (1, 3, 20), details=views) == []
