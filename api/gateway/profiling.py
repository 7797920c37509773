"""Measures Triton's models, alone and beside each other, on the path that the gateway calls."""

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
from slackwater.gateway.identity import hardware_of, identify
from slackwater.gateway.models import Model, describe
from slackwater.gateway.nvidia_cards import nvidia_cards
from slackwater.gateway.series import Plan, Series, book, measure
from slackwater.gateway.settings import Identity, TritonServer


class Subject(NamedTuple):
    """A model that is ready to be measured."""

    identity: Identity
    call: Callable[[], Awaitable[object]]
    device_state: Callable[[], Awaitable[object]]

    async def alone(self, plan: Plan) -> Series:
        return await measure(self.call, plan, self.device_state)

    async def beside(self, other: "Subject", plan: Plan) -> Series:
        """While `other` runs back to back. Its last call is waited for, as Triton would run it."""
        done, rival = anyio.Event(), Series()

        async def keep_busy() -> None:
            while not (done.is_set() or rival.broke_off):
                await book(other.call, plan.timeout_s, rival)

        try:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(keep_busy)
                series = await self.alone(plan)
                done.set()
        except ExceptionGroup as group:
            # Only `alone` raises, and the command line shows no error from inside a group.
            raise group.exceptions[0] from None
        if rival.broke_off or not rival.durations_s:
            series.broke_off, series.last_error = True, rival.last_error
        return series


async def prepare(triton: Triton, settings: TritonServer, name: str) -> Subject:
    model = await describe(triton, name)
    identity = await identify(settings, model, await hardware_of(settings))
    sample = settings.samples.get(name)
    request = encode_request(name, _read_sample(name, sample) if sample else _zeros(name, model))

    async def device_state() -> object:
        return await nvidia_cards() if settings.is_local else None

    return Subject(identity, partial(triton.infer, Call(name, request)), device_state)


def _read_sample(name: str, file: str) -> dict[str, NDArray[Any]]:
    try:
        with np.load(file) as arrays:
            return dict(arrays)
    except (OSError, EOFError, ValueError, TypeError, zipfile.BadZipFile) as error:
        problem = f"triton.samples.{name}: {file} is no readable .npz file"
        raise UsageError(f"{problem}: save the inputs by name with numpy.savez") from error


def _zeros(name: str, model: Model) -> dict[str, NDArray[Any]]:
    """A batch of one."""
    optional = {tensor.name for tensor in model.config.input if tensor.optional}
    inputs = {}
    for tensor in (tensor for tensor in model.metadata.inputs if tensor.name not in optional):
        shape = [1, *tensor.shape[1:]] if model.config.max_batch_size else list(tensor.shape)
        if -1 in shape or tensor.datatype == "BYTES":
            raise UsageError(
                f"the input {tensor.name} of {name} has no fixed size, so a runtime on zeros would "
                f"mean nothing: name an .npz file of real inputs as triton.samples.{name}"
            )
        inputs[tensor.name] = np.zeros(shape, triton_to_np_dtype(tensor.datatype))
    return inputs
