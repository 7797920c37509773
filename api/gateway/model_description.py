"""Fetches a model's description from Triton, and refuses models that keep state between calls."""

from typing import Any, NamedTuple

import anyio

from slackwater.actors.ports.triton import Triton
from slackwater.actors.ports.triton.errors import TritonError
from slackwater.errors import MachineError, UsageError

CONTROL_CALL_TIMEOUT_S = 5.0  # for every call to Triton other than inference


class ModelDescription(NamedTuple):
    """Triton's `ModelMetadataResponse`, `ModelConfig` and `ServerMetadataResponse`."""

    metadata: Any
    config: Any
    server: Any


async def describe_model(triton: Triton, name: str) -> ModelDescription:
    """Fetches a model's description.

    Raises `MachineError` if Triton does not serve the model, and `UsageError` if it is stateful.
    """
    try:
        with anyio.fail_after(CONTROL_CALL_TIMEOUT_S):
            metadata = await triton.ask("ModelMetadata", name=name)
            config = (await triton.ask("ModelConfig", name=name)).config
            stateful = await _find_stateful_model(triton, config)
            server = await triton.ask("ServerMetadata")
    except (TritonError, TimeoutError) as error:
        problem = f"Triton at {triton.address} does not serve {name} ({str(error) or 'no answer'})"
        raise MachineError(f"{problem}: start it with that model loaded") from error
    if stateful:
        raise UsageError(
            f"the model {name} cannot be served, as {stateful} keeps state between requests "
            "(sequence_batching), and a stream may drop any request: pass the state as a tensor"
        )
    return ModelDescription(metadata, config, server)


async def _find_stateful_model(triton: Triton, config: Any) -> str | None:
    """Names the model, or a step of its ensemble at any depth, that uses `sequence_batching`."""
    # With `iterative_sequence`, Triton keeps state only within a single request, which is safe.
    if config.HasField("sequence_batching") and not config.sequence_batching.iterative_sequence:
        return str(config.name)
    for step in config.ensemble_scheduling.step:
        version = str(step.model_version) if step.model_version > 0 else ""
        part = await triton.ask("ModelConfig", name=step.model_name, version=version)
        if stateful := await _find_stateful_model(triton, part.config):
            return stateful
    return None
