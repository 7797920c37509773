"""Choosing the pairs that may close the gaps which a first mapping has left.

A fragment is a photo that is in no model, or any model but the largest. A pair across a gap has one
photo in a fragment and one outside it. Photos are given by their positions in capture order.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import chain, combinations, islice, zip_longest
from statistics import median
from typing import NamedTuple

Pair = tuple[int, int]
"""Two photos, the lower first."""


class Evidence(NamedTuple):
    """What matching has found for a pair. It compares as a tuple: the greater is the likelier."""

    inliers: int
    matches: int


class GapOptions(NamedTuple):
    likely_pairs: int = 6
    """This many of a fragment's pairs, those with the best evidence, are matched again."""
    neighbours: int = 2
    """So are its pairs with this many photos before and after it, whatever their evidence."""
    supported_pairs: int = 3
    """The photos of this many of the likeliest pairs are also matched again with each other."""
    min_photos: int = 48
    """At least this many photos may get more features, which takes some seconds."""
    photo_share: float = 0.1
    """A large set adds this share of its photos: they cost about as much as its first features."""
    min_new_pairs: int = 64
    """This many pairs are matched for the first time, and one more for each photo of the set.

    So a single left-out photo meets all others.
    """


class GapPairs(NamedTuple):
    pairs: set[Pair]
    photos: set[int]
    """The photos that get more features. Each pair has at least one of them."""
    passed_over: set[int]
    """The photos of the fragments for which the limit on photos has left no room."""


def choose_gap_pairs(
    photo_count: int,
    models: Sequence[Collection[int]],
    evidence: Mapping[Pair, Evidence],
    registered_before: Collection[int] = (),
    options: GapOptions = GapOptions(),  # noqa: B008 (it is immutable)
) -> GapPairs:
    """Takes the most promising fragments first, for as long as the limit on photos allows.

    `models` is sorted by falling size, and `evidence` has every pair that has been matched. A
    fragment with a photo of `registered_before` is always taken, so that adding photos to a model
    loses none.
    """
    graph = _ViewGraph(photo_count, models, evidence)
    chosen, taken = GapPairs(set(), set(), set()), []

    def take(fragment: frozenset[int], limit: float) -> None:
        pairs = graph.likely_pairs(fragment, options)
        if len(chosen.photos.union(*pairs)) <= limit:
            chosen.pairs.update(pairs)
            chosen.photos.update(*pairs)
            taken.append(fragment)
        else:
            chosen.passed_over.update(fragment)

    for fragment in graph.fragments:
        if not fragment.isdisjoint(registered_before):
            take(fragment, photo_count)
    limit = len(chosen.photos) + options.min_photos + options.photo_share * photo_count
    for fragment in graph.fragments:
        if fragment.isdisjoint(registered_before):
            take(fragment, limit)

    in_turn = zip_longest(*(graph.new_pairs(each, each & chosen.photos) for each in taken))
    new_pairs = filter(None, chain.from_iterable(in_turn))
    chosen.pairs.update(islice(new_pairs, options.min_new_pairs + photo_count))
    return chosen


def typical_inlier_share(evidence: Mapping[Pair, Evidence]) -> float:
    """The median share of inliers in each photo's best pair, or 1 if no pair is verified."""
    best: dict[int, Evidence] = {}
    for pair, found in evidence.items():
        for photo in pair if found.inliers else ():
            best[photo] = max(found, best.get(photo, found))
    return median([inliers / matches for inliers, matches in best.values()] or [1])


class _ViewGraph:
    """The pairs that have been matched, and the models that they have given."""

    def __init__(
        self, photo_count: int, models: Sequence[Collection[int]], evidence: Mapping[Pair, Evidence]
    ) -> None:
        self._photo_count, self._evidence = photo_count, evidence
        self._model_of = {photo: number for number, model in enumerate(models) for photo in model}
        self._pairs_of: dict[int, list[Pair]] = defaultdict(list)
        for pair in sorted(evidence):
            for photo in pair:
                self._pairs_of[photo].append(pair)
        alone = [[photo] for photo in range(photo_count) if photo not in self._model_of]
        self.fragments = sorted(
            map(frozenset, [*models[1:], *alone]), key=self._promise, reverse=True
        )
        """The most promising first."""

    def likely_pairs(self, fragment: frozenset[int], options: GapOptions) -> set[Pair]:
        """The likeliest pairs across the fragment's gap, and those that support them.

        A photo is registered by points that two others see. So each photo that is in a model is
        also matched again with its best partner there, to triangulate its new features.
        """
        across = self._matched_across(fragment)
        pairs = set(across[: options.likely_pairs])
        best_photos = sorted(set().union(*across[: options.supported_pairs]))
        pairs.update(pair for pair in combinations(best_photos, 2) if self._is_verified(pair))
        for steps in range(1, options.neighbours + 1):
            pairs.update(self._across(fragment, fragment, steps))
        for photo in {photo for pair in pairs for photo in pair} & self._model_of.keys():
            inside = [pair for pair in self._pairs_of[photo] if self._is_in_one_model(pair)]
            pairs.update(sorted(inside, key=self._evidence.__getitem__)[-1:])
        return pairs

    def new_pairs(self, fragment: frozenset[int], photos: Collection[int]) -> Iterator[Pair]:
        """The pairs of these photos across the gap that are not matched yet, the nearest first."""
        for steps in range(1, self._photo_count):
            yield from (p for p in self._across(fragment, photos, steps) if p not in self._evidence)

    def _promise(self, fragment: frozenset[int]) -> tuple[object, ...]:
        """Larger fragments gain more, and likeness to a model counts before any other."""
        across = self._matched_across(fragment)
        with_models = [pair for pair in across if any(photo in self._model_of for photo in pair)]
        best = ([self._evidence[pair] for pair in pairs[:1]] for pairs in (with_models, across))
        return len(fragment), *best

    def _matched_across(self, fragment: frozenset[int]) -> list[Pair]:
        """The matched pairs across the fragment's gap, the likeliest first."""
        pairs = (pair for photo in sorted(fragment) for pair in self._pairs_of[photo])
        across = (pair for pair in pairs if not fragment.issuperset(pair))
        return sorted(across, key=self._evidence.__getitem__, reverse=True)

    def _across(
        self, fragment: frozenset[int], photos: Collection[int], steps: int
    ) -> Iterator[Pair]:
        """Pairs these photos with those outside the fragment that are `steps` before or after."""
        for photo in sorted(photos):
            for other in (photo - steps, photo + steps):
                if 0 <= other < self._photo_count and other not in fragment:
                    yield min(photo, other), max(photo, other)

    def _is_verified(self, pair: Pair) -> bool:
        return pair in self._evidence and self._evidence[pair].inliers > 0

    def _is_in_one_model(self, pair: Pair) -> bool:
        return self._model_of.get(pair[0]) == self._model_of.get(pair[1])
