"""A `reconstruct` call that fails: when its changes are undone, and how its error is worded."""

import logging
import re
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

from msgspec.structs import replace

from slackwater.actors.client.runtime import Runtime
from slackwater.actors.terms.tasks import TaskError
from slackwater.errors import DataError, UsageError
from slackwater.photos.lens_choice import remembered_note
from slackwater.photos.options import OptionChanges
from slackwater.photos.pipeline import MODEL, triage_inputs
from slackwater.photos.stage_tasks import cancel_stages
from slackwater.photos.state import project_state
from slackwater.photos.state.keys import stage_of
from slackwater.photos.state.project_state import LoadedState

# Once another file has overwritten a photo, the photo's key in the photo list is `PATH/DIGEST`.
# Messages should show only `PATH`. An asset's path ends in a digest too, and must stay whole.
_DIGEST_IN_ENTRY_KEY = re.compile(r"(?<!/assets)/[0-9a-f]{64}(?![0-9a-f])")

_log = logging.getLogger("slackwater.photos.reconstruction")


@asynccontextmanager
async def undoing_impossible_call(
    runtime: Runtime, before: LoadedState | None, after: LoadedState, changes: OptionChanges
) -> AsyncIterator[None]:
    """Reverts the project from `after` to `before` if the block shows that the call cannot work.

    A call's state is saved before its stages run, so that an interrupted call resumes. If the state
    of an impossible call stayed, every later call would fail in the same way.
    """
    try:
        yield
    except TaskError as error:
        fault = error.task.failure.fault if error.task.failure else None
        # A data fault, such as a lost original, does not undo a call that only forgets photos.
        # Suppose that A and B are both lost: `--forget A` still fails on B, but A must stay
        # forgotten, so that `--forget B` then succeeds.
        if fault == "usage" or (fault == "data" and _needs_more_files(before, after)):
            await _undo(runtime, before, after)
        # If the mapper refuses intrinsics that this call did not give, say where they came from.
        note = remembered_note(after.state.options, changes)
        if fault == "usage" and note and stage_of(error.task.key or "") == MODEL:
            raise UsageError(f"{_message(error)}{note}") from error
        raise
    except UsageError:
        await _undo(runtime, before, after)
        raise


@contextmanager
def worded_for_users() -> Iterator[None]:
    """Raises a stage's usage fault as `UsageError`, and shortens `PATH/DIGEST` to `PATH`."""
    try:
        yield
    except TaskError as error:
        info, failure = error.task, error.task.failure
        if failure is None:
            raise
        message = _with_paths(failure.message)
        if failure.fault == "usage":
            raise UsageError(message) from None
        if message == failure.message:
            raise
        failure = replace(failure, message=message)
        raise TaskError(replace(info, reason=_with_paths(info.reason), failure=failure)) from None
    except DataError as error:
        if (message := _with_paths(str(error))) == str(error):
            raise
        raise DataError(message) from None


def _needs_more_files(before: LoadedState | None, after: LoadedState) -> bool:
    """Whether the call adds or changes photos or options, so that originals may have to be read."""
    if before is None or before.state.options != after.state.options:
        return True
    return bool(triage_inputs(after.entries) - triage_inputs(before.entries))


async def _undo(runtime: Runtime, before: LoadedState | None, after: LoadedState) -> None:
    if after is before:
        return
    await project_state.revert(runtime, after, before)
    await cancel_stages(runtime)
    _log.warning("This call is undone: the project's photos and options are as they were before")


def _message(error: TaskError) -> str:
    return error.task.failure.message if error.task.failure else str(error)


def _with_paths(message: str) -> str:
    return _DIGEST_IN_ENTRY_KEY.sub("", message)
