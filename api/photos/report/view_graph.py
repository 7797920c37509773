"""The view graph as SVG: a top view of each model's cameras, then the photos in no model.

A position on the page is a complex number, x + iy, with y down.
"""

import html
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from slackwater.photos.report.advice import WEAK_MATCHES
from slackwater.photos.report.content import PhotoRow, ViewGraphEdge

# In SVG units. The photos that are in no model are drawn as a grid of dots, `SPACING` apart.
WIDTH, MARGIN, SPACING = 1000, 28, 20
MAX_HEIGHT = 420  # of the largest model's top view
# Only each photo's strongest edges are drawn. More would fill the picture, and slow the page down.
EDGES_PER_PHOTO = 6
# How far an edge curves, as a share of its length. Straight edges would hide each other where the
# cameras stood in a line.
BEND = 0.15
MAX_BENT_LENGTH = 200  # a longer edge bends no further than one of this length
MANY_PHOTOS = 200  # from this number on, the dots are smaller


def draw_view_graph(
    rows: Sequence[PhotoRow],
    edges: Sequence[ViewGraphEdge],
    rows_of_models: Sequence[Sequence[int]],
    centres_of_models: Sequence[NDArray[np.float64]],
) -> str:
    """Draws a dot for each photo, which links to its row `#photo-N`.

    The last two arguments have, for each model, its photos' row indices and (n, 3) camera centres.
    """
    positions: dict[int, complex] = {}
    labels, top = [], 0.0
    for number, indices in enumerate(rows_of_models):
        size = math.sqrt(len(indices) / len(rows_of_models[0]))
        dots = _top_view(centres_of_models[number], size)
        labels.append((f"sparse/{number}", top))
        positions.update(zip(indices, (dots + (top + 2 * MARGIN) * 1j).tolist(), strict=True))
        top += dots.imag.max() + 3 * MARGIN
    if unplaced := [i for i, row in enumerate(rows) if row.reached_mapper and row.model is None]:
        labels.append(("in no model", top))
        for count, index in enumerate(unplaced):
            line, column = divmod(count, (WIDTH - 2 * MARGIN) // SPACING)
            positions[index] = complex(MARGIN + column * SPACING, top + 2 * MARGIN + line * SPACING)
        top = positions[unplaced[-1]].imag + MARGIN

    paths = defaultdict(list)
    for first, second, matches in _strongest_edges(edges):
        style = "weak" if matches < WEAK_MATCHES else "strong"
        paths[style].append(_curve(positions[first], positions[second]))
    radius = 6 if len(positions) < MANY_PHOTOS else 3.5
    parts = [f'<text x="{MARGIN / 2}" y="{y + MARGIN:.0f}">{label}</text>' for label, y in labels]
    parts += [f'<path class="{style}" d="{"".join(paths[style])}"/>' for style in sorted(paths)]
    parts += [
        f'<a href="#photo-{index}" tabindex="-1" aria-label="{html.escape(rows[index].name)}">'
        f'<circle class="{rows[index].css_class}" r="{radius}" '
        f'cx="{position.real:.0f}" cy="{position.imag:.0f}"/></a>'
        for index, position in positions.items()
    ]
    return (
        f'<svg viewBox="0 0 {WIDTH} {top:.0f}" aria-label="The view graph">{"".join(parts)}</svg>'
    )


def _top_view(centres: NDArray[np.float64], size: float) -> NDArray[np.complex128]:
    """Projects (n, 3) centres onto their principal plane. At `size` 1 they fill the picture."""
    centred = centres - centres.mean(axis=0)
    normal, _, widest = np.linalg.eigh(centred.T @ centred).eigenvectors.T
    widest, normal = widest * math.copysign(1, widest[0]), normal * math.copysign(1, normal[2])
    x, y = centred @ widest, centred @ np.cross(widest, normal)
    extent = max(np.ptp(x) / (WIDTH - 2 * MARGIN), np.ptp(y) / MAX_HEIGHT) / size or 1.0
    return np.asarray((x - (x.min() + x.max()) / 2 + 1j * (y - y.min())) / extent + WIDTH / 2)


def _strongest_edges(edges: Sequence[ViewGraphEdge]) -> Iterator[ViewGraphEdge]:
    drawn: Counter[int] = Counter()
    for edge in sorted(edges, key=lambda edge: -edge.matches):
        if min(drawn[edge.first], drawn[edge.second]) < EDGES_PER_PHOTO:
            drawn.update((edge.first, edge.second))
            yield edge


def _curve(one: complex, other: complex) -> str:
    """SVG path data for a quadratic curve between two positions, which bends upwards."""
    start, end = sorted((one, other), key=lambda position: position.real)
    offset = BEND * 1j * (end - start) / max(1, abs(end - start) / MAX_BENT_LENGTH)
    return f"M{_xy(start)}Q{_xy((start + end) / 2 - offset)} {_xy(end)}"


def _xy(position: complex) -> str:
    return f"{position.real:.0f} {position.imag:.0f}"
