"""The options of the choice of pairs."""

from typing import Literal, NamedTuple

ScanSetFilter = Literal["any", "same", "others"]


class PairOptions(NamedTuple):
    all_pairs_up_to: int
    """A set of at most this many photos gets every pair, and a larger one the likely pairs."""
    top_k: int
    """Each photo is paired with this many photos that it seems to overlap most."""
    minimum_evidence_count: int
    """A `top_k` pair with less evidence is dropped, unless a spanning tree needs it."""
    neighbours: int
    """Each photo is also paired with this many taken next, and as many nearest by GPS."""
    scanset_filter: ScanSetFilter
    """Allows any pair, only pairs within a scan set, or only pairs across two."""
    spanning_trees: int = 3
    """Three trees that share no edge keep the view graph connected despite two false pairs."""

    def is_large(self, photo_count: int) -> bool:
        return photo_count > self.all_pairs_up_to

    def may_pair(self, scan_set: str, other_scan_set: str) -> bool:
        """Whether photos of these two scan sets may form a pair."""
        match self.scanset_filter:
            case "any":
                return True
            case "same":
                return scan_set == other_scan_set
            case "others":
                return scan_set != other_scan_set
