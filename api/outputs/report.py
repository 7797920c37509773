"""Filling in `report.html`: one page that needs no network and names no folder."""

import html
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from string import Template

from slackwater.outputs.model import LoadedModel
from slackwater.outputs.view import encode_view


def render_report(models: Sequence[LoadedModel], left_out: Mapping[str, str]) -> bytes:
    """The page for models, largest first, and for the reason by name of each photo in none."""
    template = Template(Path(__file__).with_suffix(".html").read_text(encoding="utf-8"))
    page = template.substitute(
        summary=_summary(models, len(left_out)),
        view=encode_view(models[0]),
        left_out=_table("Left out", "reasons", ["Photo", "Reason"], sorted(left_out.items())),
        photos="".join(_photos(number, model) for number, model in enumerate(models)),
    )
    return page.encode(errors="backslashreplace")


def _summary(models: Sequence[LoadedModel], left_out: int) -> str:
    registered = sum(len(model.names) for model in models)
    figures = [("Photos registered", f"{registered:,} of {registered + left_out:,}")]
    if len(models) > 1:
        figures.append(("Separate models", str(len(models))))
    largest, which = models[0], " in sparse/0" if len(models) > 1 else ""
    figures += [
        (f"Points{which}", f"{len(largest.points):,}"),
        (f"Photos per point{which}", f"{len(largest.xy) / max(len(largest.points), 1):.1f}"),
        (f"Reprojection error{which}", f"{largest.reprojection_px:.2f} px"),
    ]
    return "".join(f"<div><dt>{label}</dt><dd>{value}</dd></div>" for label, value in figures)


def _photos(number: int, model: LoadedModel) -> str:
    focals = [model.cameras[camera].parameters[0] for camera in model.camera_of_photo]
    photos = zip(model.names, model.camera_of_photo, focals, *model.by_photo(), strict=True)
    rows = [
        (name, str(camera + 1), f"{focal:,.1f}", f"{observations:,}", f"{error:.2f}")
        for name, camera, focal, observations, error in sorted(photos)
    ]
    headings = ["Photo", "Camera", "Focal length (px)", "Observations", "Mean error (px)"]
    return _table(f"Photos in sparse/{number}", "figures", headings, rows)


def _table(title: str, style: str, headings: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    if not rows:
        return ""
    body = "".join(_row("td", row) for row in rows)
    return f'<h2>{title}</h2>\n<table class="{style}">\n{_row("th", headings)}{body}</table>\n'


def _row(tag: str, cells: Iterable[str]) -> str:
    return f"<tr>{''.join(f'<{tag}>{html.escape(cell)}</{tag}>' for cell in cells)}</tr>\n"
