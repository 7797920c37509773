"""Measures the latency of Triton's models, alone and in pairs, with the gateway's own client."""

import zipfile
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, NamedTuple

import anyio
import numpy as np
from numpy.typing import NDArray
from tritonclient.utils import triton_to_np_dtype

from slackwater.actors.ports.backend import Call
from slackwater.actors.ports.triton import Triton
from slackwater.actors.ports.triton.wire import encode_request
from slackwater.errors import UsageError
from slackwater.gateway.measurement import LatencySeries, MeasurementSettings, measure, time_call
from slackwater.gateway.model_description import ModelDescription, describe_model
from slackwater.gateway.nvidia_cards import nvidia_cards
from slackwater.gateway.profile_identity import detect_hardware, identify
from slackwater.gateway.settings import ProfileIdentity, TritonSettings


class ModelProfiler(NamedTuple):
    """Measures one model with a prepared request."""

    identity: ProfileIdentity
    """The model, server, device and driver that are being measured."""
    call: Callable[[], Awaitable[object]]
    device_state: Callable[[], Awaitable[object]]
    """Reads the GPUs' state, so that a change during the measurement can be detected."""

    async def measure_alone(self, settings: MeasurementSettings) -> LatencySeries:
        return await measure(self.call, settings, self.device_state)

    async def measure_beside(
        self, other: "ModelProfiler", settings: MeasurementSettings
    ) -> LatencySeries:
        """Measures this model while `other` is called back to back.

        The last call to `other` is awaited, not cancelled. Triton would keep running a cancelled
        call, which would disturb the next measurement.
        """
        done, other_series = anyio.Event(), LatencySeries()

        async def keep_busy() -> None:
            while not (done.is_set() or other_series.aborted):
                await time_call(other.call, settings.timeout_s, other_series)

        try:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(keep_busy)
                series = await self.measure_alone(settings)
                done.set()
        except ExceptionGroup as group:
            # Only `measure_alone` can raise. Unwrap its error, which the command line reports.
            raise group.exceptions[0] from None
        # The series is valid only if `other` really was running throughout.
        if other_series.aborted or not other_series.durations_s:
            series.aborted, series.last_error = True, other_series.last_error
        return series


async def prepare_profiler(
    triton: Triton, triton_settings: TritonSettings, name: str
) -> ModelProfiler:
    model = await describe_model(triton, name)
    identity = await identify(triton_settings, model, await detect_hardware(triton_settings))
    sample = triton_settings.samples.get(name)
    request = encode_request(
        name, _read_sample(name, sample) if sample else _zero_inputs(name, model)
    )

    async def device_state() -> object:
        return await nvidia_cards() if triton_settings.is_local else None

    return ModelProfiler(identity, partial(triton.infer, Call(name, request)), device_state)


def _read_sample(name: str, file: str) -> dict[str, NDArray[Any]]:
    try:
        with np.load(file) as arrays:
            return dict(arrays)
    except (OSError, EOFError, ValueError, TypeError, zipfile.BadZipFile) as error:
        problem = f"triton.samples.{name}: {file} is not a readable .npz file"
        raise UsageError(f"{problem}: save the inputs by name with numpy.savez") from error


def _zero_inputs(name: str, model: ModelDescription) -> dict[str, NDArray[Any]]:
    """Builds a batch of one from zeros, for each required input."""
    optional = {tensor.name for tensor in model.config.input if tensor.optional}
    inputs = {}
    for tensor in (tensor for tensor in model.metadata.inputs if tensor.name not in optional):
        # If the model batches, its first dimension is the batch. Any other -1 is a variable size.
        shape = [1, *tensor.shape[1:]] if model.config.max_batch_size else list(tensor.shape)
        if -1 in shape or tensor.datatype == "BYTES":
            raise UsageError(
                f"the input {tensor.name} of {name} has no fixed size, so timing it on zeros would "
                f"mean nothing: name an .npz file of real inputs as triton.samples.{name}"
            )
        inputs[tensor.name] = np.zeros(shape, triton_to_np_dtype(tensor.datatype))
    return inputs
