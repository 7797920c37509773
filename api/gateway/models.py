"""What Triton says of a model, and whether a stream can be served by it."""

from typing import Any, NamedTuple

import anyio

from slackwater.actors.ports.triton import Triton
from slackwater.actors.ports.triton.errors import TritonError
from slackwater.errors import MachineError, UsageError

ANSWER_DEADLINE_S = 5.0  # for all that is not inference


class Model(NamedTuple):
    """Triton's `ModelMetadataResponse`, `ModelConfig` and `ServerMetadataResponse`."""

    metadata: Any
    config: Any
    server: Any


async def describe(triton: Triton, name: str) -> Model:
    """Raises `MachineError` if Triton lacks the model, and `UsageError` if no stream may use it."""
    try:
        with anyio.fail_after(ANSWER_DEADLINE_S):
            metadata = await triton.ask("ModelMetadata", name=name)
            config = (await triton.ask("ModelConfig", name=name)).config
            stateful = await _stateful_part(triton, config)
            server = await triton.ask("ServerMetadata")
    except (TritonError, TimeoutError) as error:
        problem = f"Triton at {triton.address} does not serve {name} ({str(error) or 'no answer'})"
        raise MachineError(f"{problem}: start it with that model loaded") from error
    if stateful:
        raise UsageError(
            f"the model {name} cannot be served, as {stateful} keeps state between requests "
            "(sequence_batching), and a stream may drop any of them: pass the state as a tensor"
        )
    return Model(metadata, config, server)


async def _stateful_part(triton: Triton, config: Any) -> str | None:
    """The name of the model itself, or of a step of its ensemble at any depth."""
    # An iterative sequence is the steps of a single request.
    if config.HasField("sequence_batching") and not config.sequence_batching.iterative_sequence:
        return str(config.name)
    for step in config.ensemble_scheduling.step:
        version = str(step.model_version) if step.model_version > 0 else ""
        part = await triton.ask("ModelConfig", name=step.model_name, version=version)
        if stateful := await _stateful_part(triton, part.config):
            return stateful
    return None
