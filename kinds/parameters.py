"""Checking a task's parameters at submission, without running its kind's `rebuild` function."""

import inspect
from collections.abc import Iterable
from typing import get_type_hints

from slackwater.errors import UsageError
from slackwater.kinds.contract import Job, Kind
from slackwater.kinds.encoding import decode, encode


def job_class(kind: Kind) -> type[Job] | None:
    """The kind's job class: the owner of its `rebuild` method, or its annotated return type."""
    built = getattr(kind.rebuild, "__self__", None)
    if built is None:
        try:
            built = get_type_hints(kind.rebuild).get("return")
        except (NameError, TypeError):  # an annotation that only a type checker can resolve
            return None
    return built if inspect.isclass(built) and issubclass(built, Job) and built is not Job else None


def encode_parameters(kind: Kind, parameters: object, kinds: Iterable[Kind]) -> bytes:
    """Encodes parameters. Refuses those that the kind cannot read, and another kind's job.

    A custom `rebuild` function may read anything, so a dict for it is not checked.
    """
    read_as: type[Job] | None
    if _has_default_rebuild(kind):
        read_as = job_class(kind)
        is_other_kinds_job = isinstance(parameters, Job) and type(parameters) is not read_as
    elif isinstance(parameters, Job):
        read_as, own = type(parameters), job_class(kind)
        is_other = own is not None and not isinstance(parameters, own)
        is_other_kinds_job = is_other and read_as in map(job_class, kinds)
    else:
        read_as, is_other_kinds_job = None, False
    if is_other_kinds_job:
        raise UsageError(
            f"kind {kind.name} does not run {type(parameters).__name__}: submit that job's own "
            "kind, or give this kind's job or a dict of its fields"
        )
    try:
        encoded = encode({} if parameters is None else parameters)
        if read_as is not None:
            # Structs are checked when they are decoded, not when they are built.
            decode(encoded, read_as)
    except Exception as error:  # a job's `__post_init__` may raise anything
        raise UsageError(f"kind {kind.name}: wrong parameters: {error}") from error
    return encoded


def _has_default_rebuild(kind: Kind) -> bool:
    return getattr(kind.rebuild, "__func__", None) is vars(Job)["rebuild"].__func__
