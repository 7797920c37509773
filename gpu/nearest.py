"""Exact nearest neighbours between rows of bytes on a GPU, many pairs of sets in a submission."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.resources import files
from typing import NamedTuple

import numpy as np
import wgpu  # type: ignore[import-untyped]
from numpy.typing import NDArray

from slackwater.gpu.resident import ResidentRows, Rows
from slackwater.storage.errors import MachineError

METRIC_BY_ROW_BYTES = {32: "hamming", 128: "euclidean"}

THREADS = 64  # a whole wave on every card, and a tile of half the workgroup memory that all have
QUERIES_PER_WORKGROUP = 2 * THREADS
# Systems reset a device that is busy for two seconds. This leaves room on an integrated GPU.
MAX_COMPARISONS = 2**29
MAX_IN_FLIGHT = 2  # the device computes one submission while the host reads and stores another
MAX_PAIRS = 2**16 - 1  # workgroups along one axis
RESIDENT_BYTES = 64 * 2**20  # the SIFT of 128 photos at 4,096 features
# WebGPU's defaults. Asking for no more means that what runs on one adapter runs on all.
LIMITS: dict[str, int | None] = {
    "max-compute-invocations-per-workgroup": 256,
    "max-compute-workgroup-storage-size": 16 * 2**10,
    "max-compute-workgroups-per-dimension": MAX_PAIRS,
    "max-storage-buffer-binding-size": 128 * 2**20,
}
FAULTS = wgpu.GPUError, wgpu.GPUPipelineError, RuntimeError

Pair = tuple[Rows, Rows]
"""Queries and targets of one width, fewer than 2**16 of each, less than 2**16 - 1 apart."""


class Keys(NamedTuple):
    """Each is `distance << 16 | index`, or all ones for no neighbour. Ties go to the lowest."""

    nearest: NDArray[np.uint32]
    """(queries,)"""
    second_nearest: NDArray[np.uint32]
    """(queries,)"""
    nearest_query: NDArray[np.uint32]
    """(targets,)"""


class _InFlight(NamedTuple):
    keys: wgpu.GPUBuffer
    mapped: wgpu.GPUPromise[None]
    bounds: NDArray[np.intp]
    """Where each field of each pair's `Keys` ends."""

    def read(self) -> list[Keys]:
        self.mapped.sync_wait()
        parts = np.split(np.frombuffer(self.keys.read_mapped(), np.uint32), self.bounds)
        self.keys.destroy()
        return [Keys(*parts[at : at + 3]) for at in range(0, len(self.bounds), 3)]


class NearestSearch:
    """Owns a device. Rows of 32 bytes get Hamming's distance, those of 128 the squared Euclidean.

    A fault of the device is a `MachineError`.
    """

    def __init__(self, adapter: wgpu.GPUAdapter, resident_bytes: int = RESIDENT_BYTES) -> None:
        self._name = adapter.info["device"]
        self._pipelines: dict[int, wgpu.GPUComputePipeline] = {}
        with self._naming_faults():
            self._device = adapter.request_device_sync(required_limits=LIMITS)
            self._resident = ResidentRows(self._device, resident_bytes)

    def search(self, pairs: Iterable[Pair]) -> Iterator[Keys]:
        """Yields in the order of the pairs, which it reads `MAX_IN_FLIGHT` submissions ahead."""
        in_flight: deque[_InFlight] = deque()
        try:
            with self._naming_faults():
                for submission in self._submissions(pairs):
                    in_flight.append(self._submit(submission))
                    if len(in_flight) == MAX_IN_FLIGHT:
                        yield from in_flight.popleft().read()
                while in_flight:
                    yield from in_flight.popleft().read()
        finally:
            # wgpu aborts the process if a mapping ends after its promise was dropped.
            for abandoned in in_flight:
                with suppress(*FAULTS):
                    abandoned.mapped.sync_wait()

    def _submissions(self, pairs: Iterable[Pair]) -> Iterator[list[Pair]]:
        taken: list[Pair] = []
        comparisons = size = 0
        for queries, targets in pairs:
            more_comparisons = len(queries.values) * len(targets.values)
            more_size = queries.resident_bytes + targets.resident_bytes
            if taken and (
                len(taken) == MAX_PAIRS
                or comparisons + more_comparisons > MAX_COMPARISONS
                or size + more_size > self._resident.buffer.size
                or queries.row_bytes != taken[0][0].row_bytes
            ):
                yield taken
                taken, comparisons, size = [], 0, 0
            taken.append((queries, targets))
            comparisons, size = comparisons + more_comparisons, size + more_size
        if taken:
            yield taken

    def _submit(self, pairs: Sequence[Pair]) -> _InFlight:
        device = self._device
        sets = [rows for pair in pairs for rows in pair]
        first_rows = np.reshape(self._resident.hold(sets), (-1, 2))
        queries, targets = np.reshape([len(rows.values) for rows in sets], (-1, 2)).T
        bounds = np.r_[0, np.c_[queries, queries, targets].cumsum()]
        table = np.c_[first_rows[:, 0], queries, first_rows[:, 1], targets, bounds[:-1:3]]
        # One key more than is needed, since a buffer that is bound may not be empty.
        no_keys = np.full(bounds[-1] + 1, 0xFFFF_FFFF, np.uint32)

        usage = wgpu.BufferUsage.STORAGE | wgpu.BufferUsage.COPY_SRC
        table_buffer = device.create_buffer_with_data(data=table.astype(np.uint32), usage=usage)
        key_buffer = device.create_buffer_with_data(data=no_keys, usage=usage)
        pipeline = self._pipeline(sets[0].row_bytes)
        bindings = device.create_bind_group(
            layout=pipeline.get_bind_group_layout(0),
            entries=[
                wgpu.BindGroupEntry(binding=binding, resource=buffer)
                for binding, buffer in enumerate((self._resident.buffer, table_buffer, key_buffer))
            ],
        )
        encoder = device.create_command_encoder()
        compute = encoder.begin_compute_pass()
        compute.set_pipeline(pipeline)
        compute.set_bind_group(0, bindings)
        compute.dispatch_workgroups(-(-int(queries.max()) // QUERIES_PER_WORKGROUP), len(pairs))
        compute.end()
        readable = wgpu.BufferUsage.MAP_READ | wgpu.BufferUsage.COPY_DST
        keys = device.create_buffer(size=key_buffer.size, usage=readable)
        encoder.copy_buffer_to_buffer(key_buffer, 0, keys, 0, keys.size)
        device.queue.submit([encoder.finish()])
        return _InFlight(keys, keys.map_async(wgpu.MapMode.READ), bounds[1:])

    def _pipeline(self, row_bytes: int) -> wgpu.GPUComputePipeline:
        if row_bytes not in self._pipelines:
            parts = (METRIC_BY_ROW_BYTES[row_bytes], "nearest")
            sources = [(files(__package__) / f"{part}.wgsl").read_text("utf-8") for part in parts]
            code = "\n".join((f"const THREADS = {THREADS}u;", *sources))
            stage = wgpu.ProgrammableStage(module=self._device.create_shader_module(code=code))
            pipeline = self._device.create_compute_pipeline(layout="auto", compute=stage)
            self._pipelines[row_bytes] = pipeline
        return self._pipelines[row_bytes]

    @contextmanager
    def _naming_faults(self) -> Iterator[None]:
        try:
            yield
        except FAULTS as error:
            raise MachineError(
                f"the GPU {self._name} failed (update its driver, or use the CPU): {error}"
            ) from error
