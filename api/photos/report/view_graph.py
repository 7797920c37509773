"""The view graph as SVG: each model's cameras as they stood, and beneath them those in none."""

import html
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from slackwater.photos.report.advice import WEAK_MATCHES
from slackwater.photos.report.findings import Link, Shot

WIDTH, MARGIN, SPACING = 1000, 28, 20
MAX_HEIGHT = 420  # of the largest model
# More would only fill the picture, and slow the page down.
LINKS_PER_PHOTO = 6
# Of a link's length. Straight ones would hide each other where cameras stood in a line.
BEND = 0.15

Placed = tuple[Sequence[int], NDArray[np.float64]]
"""A model's shots by index, and their (n, 3) centres."""


def draw_view_graph(shots: Sequence[Shot], links: Sequence[Link], models: Sequence[Placed]) -> str:
    """Each dot leads to the element `#shot-N`."""
    places: dict[int, complex] = {}
    labels, top = [], 0.0
    for number, (own, centres) in enumerate(models):
        plan = _plan(centres, math.sqrt(len(own) / len(models[0][0])))
        labels.append((f"sparse/{number}", top))
        places.update(zip(own, (plan + (top + 2 * MARGIN) * 1j).tolist(), strict=True))
        top += plan.imag.max() + 3 * MARGIN
    if unplaced := [i for i, shot in enumerate(shots) if shot.is_mapped and shot.model is None]:
        labels.append(("in no model", top))
        for count, shot in enumerate(unplaced):
            line, column = divmod(count, (WIDTH - 2 * MARGIN) // SPACING)
            places[shot] = complex(MARGIN + column * SPACING, top + 2 * MARGIN + line * SPACING)
        top = places[unplaced[-1]].imag + MARGIN

    paths = defaultdict(list)
    for first, second, matches in _strongest(links):
        start, end = sorted((places[first], places[second]), key=lambda place: place.real)
        bend = (start + end) / 2 - BEND * 1j * (end - start) / max(1, abs(end - start) / 200)
        style = "weak" if matches < WEAK_MATCHES else "strong"
        paths[style].append(f"M{_xy(start)}Q{_xy(bend)} {_xy(end)}")
    radius = 6 if len(places) < 200 else 3.5
    parts = [f'<text x="{MARGIN / 2}" y="{y + MARGIN:.0f}">{label}</text>' for label, y in labels]
    parts += [f'<path class="{style}" d="{"".join(paths[style])}"/>' for style in sorted(paths)]
    parts += [
        f'<a href="#shot-{shot}" tabindex="-1" aria-label="{html.escape(shots[shot].name)}">'
        f'<circle class="{shots[shot].style}" r="{radius}" '
        f'cx="{place.real:.0f}" cy="{place.imag:.0f}"/></a>'
        for shot, place in places.items()
    ]
    return (
        f'<svg viewBox="0 0 {WIDTH} {top:.0f}" aria-label="The view graph">{"".join(parts)}</svg>'
    )


def _plan(centres: NDArray[np.float64], size: float) -> NDArray[np.complex128]:
    """As x + iy on the page, in the plane where they spread most, and seen from above it."""
    centred = centres - centres.mean(axis=0)
    normal, _, widest = np.linalg.eigh(centred.T @ centred).eigenvectors.T
    widest, normal = widest * math.copysign(1, widest[0]), normal * math.copysign(1, normal[2])
    x, y = centred @ widest, centred @ np.cross(widest, normal)
    extent = max(np.ptp(x) / (WIDTH - 2 * MARGIN), np.ptp(y) / MAX_HEIGHT) / size or 1.0
    return np.asarray((x - (x.min() + x.max()) / 2 + 1j * (y - y.min())) / extent + WIDTH / 2)


def _strongest(links: Sequence[Link]) -> Iterator[Link]:
    drawn: Counter[int] = Counter()
    for link in sorted(links, key=lambda link: -link.matches):
        if min(drawn[link.first], drawn[link.second]) < LINKS_PER_PHOTO:
            drawn.update(link[:2])
            yield link


def _xy(place: complex) -> str:
    return f"{place.real:.0f} {place.imag:.0f}"
