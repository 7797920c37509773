"""Turns a missing optional library into an error that names the extra to install."""

from collections.abc import Iterator
from contextlib import contextmanager

from slackwater.errors import UsageError


@contextmanager
def needing(extra: str) -> Iterator[None]:
    """Wraps the imports of libraries that come with `pip install slackwater[extra]`."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise UsageError(
            f"{error.name} is not installed, and comes with the extra `{extra}`: "
            f'run pip install "slackwater[{extra}]"'
        ) from error
