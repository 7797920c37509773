"""Slackwater shares one machine between live inference streams and durable batch tasks."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from slackwater.actors.client.runtime import Runtime as Runtime
    from slackwater.actors.client.task import Task as Task
    from slackwater.actors.ports.backend import Backend as Backend
    from slackwater.actors.ports.backend import Call as Call
    from slackwater.actors.ports.backend import EndUnknownError as EndUnknownError
    from slackwater.actors.ports.backend import UncountedError as UncountedError
    from slackwater.actors.terms.config import Config as Config
    from slackwater.actors.terms.finished import Count as Count
    from slackwater.actors.terms.requests import Generation as Generation
    from slackwater.actors.terms.requests import Inference as Inference
    from slackwater.actors.terms.requests import Piece as Piece
    from slackwater.actors.terms.requests import RefusedError as RefusedError
    from slackwater.actors.terms.streams import Generative as Generative
    from slackwater.actors.terms.streams import MissBudget as MissBudget
    from slackwater.actors.terms.streams import Stream as Stream
    from slackwater.actors.terms.streams import Variant as Variant
    from slackwater.actors.terms.tasks import TaskError as TaskError
    from slackwater.actors.terms.tasks import TaskInfo as TaskInfo
    from slackwater.errors import DataError as DataError
    from slackwater.errors import MachineError as MachineError
    from slackwater.errors import SlackwaterError as SlackwaterError
    from slackwater.errors import UsageError as UsageError
    from slackwater.kinds.contract import Checkpoint as Checkpoint
    from slackwater.kinds.contract import Estimate as Estimate
    from slackwater.kinds.contract import Inputs as Inputs
    from slackwater.kinds.contract import Item as Item
    from slackwater.kinds.contract import Job as Job
    from slackwater.kinds.contract import Kind as Kind
    from slackwater.kinds.contract import Pause as Pause
    from slackwater.kinds.contract import Work as Work
    from slackwater.opening import open_runtime as open_runtime
    from slackwater.photos.reconstruction import reconstruct as reconstruct
    from slackwater.photos.summary import NoModelError as NoModelError
    from slackwater.photos.summary import Summary as Summary
    from slackwater.storage.assets import Asset as Asset

# Every worker and every command imports this package, so a name loads only when it is used.
_NAMES = {
    "actors.client.task": ["Task"],
    "actors.ports.backend": ["Backend", "Call", "EndUnknownError", "UncountedError"],
    "actors.terms.finished": ["Count"],
    "actors.terms.requests": ["Generation", "Inference", "Piece", "RefusedError"],
    "actors.terms.streams": ["Generative", "MissBudget", "Stream", "Variant"],
    "actors.client.runtime": ["Runtime"],
    "actors.terms.config": ["Config"],
    "actors.terms.tasks": ["TaskError", "TaskInfo"],
    "kinds.contract": ["Checkpoint", "Estimate", "Inputs", "Item", "Job", "Kind", "Pause", "Work"],
    "opening": ["open_runtime"],
    "photos.reconstruction": ["reconstruct"],
    "photos.summary": ["NoModelError", "Summary"],
    "storage.assets": ["Asset"],
    "errors": ["DataError", "MachineError", "SlackwaterError", "UsageError"],
}
_MODULES = {name: module for module, names in _NAMES.items() for name in names}

if not TYPE_CHECKING:
    __all__ = sorted(_MODULES)

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'slackwater' has no attribute {name!r}")
        globals()[name] = getattr(importlib.import_module(f"slackwater.{_MODULES[name]}"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return __all__
