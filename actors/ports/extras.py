"""Names the extra that brings an optional library, where that is missing."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

from slackwater.errors import UsageError


@contextmanager
def needing(extra: Literal["cluster", "gateway"]) -> Iterator[None]:
    """Goes around imports."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise UsageError(
            f"{error.name} is not installed, and comes with the extra `{extra}`: "
            f'run pip install "slackwater[{extra}]"'
        ) from error
