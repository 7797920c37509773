"""Exact nearest-neighbour search between sets of descriptors on a GPU, many pairs at a time.

In a pair of sets, the queries are the descriptors whose neighbours are wanted, and the targets are
the descriptors that are searched. A checksum detects work that the GPU has silently dropped.
"""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.resources import files
from typing import NamedTuple

import numpy as np
import wgpu  # type: ignore[import-untyped]
from numpy.typing import NDArray

from slackwater.errors import MachineError
from slackwater.gpu.checksum import NO_KEY, checksum_matches
from slackwater.gpu.resident import ResidentRows, Rows

METRIC_BY_ROW_BYTES = {32: "hamming", 128: "euclidean"}

# Threads in a workgroup, a multiple of the usual warp sizes. Each thread loads one target into
# workgroup memory, and 64 SIFT descriptors take half of the 16 KiB that WebGPU guarantees.
THREADS = 64
QUERIES_PER_WORKGROUP = 2 * THREADS
# The distances computed in one submission to the GPU's queue. Operating systems reset a GPU that is
# busy for two seconds, and this many take far less even on an integrated GPU.
MAX_COMPARISONS = 2**29
MAX_IN_FLIGHT = 2  # the device computes one submission while the CPU reads and stores another
MAX_PAIRS = 2**16 - 1  # WebGPU's limit on the workgroups along one axis
# The size of the descriptor cache on the GPU: 128 photos with 4,096 SIFT features each.
RESIDENT_BYTES = 64 * 2**20
# WebGPU's defaults. Asking for no more means that what runs on one adapter runs on all.
LIMITS: dict[str, int | None] = {
    "max-compute-invocations-per-workgroup": 256,
    "max-compute-workgroup-storage-size": 16 * 2**10,
    "max-compute-workgroups-per-dimension": MAX_PAIRS,
    "max-storage-buffer-binding-size": 128 * 2**20,
}
DEVICE_ERRORS = wgpu.GPUError, wgpu.GPUPipelineError, RuntimeError

RowsPair = tuple[Rows, Rows]
"""Queries and targets with the same row width.

A key has 16 bits for an index and 16 for a distance. So each set must have fewer than 2**16 rows,
and every distance must be less than 2**16 - 1.
"""


class NeighbourKeys(NamedTuple):
    """One pair's result, as keys of the form `distance << 16 | index`.

    A key of all ones means no neighbour. Ties go to the lowest index.
    """

    nearest: NDArray[np.uint32]
    """(queries,): each query's nearest target."""
    second_nearest: NDArray[np.uint32]
    """(queries,): each query's second nearest target."""
    nearest_query: NDArray[np.uint32]
    """(targets,): each target's nearest query."""


class _OutputSlice(NamedTuple):
    """One pair's part of the key buffer: the fields of `NeighbourKeys`, then their checksum."""

    start: int
    queries: int
    targets: int
    input_checksum: int
    """The part of the expected checksum that follows from the descriptors, and not the keys."""

    @property
    def stop(self) -> int:
        return self.start + 2 * self.queries + self.targets + 1

    def read(self, buffer: NDArray[np.uint32]) -> NeighbourKeys:
        words, queries = buffer[self.start : self.stop], self.queries
        if not checksum_matches(words, self.input_checksum):
            raise wgpu.GPUInternalError("a result fails its checksum, so the device dropped work")
        return NeighbourKeys(words[:queries], words[queries : 2 * queries], words[2 * queries : -1])


class _PendingSubmission(NamedTuple):
    """A submission in flight. `mapped` completes when its `keys` can be read."""

    keys: wgpu.GPUBuffer
    mapped: wgpu.GPUPromise[None]
    outputs: list[_OutputSlice]

    def read(self) -> list[NeighbourKeys]:
        self.mapped.sync_wait()
        buffer = np.frombuffer(self.keys.read_mapped(), np.uint32)
        self.keys.destroy()
        return [output.read(buffer) for output in self.outputs]


class NearestSearch:
    """Searches on one GPU, by Hamming distance for 32-byte rows and squared L2 for 128-byte rows.

    An error of the device raises `MachineError`, and so does a result that fails its checksum.
    """

    def __init__(self, adapter: wgpu.GPUAdapter, resident_bytes: int = RESIDENT_BYTES) -> None:
        self._name = adapter.info["device"]
        self._pipelines: dict[int, wgpu.GPUComputePipeline] = {}
        with self._translating_errors():
            self._device = adapter.request_device_sync(required_limits=LIMITS)
            self._resident = ResidentRows(self._device, resident_bytes)

    def search(self, pairs: Iterable[RowsPair]) -> Iterator[NeighbourKeys]:
        """Yields each pair's result in order, with up to `MAX_IN_FLIGHT` submissions in flight."""
        in_flight: deque[_PendingSubmission] = deque()
        try:
            with self._translating_errors():
                for submission in self._split_into_submissions(pairs):
                    in_flight.append(self._submit(submission))
                    if len(in_flight) == MAX_IN_FLIGHT:
                        yield from in_flight.popleft().read()
                while in_flight:
                    yield from in_flight.popleft().read()
        except MachineError:
            self._resident.clear()  # an upload may have failed, so the cache cannot be trusted
            raise
        finally:
            # wgpu aborts the process if a buffer mapping completes after its promise was dropped.
            for abandoned in in_flight:
                with suppress(*DEVICE_ERRORS):
                    abandoned.mapped.sync_wait()

    def _split_into_submissions(self, pairs: Iterable[RowsPair]) -> Iterator[list[RowsPair]]:
        batch: list[RowsPair] = []
        comparisons = size = 0
        for queries, targets in pairs:
            pair_comparisons = len(queries.values) * len(targets.values)
            pair_size = queries.resident_bytes + targets.resident_bytes
            if batch and (
                len(batch) == MAX_PAIRS
                or comparisons + pair_comparisons > MAX_COMPARISONS
                or size + pair_size > self._resident.buffer.size
                or queries.row_bytes != batch[0][0].row_bytes
            ):
                yield batch
                batch, comparisons, size = [], 0, 0
            batch.append((queries, targets))
            comparisons, size = comparisons + pair_comparisons, size + pair_size
        if batch:
            yield batch

    def _submit(self, pairs: Sequence[RowsPair]) -> _PendingSubmission:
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
        compute.dispatch_workgroups(
            _workgroups(max(output.queries for output in outputs)), len(pairs)
        )
        compute.end()
        readable = wgpu.BufferUsage.MAP_READ | wgpu.BufferUsage.COPY_DST
        keys = device.create_buffer(size=key_buffer.size, usage=readable)
        encoder.copy_buffer_to_buffer(key_buffer, 0, keys, 0, keys.size)
        device.queue.submit([encoder.finish()])
        return _PendingSubmission(keys, keys.map_async(wgpu.MapMode.READ), outputs)

    def _lay_out(self, pairs: Sequence[RowsPair]) -> tuple[NDArray[np.uint32], list[_OutputSlice]]:
        """Uploads the rows. Returns the shader's table of pairs, and each pair's output slice."""
        placements = self._resident.ensure_resident([rows for pair in pairs for rows in pair])
        table, outputs, start = [], [], 0
        for pair, first, second in zip(pairs, placements[::2], placements[1::2], strict=True):
            queries, targets = (len(rows.values) for rows in pair)
            checksum = 0  # without queries, no thread runs
            if queries:
                # Every thread adds 1 to the checksum for each target that it visits.
                visits = _workgroups(queries) * THREADS * targets
                checksum = first.checksums.as_queries + second.checksums.as_targets + visits
            table.append((first.first_row, queries, second.first_row, targets, start))
            outputs.append(_OutputSlice(start, queries, targets, checksum))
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
    def _translating_errors(self) -> Iterator[None]:
        try:
            yield
        except DEVICE_ERRORS as error:
            raise MachineError(
                f"the GPU {self._name} failed (update its driver, or use the CPU): {error}"
            ) from error


def _workgroups(queries: int) -> int:
    return -(-queries // QUERIES_PER_WORKGROUP)
