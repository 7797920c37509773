"""The two forms that a request to the store takes."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, Protocol

from slackwater.actors.messages import Message
from slackwater.storage.database import Database, Query, Write

Lookup = Callable[[Iterable[Any]], Query]
"""Finds many keys at once. Each row starts with its key."""


class Step(NamedTuple):
    """One request's share of a group commit."""

    answer: Callable[..., Message]
    """Gets the rows of each query, or those of the lookup."""
    writes: Sequence[Write] = ()
    queries: Sequence[Query] = ()
    lookup: tuple[Lookup, int | str] | None = None
    ticket: int | None = None
    """Set where the step is only a caller's, and can be dropped with an error."""


class PagedRequest(Protocol):
    """A request that takes several transactions, between which the group commits go on."""

    ticket: int | None

    async def advance(self, database: Database) -> Message | None:
        """Does the next page, and gives the answer after the last. After an error it can go on."""
