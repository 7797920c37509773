"""What a model's runtimes depend on: the model, the server, the device and its driver."""

import hashlib
import json
from pathlib import Path
from typing import NamedTuple

import anyio.to_thread
from google.protobuf.json_format import MessageToDict

from slackwater.actors.ports.linux import processor_name
from slackwater.errors import UsageError
from slackwater.gateway.models import Model
from slackwater.gateway.nvidia_cards import nvidia_cards
from slackwater.gateway.settings import Identity, TritonServer

DIGEST_LENGTH = 16  # it tells versions apart, and is no defence against forgery


class Hardware(NamedTuple):
    """What is not known is None."""

    device: str | None = None
    driver: str | None = None


async def hardware_of(settings: TritonServer) -> Hardware:
    # The protocol does not name the device, so that of another machine stays unknown.
    if not settings.is_local:
        return Hardware()
    if cards := await nvidia_cards():
        return Hardware(", ".join(card.name for card in cards), cards[0].driver)
    return Hardware(processor_name(), "none")


async def identify(settings: TritonServer, model: Model, hardware: Hardware) -> Identity:
    described = json.dumps(list(map(MessageToDict, (model.metadata, model.config))), sort_keys=True)
    files = None
    if settings.repository:
        folder = Path(settings.repository, model.metadata.name)
        # Weights take long to read, and a signal must not wait for them.
        files = await anyio.to_thread.run_sync(_digest_of_files, folder, abandon_on_cancel=True)
    return Identity(
        model=hashlib.sha256(described.encode()).hexdigest()[:DIGEST_LENGTH],
        files=files,
        server=f"{model.server.name} {model.server.version}",
        device=hardware.device,
        driver=hardware.driver,
    )


def compare(then: Identity, now: Identity) -> tuple[list[str], list[str]]:
    """The parts that differ, and those that are unknown. To be unknown is not to match."""
    parts = {part: (getattr(then, part), getattr(now, part)) for part in Identity.__struct_fields__}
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
    """Triton's configuration is in the model's digest, and Python writes its caches as it likes."""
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
        raise UsageError(f"{problem} (name Triton's model folder, or remove it)") from error
    return digest.hexdigest()[:DIGEST_LENGTH]
