"""Identifies what a latency profile depends on: the model, server, device and driver."""

import hashlib
import json
from pathlib import Path
from typing import NamedTuple

import anyio.to_thread
from google.protobuf.json_format import MessageToDict

from slackwater.actors.ports.linux import processor_name
from slackwater.errors import UsageError
from slackwater.gateway.model_description import ModelDescription
from slackwater.gateway.nvidia_cards import nvidia_cards
from slackwater.gateway.settings import ProfileIdentity, TritonSettings

DIGEST_LENGTH = 16  # hex digits; enough to tell versions apart, but no defence against forgery


class Hardware(NamedTuple):
    """The device that Triton runs on, and its driver's version. None means unknown."""

    device: str | None = None
    driver: str | None = None


async def detect_hardware(settings: TritonSettings) -> Hardware:
    # The protocol does not name the device, so a remote server's device stays unknown.
    if not settings.is_local:
        return Hardware()
    if cards := await nvidia_cards():
        return Hardware(", ".join(card.name for card in cards), cards[0].driver)
    return Hardware(processor_name(), "none")  # a CPU has no driver, whereas None means unknown


async def identify(
    settings: TritonSettings, model: ModelDescription, hardware: Hardware
) -> ProfileIdentity:
    """Describes the current setup of a model, for comparison with that of its profile."""
    described = json.dumps(list(map(MessageToDict, (model.metadata, model.config))), sort_keys=True)
    files = None
    if settings.repository:
        folder = Path(settings.repository, model.metadata.name)
        # Weights take long to hash, so a shutdown abandons the thread instead of waiting for it.
        files = await anyio.to_thread.run_sync(_digest_of_files, folder, abandon_on_cancel=True)
    return ProfileIdentity(
        model=hashlib.sha256(described.encode()).hexdigest()[:DIGEST_LENGTH],
        files=files,
        server=f"{model.server.name} {model.server.version}",
        device=hardware.device,
        driver=hardware.driver,
    )


def compare(recorded: ProfileIdentity, current: ProfileIdentity) -> tuple[list[str], list[str]]:
    """Returns a message for each field that has changed, and the fields unknown on either side."""
    parts = {
        part: (getattr(recorded, part), getattr(current, part))
        for part in ProfileIdentity.__struct_fields__
    }
    # The files are hashed only if `triton.repository` is set. If neither side has a digest, the
    # user has opted out, so the field is not reported as unknown.
    if parts["files"] == (None, None):
        del parts["files"]
    unknown = [part for part, values in parts.items() if None in values]
    changed = [
        f"{part} was {old} and is {new}"
        for part, (old, new) in parts.items()
        if old != new and part not in unknown
    ]
    return changed, unknown


def _digest_of_files(folder: Path) -> str:
    """Hashes the files in a model's version folders.

    config.pbtxt is left out because `ProfileIdentity.model` covers it, and `__pycache__` because
    Python may rewrite that at any time.
    """
    digest = hashlib.sha256()
    try:
        for version in sorted(entry for entry in folder.iterdir() if entry.is_dir()):
            for path in sorted(version.rglob("*")):
                if path.is_file() and "__pycache__" not in path.parts:
                    with path.open("rb") as file:
                        digest.update(bytes(path.relative_to(folder)))
                        digest.update(hashlib.file_digest(file, "sha256").digest())
    except OSError as error:
        problem = f"triton.repository: {error.filename}: {error.strerror}"
        raise UsageError(
            f"{problem} (name Triton's model folder, or remove the setting)"
        ) from error
    return digest.hexdigest()[:DIGEST_LENGTH]
