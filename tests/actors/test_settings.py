import pytest

from slackwater import Config, Stream, UsageError
from slackwater.actors.terms.settings import byte_count

CLEAN = """\
slots = 2
no_corun = [["detector", "depth"]]

[streams.detector]
class = "protected"
period_ms = 33
max_age_ms = 66
variants = [{ model = "large" }, { model = "small", quality = 0.9 }]

[streams.depth]
"""


def load(tmp_path, content):
    path = tmp_path / "streams.toml"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return Config.load(path)


def test_toml_and_python_give_the_same_contract(tmp_path):
    variants = [{"model": "large"}, {"model": "small", "quality": 0.9}]
    detector = Stream(importance="protected", period_ms=33, max_age_ms=66, variants=variants)
    streams = {"detector": detector, "depth": Stream()}
    assert load(tmp_path, CLEAN) == Config(
        slots=2, no_corun=[("detector", "depth")], streams=streams
    )


def test_a_file_from_windows_reads_like_a_clean_one(tmp_path):
    assert load(tmp_path, "\ufeff" + CLEAN.replace("\n", "\r\n")) == load(tmp_path, CLEAN)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("max_age_ms", "max_age", "streams.detector.max_age: unknown key: write max_age_ms"),
        ("slots", "zzz", "zzz: unknown key: the keys are cpus, memory"),
        ("quality", "qualty", r"streams.detector.variants\[1\].qualty: unknown key: write quality"),
        ('model = "large"', "", r"variants\[0\].model: it is missing"),
        ('"protected"', '"Protected"', "class: 'Protected' is unknown: write one of protected"),
        ("= 33", "= -1", r"period_ms: -1 is impossible: Expected `float` >= 0\.01"),
        ("= 33", "= nan", "period_ms: nan is impossible"),
        ("= 66", "= inf", "max_age_ms: inf is impossible"),
        ("= 33", '= "33"', "period_ms: '33' is impossible: Expected `float`, got `str`"),
        ("= 33", "= 33,3", "not valid TOML: .* line 6"),
        ("= 2", "= true", "slots: True is impossible"),
        ("= 66", "= 66\nphase_ms = 33", "phase_ms: .* less than period_ms"),
        ("= 66", "= 66\ncapacity = 4", 'capacity: a "latest" queue holds one'),
        ("= 66", '= 66\nevidence_required = "proven"', "evidence_required: .* no proven bound"),
        ("= 66", "= 66\nobservation_window = 9", "add minimum_background_progress_pct"),
        ("= 66", "= 66\nmiss_budget = {max_misses = 5, window = 5}", "less than window"),
        ("max_age_ms = 66", "phase_ms = 3", "phase_ms: coverage is not sampled"),
        ('"depth"]]', '"pose"]]', "no_corun: there is no stream 'pose'"),
        ("slots = 2", 'memory = "lots"', "memory: 'lots' is no size"),
    ],
)
def test_an_error_names_file_key_and_fix(tmp_path, old, new, message):
    with pytest.raises(UsageError, match=rf"streams\.toml: .*{message}"):
        load(tmp_path, CLEAN.replace(old, new, 1))


def test_a_file_in_another_encoding_is_named(tmp_path):
    with pytest.raises(UsageError, match="save it as UTF-8"):
        load(tmp_path, CLEAN.encode("utf-16"))


@pytest.mark.parametrize(
    ("size", "count"),
    [(16, 16), ("2GiB", 2**31), ("2g", 2**31), ("2 GB", 2 * 10**9), ("1.5KiB", 1536), ("7B", 7)],
)
def test_sizes_are_read_as_people_write_them(size, count):
    assert byte_count(size, "memory") == count
