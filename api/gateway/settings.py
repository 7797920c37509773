"""The gateway's configuration: a runtime's `Config`, plus tables for the listeners and Triton."""

import os
from pathlib import Path
from typing import Annotated, Self

from msgspec import Meta, field
from msgspec.structs import replace

from slackwater.actors.ports.address import Address
from slackwater.actors.terms.config import Config
from slackwater.actors.terms.settings import MillisecondsOrZero, Settings, byte_count
from slackwater.actors.terms.streams import Name
from slackwater.errors import UsageError

MAX_MESSAGE_BYTES = 2**31 - 1  # protobuf's limit
MAX_OPEN_REQUESTS = 65_536
CREDENTIAL_KEYS = ("certificate", "private_key", "client_ca", "token_file")

FilePath = Annotated[str, Meta(min_length=1, pattern=r"^[^\x00]*$")]
"""A path, relative to the folder of the configuration file."""


class ListenerSettings(Settings, frozen=True, kw_only=True):
    """The `[gateway]` table. Credentials apply to both the gRPC and the metrics listener."""

    listen: str = "127.0.0.1:8101"
    """The address of the gRPC listener."""
    metrics: str = "127.0.0.1:8102"
    """The address of the HTTP listener for Prometheus."""
    certificate: FilePath | None = None
    private_key: FilePath | None = None
    client_ca: FilePath | None = None
    """The authority that must have signed each client's certificate (mutual TLS)."""
    token_file: FilePath | None = None
    """A file with the bearer token that clients must send."""
    max_message_size: int | str = "64MiB"
    max_open_requests: Annotated[int, Meta(ge=1, le=MAX_OPEN_REQUESTS)] = 256
    shared_memory: bool = True
    """Lets clients on loopback pass tensors in shared memory.

    Turn it off behind a proxy on this machine, which makes every client appear to be on loopback.
    """
    drain_ms: MillisecondsOrZero = 10_000.0
    """How long a shutdown waits for the open requests."""

    @property
    def max_message_bytes(self) -> int:
        return byte_count(self.max_message_size, "max_message_size")

    def check(self) -> None:
        if not 0 < self.max_message_bytes <= MAX_MESSAGE_BYTES:
            raise UsageError("max_message_size: give a size above 0 and below 2GiB")
        if bool(self.certificate) != bool(self.private_key):
            raise UsageError("private_key: give certificate and private_key together, or neither")
        if self.client_ca and not self.certificate:
            raise UsageError("client_ca: it needs TLS: add certificate and private_key")
        if self.listen == self.metrics:
            raise UsageError("metrics: it is the same as listen: give it a port of its own")
        is_secured = self.certificate and (self.client_ca or self.token_file)
        for key in ("listen", "metrics"):
            address = Address.parse(getattr(self, key), key)
            if not (address.is_loopback or is_secured):
                raise UsageError(
                    f"{key}: other machines could reach {address}: add certificate and "
                    "private_key, with client_ca or token_file, or listen on 127.0.0.1"
                )


class TritonSettings(Settings, frozen=True, kw_only=True):
    """The `[triton]` table."""

    address: str = "127.0.0.1:8001"
    repository: FilePath | None = None
    """Triton's model folder. If it is given, `ProfileIdentity.files` hashes the model's files."""
    samples: dict[Name, FilePath] = {}
    """Maps a model to an .npz file of inputs, which profiling uses instead of zeros."""

    @property
    def is_local(self) -> bool:
        return Address.parse(self.address, "address").is_loopback

    def check(self) -> None:
        Address.parse(self.address, "address")


class ProfileIdentity(Settings, frozen=True, kw_only=True):
    """The setup on which a model's latencies (its profile) were measured. None means unknown."""

    model: str
    """A digest of the model's metadata and configuration."""
    files: str | None = None
    """A digest of the model's files."""
    server: str
    device: str | None = None
    driver: str | None = None


class GatewayConfig(Config, frozen=True, kw_only=True):
    gateway: ListenerSettings = field(default_factory=ListenerSettings)
    triton: TritonSettings | None = None
    profiles: dict[Name, ProfileIdentity] = {}
    """The setup on which each model's latencies were measured. `slackwater calibrate` writes it."""

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Reads a TOML file, and resolves the paths in it against the file's folder."""
        config, folder = super().load(path), Path(path).absolute().parent

        def absolute(file: str | None) -> str | None:
            return file and str(folder / file)

        credentials = {key: absolute(getattr(config.gateway, key)) for key in CREDENTIAL_KEYS}
        triton = config.triton and replace(
            config.triton,
            repository=absolute(config.triton.repository),
            samples={model: absolute(file) for model, file in config.triton.samples.items()},
        )
        return replace(config, gateway=replace(config.gateway, **credentials), triton=triton)

    @property
    def required_triton(self) -> TritonSettings:
        """The `[triton]` table. Raises `UsageError` if the file has none."""
        if self.triton is None:
            raise UsageError('triton: it is missing: add [triton] with address = "127.0.0.1:8001"')
        return self.triton

    def check(self) -> None:
        super().check()
        if self.triton is None:
            return
        if not self.streams:
            raise UsageError("streams: there is none: add a table such as [streams.detector]")
        if self.triton.address == self.gateway.listen:
            raise UsageError("gateway.listen: it is Triton's address: give it a port of its own")
        for name in (name for name, stream in self.streams.items() if stream.generative):
            raise UsageError(
                f"streams.{name}.generative: the gateway does not support it: remove it"
            )
        # Unlike `models_in_use`, this includes the variants that `min_quality` rules out.
        declared = {variant.model for s in self.streams.values() for variant in s.variants}
        for table, models in (("profiles", self.profiles), ("triton.samples", self.triton.samples)):
            for model in sorted(models.keys() - declared - set(self.models_in_use())):
                raise UsageError(f"{table}.{model}: no stream uses this model: remove it")
