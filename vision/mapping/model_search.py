"""Runs the strategies on one connected group of photos, and offers the best candidate models.

A model is convincing if it explains nearly all matches between its photos, and conclusive if it
also has nearly all photos. A concession is a departure from the initial cameras: the photos of one
camera have different intrinsics, or the model ignores a focal length in EXIF.
"""

from collections.abc import Iterator, Sequence

from slackwater.vision.mapping.bundle_adjustment import soft_inlier_count
from slackwater.vision.mapping.reconstruction import Reconstruction
from slackwater.vision.mapping.strategies import (
    FALLBACK_STRATEGIES,
    STRATEGIES,
    MappingProblem,
    Strategy,
)
from slackwater.vision.mapping.validation import is_convincing, is_valid, remove_unsupported_photos


def best_models(problem: MappingProblem) -> Iterator[Reconstruction]:
    """Yields each conclusive candidate as it is found, and at last the best others, by score."""
    options = problem.options
    ranked: list[tuple[float, Reconstruction]] = []
    for strategies in (STRATEGIES, FALLBACK_STRATEGIES):
        for model in _valid_candidates(strategies, problem):
            convincing = is_convincing(model, problem.pairs, options.validation)
            concessions = _count_concessions(model, problem)
            if convincing and _is_conclusive(model, problem):
                yield model
            elif convincing or not concessions:
                score = soft_inlier_count(model, options.bundle_adjustment)
                ranked.append((score / options.search.concession_penalty**concessions, model))
                ranked.sort(key=lambda scored: -scored[0])
                del ranked[options.search.max_checked_models :]
        if ranked and _confirms_initial_cameras(ranked[0][1], problem):
            break  # the fallbacks' freer cameras could only make false matches fit
    for _, model in ranked:
        yield model


def _valid_candidates(
    strategies: Sequence[Strategy], problem: MappingProblem
) -> Iterator[Reconstruction]:
    for strategy in strategies:
        for model in strategy(problem):
            remove_unsupported_photos(model, problem.pairs, problem.options)
            if is_valid(model, problem.pairs, problem.options.validation):
                yield model


def _count_concessions(model: Reconstruction, problem: MappingProblem) -> int:
    initial, final = problem.empty.cameras, model.cameras
    concessions = 0
    if final.photos_differ:
        concessions += 1
    if (initial.focal_is_trusted & ~final.focal_is_trusted)[final.of_photo[model.registered]].any():
        concessions += 1
    return concessions


def _is_conclusive(model: Reconstruction, problem: MappingProblem) -> bool:
    """Whether a convincing model is so complete that no further candidate is worth building."""
    options = problem.options.search
    if model.registered_count <= options.nearly_all_share * problem.photos.sum():
        return False
    # In a small model, a concession may hide a misplaced photo, so the search goes on, unless this
    # run extends earlier models.
    is_small = model.registered_count <= options.small_model_photos
    return not (is_small and not problem.previous_models and _count_concessions(model, problem))


def _confirms_initial_cameras(model: Reconstruction, problem: MappingProblem) -> bool:
    return (
        model.registered_count >= problem.options.search.min_photos_to_confirm_cameras
        and _count_concessions(model, problem) == 0
        and is_convincing(model, problem.pairs, problem.options.validation)
    )
