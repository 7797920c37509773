"""The result of `candidate_pair.generate`, and the keys by which later stages know a pair."""

import msgspec


class Candidates(msgspec.Struct, frozen=True):
    """The keys of the pairs worth matching. A custom kind may return several such results."""

    pairs: list[str]


def pair_key(one: str, other: str) -> str:
    """Joins two photo digests in sorted order, so that (a, b) and (b, a) have the same key."""
    return "-".join(sorted((one, other)))


def photos_of(pair: str) -> tuple[str, str]:
    """The two photo digests in a pair's key."""
    first, second = pair.split("-")
    return first, second
