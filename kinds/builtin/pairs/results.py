"""What `candidate_pair.generate` gives, and the keys by which later stages know a pair."""

import msgspec


class Candidates(msgspec.Struct, frozen=True):
    """Pairs worth matching. The task's pairs are the union over its items."""

    pairs: list[str]


def pair_key(one: str, other: str) -> str:
    """Orders the two photo digests, so that no third photo can change a pair's identity."""
    return "-".join(sorted((one, other)))


def photos_of(pair: str) -> tuple[str, str]:
    first, second = pair.split("-")
    return first, second
