"""Makes image names that other tools accept, and that stay distinct when case is ignored."""

import re
import unicodedata
from collections.abc import Sequence
from pathlib import PurePosixPath

from slackwater.kinds.builtin.photo_list.results import DEVELOPED_FOLDER

MAX_STEM = 100  # characters; well within any file system's limit


def flat_names(names: Sequence[str]) -> list[str]:
    """Returns a JPEG name without folders for each photo.

    Splatting and NeRF trainers assume that a name is ASCII, and that its first dot ends the stem.
    """
    flat = []
    for name in names:
        letters = unicodedata.normalize("NFKD", _split(name)[0]).encode("ascii", "ignore").decode()
        stem = re.sub(r"[^\w-]+", "_", letters.removeprefix(f"{DEVELOPED_FOLDER}/"))
        flat.append(f"{stem[-MAX_STEM:].lstrip('-') or 'image'}.jpg")
    return _distinct(names, flat, set())


def unspaced_names(names: Sequence[str]) -> list[str]:
    """Replaces white space, since COLMAP's text reader ends a name at its first space."""
    spaced = [name for name in names if re.search(r"\s", name)]
    joined = [re.sub(r"\s", "_", name) for name in spaced]
    taken = {name.lower() for name in names}
    renamed = dict(zip(spaced, _distinct(spaced, joined, taken), strict=True))
    return [renamed.get(name, name) for name in names]


def _distinct(names: Sequence[str], proposals: Sequence[str], taken: set[str]) -> list[str]:
    """Returns `proposals`, the new names for `names`, with a number added to each that is taken.

    `taken` is in lower case. Numbers are given in the sorted order of `names`.
    """
    given = {}
    for name, proposal in sorted(zip(names, proposals, strict=True)):
        (stem, suffix), count, given[name] = _split(proposal), 1, proposal
        while given[name].lower() in taken:
            count += 1
            given[name] = f"{stem}-{count}{suffix}"
        taken.add(given[name].lower())
    return [given[name] for name in names]


def _split(name: str) -> tuple[str, str]:
    suffix = PurePosixPath(name).suffix
    return name.removesuffix(suffix), suffix
