from slackwater.kinds.builtin.mapping.captures import captures_of
from slackwater.kinds.builtin.photo import Photo


def test_a_pause_a_body_or_a_scan_set_starts_a_session_but_a_zoom_does_not():
    shots = {
        "a": (0, "DJI|M3|1||12 mm", "day"),
        "e": (1, "DJI|M3|2||12 mm", "day"),
        "b": (2, "DJI|M3|1||24 mm", "day"),
        "d": (900, "DJI|M3|1||12 mm", "day"),
        "c": (4, "DJI|M3|1||12 mm", "day"),
        "f": (3, "DJI|M3|1||12 mm", "dusk"),
    }
    captures = captures_of(
        Photo(name=n, digest=n, width=4, height=3, captured_at_s=at, camera=camera, scan_set=group)
        for n, (at, camera, group) in shots.items()
    )
    assert [captures[name] for name in "abcdef"] == list(enumerate([1, 1, 1, 2, 3, 4]))
