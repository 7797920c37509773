"""Immutable bytes, named by their SHA-256."""

import hashlib
from pathlib import Path

import msgspec

from slackwater.storage.errors import DataError
from slackwater.storage.files import Files, publish

# A file costs two syncs, where a row shares one commit with its whole group.
MAX_INLINE_BYTES = 32 * 1024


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
        try:
            data = self._files.read(path)
        except (FileNotFoundError, ValueError) as error:
            raise DataError(f"{path}: the asset is missing or empty") from error
        if asset.digest not in self._checked:
            if hashlib.sha256(data).hexdigest() != asset.digest:
                raise DataError(f"{path}: the asset no longer has the bytes that were stored")
            self._checked.add(asset.digest)
        return data
