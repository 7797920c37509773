"""The two sorts of database operation that the store carries out."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, Protocol

from slackwater.actors.messages import Message, Ticket
from slackwater.storage.database import Database, Query, Write

Lookup = Callable[[Iterable[Any]], Query]
"""Builds one query for the keys of many operations. Each row of it starts with its key."""


class GroupedOperation(NamedTuple):
    """An operation that shares one transaction, the group commit, with others."""

    answer: Callable[..., Message]
    """Builds the reply from the rows of each query, or from those of the lookup."""
    writes: Sequence[Write] = ()
    queries: Sequence[Query] = ()
    lookup: tuple[Lookup, int | str] | None = None
    ticket: Ticket | None = None
    """Set if only a caller waits. On a disk error the caller is told, and nothing is retried."""


class PagedOperation(Protocol):
    """An operation with transactions of its own, between which the group commits go on."""

    ticket: Ticket | None
    """As for `GroupedOperation`."""

    async def advance(self, database: Database) -> Message | None:
        """Does the next page, and returns the reply after the last. Can be retried on an error."""


Operation = GroupedOperation | PagedOperation
