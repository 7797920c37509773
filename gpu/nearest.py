"""Exact nearest neighbours between rows of bytes on a GPU, many pairs of sets in a submission."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.resources import files
from typing import NamedTuple

import numpy as np
import wgpu  # type: ignore[import-untyped]
from numpy.typing import NDArray

from slackwater.errors import MachineError
from slackwater.gpu.checksum import NO_KEY, is_proven
from slackwater.gpu.resident import ResidentRows, Rows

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


class _Output(NamedTuple):
    """One pair's part of the key buffer: the fields of its `Keys`, then their checksum."""

    start: int
    queries: int
    targets: int
    checksum_of_input: int

    @property
    def stop(self) -> int:
        return self.start + 2 * self.queries + self.targets + 1

    def read(self, buffer: NDArray[np.uint32]) -> Keys:
        own, queries = buffer[self.start : self.stop], self.queries
        if not is_proven(own, self.checksum_of_input):
            raise wgpu.GPUInternalError("a result fails its checksum, so the device dropped work")
        return Keys(own[:queries], own[queries : 2 * queries], own[2 * queries : -1])


class _InFlight(NamedTuple):
    keys: wgpu.GPUBuffer
    mapped: wgpu.GPUPromise[None]
    outputs: list[_Output]

    def read(self) -> list[Keys]:
        self.mapped.sync_wait()
        buffer = np.frombuffer(self.keys.read_mapped(), np.uint32)
        self.keys.destroy()
        return [output.read(buffer) for output in self.outputs]


class NearestSearch:
    """Owns a device. Rows of 32 bytes get Hamming's distance, those of 128 the squared Euclidean.

    A fault of the device is a `MachineError`, and so is a result that its checksum does not prove.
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
        except MachineError:
            self._resident.clear()  # the fault may have been in an upload
            raise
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
        table, outputs = self._lay_out(pairs)
        no_keys = np.full(outputs[-1].stop, NO_KEY)

        usage = wgpu.BufferUsage.STORAGE | wgpu.BufferUsage.COPY_SRC
        table_buffer = device.create_buffer_with_data(data=table, usage=usage)
        key_buffer = device.create_buffer_with_data(data=no_keys, usage=usage)
        pipeline = self._pipeline(pairs[0][0].row_bytes)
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
        compute.dispatch_workgroups(_workgroups(max(one.queries for one in outputs)), len(pairs))
        compute.end()
        readable = wgpu.BufferUsage.MAP_READ | wgpu.BufferUsage.COPY_DST
        keys = device.create_buffer(size=key_buffer.size, usage=readable)
        encoder.copy_buffer_to_buffer(key_buffer, 0, keys, 0, keys.size)
        device.queue.submit([encoder.finish()])
        return _InFlight(keys, keys.map_async(wgpu.MapMode.READ), outputs)

    def _lay_out(self, pairs: Sequence[Pair]) -> tuple[NDArray[np.uint32], list[_Output]]:
        """Uploads the rows. Gives the shader's table of pairs, and where each result will lie."""
        held = self._resident.hold([rows for pair in pairs for rows in pair])
        table, outputs, start = [], [], 0
        for pair, first, second in zip(pairs, held[::2], held[1::2], strict=True):
            queries, targets = (len(rows.values) for rows in pair)
            checksum = 0  # without queries, no thread runs
            if queries:
                passes = _workgroups(queries) * THREADS * targets
                checksum = first.sums.as_queries + second.sums.as_targets + passes
            table.append((first.first_row, queries, second.first_row, targets, start))
            outputs.append(_Output(start, queries, targets, checksum))
            start = outputs[-1].stop
        return np.array(table, np.uint32), outputs

    def _pipeline(self, row_bytes: int) -> wgpu.GPUComputePipeline:
        if row_bytes not in self._pipelines:
            parts = (METRIC_BY_ROW_BYTES[row_bytes], "checksum", "nearest")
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


def _workgroups(queries: int) -> int:
    return -(-queries // QUERIES_PER_WORKGROUP)
