"""Filling in `report.html`, which names no folder, place or camera."""

import base64
from collections import Counter
from collections.abc import Sequence, Sized
from pathlib import Path

from slackwater.pages import page
from slackwater.photos.outputs.layout import REPORT_NAME
from slackwater.photos.outputs.model import LoadedModel
from slackwater.photos.outputs.project import Read, load_model, writing
from slackwater.photos.outputs.replacing import update_signed
from slackwater.photos.report.advice import Advice, advise
from slackwater.photos.report.findings import SIGNATURE, Effort, Findings, Shot, stamp_line
from slackwater.photos.report.thumbnails import thumbnails
from slackwater.photos.report.view import encode_views
from slackwater.photos.report.view_graph import draw_view_graph
from slackwater.storage.files import Disk

MAX_ADVICE = 12  # about one trip's worth; the table has each photo's own reason
MAX_EAGER_THUMBNAILS = 200  # more would hold the page up, so they load as it scrolls

_HEADINGS = "Photo", "Verdict", "Overlaps", "Matches", "Points", "Error (px)", "Focal (px)"
_ADVICE = {
    "apart": "Shoot between {first} and {second}, to join {model} to the rest. {shared}.",
    "unplaced": "Shoot between {first} and {second}, a step to the side, to place the first. "
    "{shared}.",
    "unmatched": "Nothing leads to {first}{more}. Shoot a series from {second}, each photo sharing "
    "two thirds of the last one's view. Or <code>--forget</code> what shows another scene.",
    "weak": "Shoot between {first} and {second}: the model hangs on their {matches} matches.",
}


def write_report(project: Path, findings: Findings, read: Read) -> None:
    shots = findings.shots
    photos = {shot.photo.digest: shot.photo for shot in shots if shot.photo and shot.is_mapped}
    index = {shot.photo.digest: i for i, shot in enumerate(shots) if shot.photo and shot.is_mapped}
    models = [load_model(model, photos, read) for model in findings.models]
    members = [[index[digest] for digest in model.photos] for model in findings.models]
    placed = [(own, model.centres()) for own, model in zip(members, models, strict=True)]
    data = page.fill(
        page.source(__name__, "report.html"),
        stamp=stamp_line(findings.stamp),
        summary=_summary(models, len(shots)),
        views=encode_views(models, members),
        advice=_advice(shots, advise(shots, findings.links)),
        graph=draw_view_graph(shots, findings.links, placed),
        efforts=_efforts(findings.efforts),
        scripts=page.source(__name__, "photos.js") + page.source(__name__, "view.js"),
        headings="".join(f"<th><button>{heading}</button></th>" for heading in _HEADINGS),
        photos=_photos(
            findings, _measures(models, members), thumbnails(shots, read, findings.thumbnails)
        ),
    )
    with writing(project):
        update_signed(Disk(), project / REPORT_NAME, data, SIGNATURE.encode())


def _summary(models: Sequence[LoadedModel], shots: int) -> str:
    registered = sum(len(model.names) for model in models)
    figures = [("Photos registered", f"{registered:,} of {shots:,}")]
    if not models:
        return page.figures(figures)
    if len(models) > 1:
        figures.append(("Separate models", str(len(models))))
    largest, which = models[0], " in sparse/0" if len(models) > 1 else ""
    figures += [
        (f"Points{which}", f"{len(largest.points):,}"),
        (f"Photos per point{which}", f"{len(largest.xy) / max(len(largest.points), 1):.1f}"),
        (f"Reprojection error{which}", f"{largest.reprojection_px:.2f} px"),
    ]
    return page.figures(figures)


def _advice(shots: Sequence[Shot], advice: Sequence[Advice]) -> str:
    def link(shot: int) -> str:
        return f'<a href="#shot-{shot}">{page.text(shots[shot].name)}</a>'

    # The same words would serve each of these, so the first stands for all.
    unmatched = [each for each in advice if each.why == "unmatched"]
    advice = [each for each in advice if each.why != "unmatched" or each is unmatched[0]]
    lines = [
        _ADVICE[why].format(
            first=link(first),
            second=link(second),
            model=f"sparse/{shots[first].model}",
            matches=matches,
            more=_more(unmatched),
            shared=f"They share {matches:,} matches" if matches else "They share no match yet",
        )
        for why, first, second, matches in advice[:MAX_ADVICE]
    ]
    if len(advice) > MAX_ADVICE:
        lines.append(f"There are {len(advice) - MAX_ADVICE:,} more such places.")
    if unusable := [index for index, shot in enumerate(shots) if not shot.is_mapped]:
        lines.append(f"{link(unusable[0])}{_more(unusable)} could not be used: the table says why.")
    if not any(shot.model is not None for shot in shots):
        lines.insert(0, "There is no model. Take each photo a step to the side of the last.")
    lines = lines or ["Nothing: the photos hold together."]
    return "".join(f"<li><p>{line}</p></li>\n" for line in lines)


def _more(named_by_first: Sized) -> str:
    return f" and {len(named_by_first) - 1:,} more" if len(named_by_first) > 1 else ""


def _efforts(efforts: Sequence[Effort]) -> str:
    longest = max((effort.seconds for effort in efforts), default=0) or 1
    return "".join(
        page.row(
            [
                stage,
                f"{items:,}" if items else "reused",
                f"{seconds:,.2f}",
                f'<div class="bar" style="width: {seconds / longest:.1%}"></div>',
            ]
        )
        for stage, items, seconds in efforts
    )


def _measures(
    models: Sequence[LoadedModel], members: Sequence[Sequence[int]]
) -> dict[int, list[str]]:
    """For each registered shot, its cells of points, error and focal length."""
    return {
        shot: [f"{points:,}", f"{error:.2f}", f"{model.cameras[camera].parameters[0]:,.0f}"]
        for model, own in zip(models, members, strict=True)
        for shot, camera, points, error in zip(
            own, model.camera_of_photo, *model.by_photo(), strict=True
        )
    }


def _photos(
    findings: Findings, measures: dict[int, list[str]], jpegs: Sequence[bytes | None]
) -> str:
    """Those that need attention come first."""
    partners: Counter[int] = Counter()
    matches: Counter[int] = Counter()
    for link in findings.links:
        partners.update(link[:2])
        matches.update(dict.fromkeys(link[:2], link.matches))
    loading = "lazy" if len(jpegs) > MAX_EAGER_THUMBNAILS else "eager"
    rows: dict[str, list[str]] = {"bad": [], "doubt": [], "good": []}
    for index, (shot, jpeg) in enumerate(zip(findings.shots, jpegs, strict=True)):
        source = jpeg and f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}"
        remark = f"<br><small>{page.text(shot.remark)}</small>" if shot.remark else ""
        where = f" in sparse/{shot.model}" if shot.model else ""
        cells = [
            f'<img loading="{loading}" alt="" src="{source}">' if source else "",
            page.text(shot.name) + remark,
            f'<span class="{shot.style}">{shot.verdict}</span>{where}',
            *(f"{count[index]:,}" if shot.is_mapped else "" for count in (partners, matches)),
            *measures.get(index, [""] * 3),
        ]
        rows[shot.style].append(page.row(cells, f' id="shot-{index}"'))
    return "".join(row for group in rows.values() for row in group)
