"""What `submit` refuses, and which submissions may repeat a key."""

import math
import random
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from slackwater import Job, Kind, UsageError, sim
from slackwater.kinds.encoding import encode
from tests import jobs

pytestmark = pytest.mark.simulated


@dataclass(frozen=True)
class Corner:
    x: int
    y: int = 0


class Resize(Job):
    size: tuple[int, int] = (640, 480)
    scale: float = 1.0
    folder: Path = Path("photos")
    tags: frozenset[str] = frozenset()
    weights: dict[Corner, int] = {}
    corner: Corner = Corner(0)
    extra: Any = None

    def run(self, work):
        return self.scale


class Twin(Resize):
    pass


class Percent(msgspec.Struct):
    percent: int
    rounded: bool = False


class FromPercent(Resize):
    @classmethod
    def rebuild(cls, checkpoint):
        return cls(scale=checkpoint.parameters(Percent).percent / 100)


def rebuild_plainly(checkpoint):
    return checkpoint.parameters(Resize)


def rebuild_annotated(checkpoint) -> Resize:
    return checkpoint.parameters(Resize)


KINDS = [
    Kind("resize", 1, Resize.rebuild),
    Kind("twin", 1, Twin.rebuild),
    Kind("percent", 1, FromPercent.rebuild),
    Kind("plain", 1, rebuild_plainly),
    Kind("annotated", 1, rebuild_annotated),
    *jobs.KINDS,
]


async def repeats(kind, first, again):
    """Returns whether submitting `again` gets the task of `first` after a restart."""
    world = sim.World()
    async with world.open_runtime(kinds=KINDS) as runtime:
        task = await runtime.submit(kind, first, key="once")
    async with world.open_runtime(kinds=KINDS) as runtime:
        try:
            assert (await runtime.submit(kind, again, key="once")).id == task.id
        except UsageError as error:
            assert "which is another job, with other parameters" in str(error)
            return False
    return True


@pytest.mark.parametrize("kind", ["resize", "plain", "annotated"])
@pytest.mark.parametrize(
    ("one", "other"),
    [
        (Resize(size=(640, 480)), Resize(size=(480, 640))),
        ({"size": (640, 480)}, {"size": (480, 640)}),
        ({}, {"scale": 5}),
        ({}, Resize(scale=5)),
        ({"extra": {"a": 1}}, {"extra": {"a": 1, "b": 2}}),
        ({"extra": 1}, {"extra": True}),
        ({"extra": [[1, 2], {1, 2}]}, {"extra": [[2, 1], {1, 2}]}),
        ({"extra": {(1, 2)}}, {"extra": {(2, 1)}}),
        ({"extra": []}, {"extra": {}}),
        (Resize(weights={Corner(1): 1}), Resize(weights={Corner(2): 1})),
    ],
)
async def test_another_job_may_not_repeat_a_key(kind, one, other):
    assert not await repeats(kind, one, other)
    assert not await repeats(kind, other, one)


@pytest.mark.parametrize("kind", ["resize", "annotated"])
@pytest.mark.parametrize(
    ("one", "other"),
    [
        (None, Resize()),
        ({"scale": 2}, Resize(scale=2.0)),
        ({"corner": {"x": 1}}, {"corner": Corner(1, 0), "size": [640, 480]}),
        ({"folder": "photos/"}, {}),
        ({"tags": ["a", "b"], "scale": math.nan}, {"scale": math.nan, "tags": ["b", "a"]}),
        ({"weights": {Corner(1): 1, Corner(2): 2}}, Resize(weights={Corner(2): 2, Corner(1): 1})),
    ],
)
async def test_another_spelling_of_a_job_may_repeat_its_key(kind, one, other):
    assert await repeats(kind, one, other)
    assert await repeats(kind, other, one)


async def test_a_field_that_the_given_class_lacks_makes_it_another_job():
    assert not await repeats("plain", {"x": 1, "scale": 5}, Corner(1))
    assert await repeats("plain", {"x": 1}, Corner(1))


async def test_defaults_are_known_from_what_is_given_or_from_an_overriding_class():
    assert await repeats("plain", {"scale": 2}, Resize(scale=2))
    assert await repeats("percent", {"percent": 5}, Percent(5))
    assert await repeats("opener", jobs.Opener(count=1), {"count": 1})


async def test_a_key_holds_its_dependencies_in_whatever_order_they_are_named():
    world = sim.World()
    for _ in range(2):
        async with world.open_runtime(kinds=KINDS) as runtime:
            a, b = [await runtime.submit("square", {"count": 2}, key=key) for key in "ab"]
            c = await runtime.submit("square", {"count": 3})
            for after in ({"numbers": a, "more": b}, {"more": b, "numbers": a}):
                assert (await runtime.submit("total", after=after, key="sum")).id == 4
            for other in (
                {},
                {"after": {"numbers": a}},
                {"after": {"numbers": b, "more": a}},
                {"after": {"numbers": c, "more": b}},
                {"after": {"numbers": a, "less": b}},
                {"after": {"numbers": a}, "each": {"more": b}},
            ):
                with pytest.raises(UsageError, match="another job, with other dependencies"):
                    await runtime.submit("total", key="sum", **other)


async def test_a_restart_may_submit_dependencies_without_a_key_anew():
    world = sim.World()

    async def program(numbers):
        async with world.open_runtime(kinds=KINDS) as runtime:
            squares = await runtime.submit("square", numbers)
            more = await runtime.submit("add_one", each={"numbers": squares})
            total = await runtime.submit("total", after={"numbers": more}, key="sum")
            return total.id, await total.result()

    assert await program({"count": 3}) == await program(jobs.Square(count=3)) == (3, {"total": 8})
    with pytest.raises(UsageError, match="other dependencies"):
        await program({"count": 4})


members = st.integers(0, 9) | st.text("ab", max_size=2) | st.tuples(st.integers(0, 9), st.none())
values = st.recursive(
    members | st.frozensets(members) | st.frozensets(st.frozensets(members)),
    lambda inner: st.lists(inner) | st.dictionaries(members, inner),
    max_leaves=8,
)


def as_another_process_stores(value, rng):
    if isinstance(value, list):
        return [as_another_process_stores(part, rng) for part in value]
    if isinstance(value, frozenset):
        return [as_another_process_stores(m, rng) for m in rng.sample(list(value), len(value))]
    if isinstance(value, dict):
        keys = rng.sample(list(value), len(value))
        return {key: as_another_process_stores(value[key], rng) for key in keys}
    return value


@given(values, st.sampled_from(["resize", "plain"]))
def test_sets_and_dicts_that_no_type_declares_come_in_any_order(value, kind):
    stored = msgspec.Raw(encode(as_another_process_stores(value, random.Random(0))))

    async def check():
        assert await repeats(kind, {"extra": stored}, Resize(extra=value))

    sim.run(check)


@pytest.mark.parametrize(
    ("kind", "parameters", "message"),
    [
        ("resize", jobs.Total(), "kind resize does not run Total"),
        ("resize", Twin(), "does not run Twin"),
        ("twin", Resize(), "does not run Resize"),
        ("opener", jobs.Square(count=1), "does not run Square"),
        ("annotated", jobs.Total(), "does not run Total"),
        ("resize", {"scale": "5"}, r"Expected `float`, got `str` - at `\$.scale`"),
        ("resize", Resize(scale="5"), r"at `\$.scale`"),
        ("resize", Resize(corner=Corner("left")), r"at `\$.corner.x`"),
        ("resize", {"scael": 5}, "unknown field `scael`"),
        ("resize", [5], "Expected `object`"),
        ("square", None, "missing required field `count`"),
        ("plain", Resize(size=(1, 2, 3)), r"at `\$.size`"),
        ("opener", jobs.Opener(count="1"), r"at `\$.count`"),
    ],
)
async def test_wrong_parameters_are_refused_and_leave_the_key_free(kind, parameters, message):
    async with sim.World().open_runtime(kinds=KINDS) as runtime:
        with pytest.raises(UsageError, match=message):
            await runtime.submit(kind, parameters, key="once")
        assert await runtime.unfinished() == []
        assert await (await runtime.submit("twin", {"scale": 3}, key="once")).result() == {"": 3}


@pytest.mark.parametrize(
    ("kind", "parameters"),
    [
        ("percent", {"percent": 50}),
        ("percent", Percent(50)),
        ("plain", Resize(scale=0.5)),
        ("plain", {"scale": 0.5}),
        ("annotated", Resize(scale=0.5)),
    ],
)
async def test_a_rebuilding_function_of_its_own_reads_what_it_likes(kind, parameters):
    async with sim.World().open_runtime(kinds=KINDS) as runtime:
        assert await (await runtime.submit(kind, parameters)).result() == {"": 0.5}
