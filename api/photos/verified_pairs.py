"""The pairs that a run has verified, over both of its rounds."""

from collections.abc import Iterable, Mapping, Sequence

from slackwater.actors.client.task import Task
from slackwater.kinds.builtin.mapping.results import StoredModel
from slackwater.kinds.builtin.pairs.results import photos_of
from slackwater.kinds.builtin.tracks.results import Tracks
from slackwater.kinds.builtin.verification.results import Rejected, Verified
from slackwater.photos.pipeline import MORE_TRACKS, MORE_VERIFIED, TRACKS, VERIFIED


async def count_inliers(tasks: Mapping[str, Task], models: Sequence[StoredModel]) -> dict[str, int]:
    """Each verified pair's number of inliers, by its key.

    The second round's stricter test overrules the first's, unless a model has both photos.
    """
    inliers = await _of_round(tasks, VERIFIED, TRACKS)
    second = await _of_round(tasks, MORE_VERIFIED, MORE_TRACKS)
    across = across_gaps(second, models)
    inliers |= {pair: count for pair, count in second.items() if count or pair in across}
    return {pair: count for pair, count in inliers.items() if count}


def across_gaps(pairs: Iterable[str], models: Sequence[StoredModel]) -> set[str]:
    """The pairs of which no model has both photos."""
    members = [set(model.photos) for model in models]
    return {pair for pair in pairs if not any(one.issuperset(photos_of(pair)) for one in members)}


async def _of_round(tasks: Mapping[str, Task], verifier: str, builder: str) -> dict[str, int]:
    """The inliers of each pair that a round has judged, as its track builder has revised them."""
    verdicts: dict[str, Verified | Rejected] = {}
    if verifier in tasks:
        verdicts |= await tasks[verifier].result(Verified | Rejected)
    if builder in tasks:
        verdicts |= (await tasks[builder].result(Tracks))[""].revised
    return {pair: one.count if isinstance(one, Verified) else 0 for pair, one in verdicts.items()}
