"""Checking the selectors of `intrinsics` against a call's photos, before anything is computed."""

from msgspec.structs import replace

from slackwater.errors import UsageError
from slackwater.kinds.builtin.mapping import given_intrinsics
from slackwater.kinds.builtin.photo_list.results import Entries
from slackwater.photos.options import OptionChanges, Options, lens_option
from slackwater.vision.cameras.intrinsics import parse_all


def check_selectors(entries: Entries, options: Options, changes: OptionChanges) -> None:
    """Refuses a selector of this call that matches no photo, and any two that match one photo."""
    lenses = parse_all(options.intrinsics)
    if not any(lens.selector for lens in lenses):
        return
    photos = [
        replace(entry.photo, name=entry.name, scan_set=entry.scan_set)
        for entry in entries.values()
        if entry.role == "used" and entry.photo
    ]
    given_intrinsics.check_selectors_match(parse_all(changes.intrinsics), photos)
    try:
        given_intrinsics.assign(lenses, photos)
    except UsageError as error:
        raise UsageError(f"{error}{remembered_note(options, changes)}") from None


def remembered_note(options: Options, changes: OptionChanges) -> str:
    """The end of a refusal, which names the lenses that come from an earlier call, if any do."""
    given = parse_all(changes.intrinsics)
    earlier = lens_option(lens for lens in parse_all(options.intrinsics) if lens not in given)
    if earlier is None:
        return ""
    return (
        f"; the project remembers {Options(intrinsics=earlier).as_flags()} from an earlier call: "
        "give other intrinsics, or --reset-options"
    )
