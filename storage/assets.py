"""Immutable bytes, named by their SHA-256."""

import hashlib
import re
from pathlib import Path

import msgspec

from slackwater.storage.errors import DataError
from slackwater.storage.files import Files, publish

# A file costs two syncs, where a row shares one commit with its whole group.
MAX_INLINE_BYTES = 32 * 1024
_DIGEST = re.compile("[0-9a-f]{64}")


class Asset(msgspec.Struct, frozen=True, omit_defaults=True):
    """Names stored bytes. Small ones travel inside it; the rest are files of the project."""

    digest: str
    inline: bytes | None = None


class Assets:
    """The assets of one project."""

    def __init__(self, project: Path, files: Files) -> None:
        self.folder = project / "assets"
        self._files = files
        self._checked: set[str] = set()

    def put(self, data: bytes) -> Asset:
        """Stores `data`. Once this returns, a row may name the asset."""
        if len(data) <= MAX_INLINE_BYTES:
            return Asset(hashlib.sha256(data).hexdigest(), data)
        return self.put_file(data)

    def put_file(self, data: bytes) -> Asset:
        digest = hashlib.sha256(data).hexdigest()
        publish(self._files, self.folder / digest, data)
        return Asset(digest)

    def get(self, asset: Asset) -> memoryview:
        """A private, writable view of the asset's bytes."""
        if asset.inline is not None:
            return memoryview(bytearray(asset.inline))
        path = self.folder / asset.digest
        if not self.is_digest(asset.digest):
            raise DataError(f"{asset.digest!r} names no asset")
        if asset.digest not in self._checked:
            if not self.is_whole(asset.digest):
                # Opening a project always notices a missing file, but hashes only so many.
                self.remove(asset.digest)
                raise DataError(f"{path} is missing or damaged: run again to compute it anew")
            self._checked.add(asset.digest)
        return self._files.read(path)

    def is_whole(self, digest: str) -> bool:
        try:
            return hashlib.sha256(self._files.read(self.folder / digest)).hexdigest() == digest
        except FileNotFoundError:
            return False

    def listing(self) -> dict[str, int]:
        """The size of each file in the folder, asset or not."""
        return self._files.sizes(self.folder)

    def remove(self, name: str) -> None:
        self._checked.discard(name)
        self._files.remove(self.folder / name)

    @staticmethod
    def is_digest(name: str) -> bool:
        return bool(_DIGEST.fullmatch(name))
