import errno
import os
import struct
import zlib
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from slackwater.errors import MachineError
from slackwater.kinds.builtin.importing.header import read_photo
from slackwater.kinds.builtin.importing.job import ImportImages
from slackwater.kinds.builtin.photo import Photo, Skipped
from slackwater.vision.geo.gps_fix import GpsFix
from slackwater.vision.images.decode import decode
from slackwater.vision.images.image_files import UnusablePhotoError
from tests.kinds.direct import Direct
from tests.vision.images.pictures import digest, exif, noise, quadrants, save


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "photos").mkdir()
    return tmp_path / "photos"


def imported(folder):
    return Direct(folder.parent / "project").run(ImportImages(paths=[str(folder)]))


def only_fingerprint(folder):
    (fingerprint,) = imported(folder).fingerprints.values()
    return fingerprint


def claim_size(path, width, height):
    data = bytearray(save(path, quadrants()).read_bytes())
    data[16:24] = struct.pack(">II", width, height)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    path.write_bytes(data)


def test_a_photo_is_described_and_left_as_it_is(folder):
    tags = exif(6, make="Acme", FocalLengthIn35mmFilm=72)
    path = save(folder / "day 1/ö.JPG", quadrants(), exif=tags)
    before = digest(path), path.stat().st_mtime_ns
    photo = imported(folder).results(Photo)[str(path)]
    assert (photo.name, photo.width, photo.height, photo.orientation) == ("ö.JPG", 96, 64, 6)
    assert photo.focal_px == pytest.approx(192) and "Acme" in photo.camera
    assert (photo.digest, path.stat().st_mtime_ns) == before


def test_content_decides_the_format_and_not_the_suffix(folder):
    save(folder / "a.jpg", quadrants(), format="HEIF")
    assert imported(folder).only(Photo).width == 96


@pytest.mark.filterwarnings("ignore:::PIL")
def test_each_unusable_file_is_skipped_with_its_own_reason(folder):
    (folder / "empty.jpg").touch()
    (folder / "text.jpg").write_text("<html>not found</html>")
    (folder / "video.heic").write_bytes(b"\0\0\0\x14ftypqt  \0\0\0\0qt  ")
    (folder / "film.mp4").write_text("video")
    (folder / "shot.cr3").write_text("raw")
    claim_size(folder / "large.png", 16_000, 16_000)
    claim_size(folder / "vast.png", 100_000, 100_000)
    reasons = {Path(path).stem: s.reason for path, s in imported(folder).results(Skipped).items()}
    assert "is empty" in reasons["empty"]
    assert "not a JPEG" in reasons["text"] and "not a JPEG" in reasons["video"]
    assert "RAW" in reasons["shot"] and "not a video" in reasons["film"]
    assert reasons["large"] == reasons["vast"] == "more than 250 million pixels (scale it down)"


def test_the_largest_real_cameras_pass_from_the_header_alone(folder):
    claim_size(folder / "a.png", 16_320, 12_240)
    assert imported(folder).only(Photo).width == 16_320


def test_identity_survives_moving_the_folder_but_not_changing_the_file(folder):
    save(folder / "a.jpg", noise())
    first = only_fingerprint(folder)
    moved = folder.rename(folder.with_name("moved"))
    assert only_fingerprint(moved) == first
    save(moved / "a.jpg", noise(seed=1))
    assert only_fingerprint(moved) != first


def test_files_alike_in_name_size_and_time_have_their_own_identities(folder):
    for day in (1, 2):
        os.utime(save(folder / f"{day}/a.tif", noise(seed=day)), (0, 0))
    assert len(set(imported(folder).fingerprints.values())) == 2


def test_time_and_place_are_read_from_the_file(folder):
    fix = {1: "S", 2: (33.0, 30.0, 0.0), 3: "E", 4: (151.0, 15.0, 36.0), 6: 20.0, 31: 4.5}
    save(folder / "a.jpg", quadrants(), exif=exif(gps=fix, DateTimeOriginal="1970:01:02 00:00:01"))
    photo = imported(folder).only(Photo)
    assert (photo.gps, photo.captured_at_s) == (GpsFix(-33.5, 151.26, 20, 4.5), 86_401)


def test_a_denied_file_is_read_again_once_it_is_permitted(folder, monkeypatch):
    path = save(folder / "a.jpg", quadrants())
    open_path = Path.open

    def refusing(self, *arguments, **options):
        if self == path:
            raise PermissionError(errno.EACCES, "Permission denied")
        return open_path(self, *arguments, **options)

    with monkeypatch.context() as patched:
        patched.setattr(Path, "open", refusing)
        refused = imported(folder)
    assert "Permission denied" in refused.only(Skipped).reason
    assert imported(folder).fingerprints != refused.fingerprints


@pytest.mark.parametrize("step", ["hashlib.file_digest", "PIL.Image.open"])
def test_a_fault_while_reading_fails_and_so_is_never_stored(folder, monkeypatch, step):
    save(folder / "a.jpg", quadrants())

    def failing(*arguments, **options):
        raise OSError(errno.EIO, "Input/output error")

    monkeypatch.setattr(step, failing)
    with pytest.raises(MachineError, match=r"a\.jpg: cannot be read: Input/output error"):
        imported(folder)


@pytest.mark.filterwarnings("ignore:::PIL")
@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp", "heic"])
def test_a_damaged_file_is_refused_or_decodes_as_its_header_says(folder, suffix):
    tags = exif(6, make="Acme", FocalLength=4.5, FocalLengthIn35mmFilm=28)
    path = save(folder / f"a.{suffix}", quadrants(), exif=tags)
    whole = path.read_bytes()

    @settings(derandomize=True, deadline=None, max_examples=60)
    @given(
        st.dictionaries(st.integers(0, min(len(whole), 400) - 1), st.integers(0, 255), max_size=3)
    )
    def check(damage):
        path.write_bytes(bytes(damage.get(at, byte) for at, byte in enumerate(whole)))
        try:
            header = read_photo(str(path), path.name)
            photo = decode(path, header.digest, 64)
        except UnusablePhotoError as error:
            assert str(folder) not in error.reason
        else:
            assert (photo.width, photo.height) == (header.width, header.height)

    check()
