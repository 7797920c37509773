"""Names the extra that brings gRPC and the operator's libraries, where one of them is missing."""

from collections.abc import Iterator
from contextlib import contextmanager

from slackwater.storage.errors import UsageError


@contextmanager
def gateway_extra() -> Iterator[None]:
    """Goes around imports."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise UsageError(
            f"{error.name} is not installed, and comes with the extra `gateway`: "
            'run pip install ".[gateway]" in a clone of Slackwater'
        ) from error
