"""Parameters, items and results as MessagePack. Stored bytes are data, and never select code."""

from pathlib import PurePath
from typing import Any, TypeVar

import msgspec

T = TypeVar("T")


def _to_builtin(value: Any) -> object:
    if isinstance(value, PurePath):
        return str(value)
    if getattr(value, "shape", None) == ():  # a NumPy scalar
        return value.item()
    raise TypeError(
        f"a {type(value).__name__} cannot be stored: use plain data, a dataclass or a "
        "msgspec struct, and Work.save for arrays"
    )


def _from_builtin(type: type, value: Any) -> object:
    if issubclass(type, PurePath):
        return type(value)
    raise TypeError(f"stored data cannot become a {type.__name__}")


# Equal values give equal bytes, whatever order a dict or set was filled in.
_ENCODER = msgspec.msgpack.Encoder(enc_hook=_to_builtin, order="deterministic")
# Only string keys can be sorted, and a result's own order may mean something.
_ORDER_KEEPING_ENCODER = msgspec.msgpack.Encoder(enc_hook=_to_builtin)


def encode(value: object) -> bytes:
    return _ORDER_KEEPING_ENCODER.encode(value)


def encode_canonically(value: object) -> bytes:
    return _ENCODER.encode(value)


def decode(data: bytes, type: type[T]) -> T:
    return msgspec.msgpack.decode(data, type=type, dec_hook=_from_builtin)
