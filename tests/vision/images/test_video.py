import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from slackwater.vision.images import video
from tests.vision.images.pictures import box

START = box(b"ftyp", b"isom")


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        (bytes(4) + (2_082_844_860).to_bytes(4), 60),
        (b"\1\0\0\0" + (2_082_844_860).to_bytes(8), 60),
        (bytes(12), None),
    ],
)
def test_the_time_is_found_behind_frames_of_any_length(header, expected):
    frames = (1).to_bytes(4) + b"mdat" + (20).to_bytes(8) + b"data"
    data = START + frames + box(b"moov", box(b"mvhd", header))
    assert video.recorded_at_s(io.BytesIO(data)) == expected


def test_a_file_ends_early_if_its_frames_do():
    whole = START + box(b"moov") + box(b"mdat", bytes(100))
    for data, expected in ((whole, False), (whole + b"a maker's own", False), (whole[:-1], True)):
        assert video.ends_early(io.BytesIO(data)) is expected


@settings(max_examples=60)
@given(st.lists(st.sampled_from([b"moov", b"mvhd", b"uuid", b"\0\0\0\1"]) | st.binary(max_size=8)))
def test_any_boxes_can_be_read(parts):
    file = io.BytesIO(START + box(b"moov", *parts) + b"".join(parts))
    assert isinstance(video.recorded_at_s(file), float | None)
    assert not video.ends_early(file)
