"""The CPU's nearest-neighbour kernel, generated as LLVM vector code for each instruction set.

Queries are one photo's descriptors, and targets the other's. A tile is a group of queries, one in
each vector lane. The kernel sweeps all targets past each tile, a few at a time. A distance is a sum
over steps, each a few bits of the descriptor. Every lane keeps its two nearest targets. Few targets
change those, so most skip the update.

Keep the whole generator in this file: the cache of compiled code hashes a kernel's own file, but
cannot follow calls through an intrinsic.
"""

import functools
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from slackwater.vision.jit.kernels import kernel
from slackwater.vision.matching.neighbours import INDEX_BITS, NO_DISTANCE

# Four registers of queries against two targets give 8 running sums from only 6 loads. The sums,
# their operands and one product just fit the 16 registers of AVX2.
TILE_REGISTERS = 4
TARGETS_AT_ONCE = 2
# The steps whose bit counts are summed in half a byte. Three counts of up to 4 fit, and 3 divides
# 63, which is all of ORB's steps but the last.
STEPS_PER_NIBBLE = 3

I8, I16, I32 = ir.IntType(8), ir.IntType(16), ir.IntType(32)

# The x86 instructions, by register size in bytes.
MULTIPLY_ADD = {32: "llvm.x86.avx2.pmadd.ub.sw", 64: "llvm.x86.avx512.pmaddubs.w.512"}
LOOK_UP = {32: "llvm.x86.avx2.pshuf.b", 64: "llvm.x86.avx512.pshuf.b.512"}


def tile_lanes(register_bytes: int, *, hamming: bool) -> int:
    """The number of queries in a tile. A lane has 8 bits for Hamming distances, or else 16."""
    return TILE_REGISTERS * register_bytes // (1 if hamming else 2)


@functools.cache
def sweep_kernel(register_bytes: int, x86: bool, hamming: bool, steps: int) -> Callable[..., None]:
    """Gives `sweep(tiles, tile_norms, targets, target_norms, forward, backward)`.

    For t tiles of l lanes, and m > 0 targets, with steps as `cpu.Layout` arranges them:
      tiles (t, steps, l), targets (m, steps)
      tile_norms (t, l) and target_norms (m,) uint16, squared; not read for Hamming distances
      forward (t, 3, l) uint16, written: nearest target, its distance, the second distance
      backward (m,) uint32, updated: each target's nearest query, as `distance << 16 | query`
    """

    def sweep(*arrays: Any) -> None:
        _sweep(register_bytes, x86, hamming, steps, arrays)

    # The name goes into the code's symbols, so it must differ for each set of arguments.
    sweep.__qualname__ = f"sweep_{register_bytes}_{x86}_{hamming}_{steps}"
    return kernel(sweep)


@intrinsic(prefer_literal=True)  # type: ignore[untyped-decorator]
def _sweep(_: Any, register_bytes: Any, x86: Any, hamming: Any, steps: Any, arrays: Any) -> Any:
    options = (register_bytes, x86, hamming, steps)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        structs = [
            context.make_array(array)(context, builder, value)
            for array, value in zip(arrays, cgutils.unpack_tuple(builder, values[-1]), strict=True)
        ]
        _KernelGenerator(builder, *(option.literal_value for option in options)).sweep(*structs)
        return context.get_dummy_value()

    return types.void(*options, arrays), generate


class _KernelGenerator:
    """Emits the kernel's IR. Vectors span a whole tile, and LLVM splits them into registers."""

    def __init__(
        self, builder: Any, register_bytes: int, x86: bool, hamming: bool, steps: int
    ) -> None:
        self.b, self.register_bytes, self.x86 = builder, register_bytes, x86
        self.hamming, self.steps = hamming, steps
        self.lanes = tile_lanes(register_bytes, hamming=hamming)
        self.distances = ir.VectorType(I16, self.lanes)

    def sweep(
        self, tiles: Any, tile_norms: Any, targets: Any, norms: Any, forward: Any, backward: Any
    ) -> None:
        b = self.b
        tile_count, count = b.extract_value(tiles.shape, 0), b.extract_value(targets.shape, 0)
        size = count.type
        tile = self.stack_slot(ir.VectorType(tiles.data.type.pointee, self.lanes), self.steps)
        two_nearest = [self.stack_slot(self.distances) for _ in range(3)]

        with cgutils.for_range(b, tile_count) as outer:
            first_query = b.mul(outer.index, size(self.lanes))
            # A copy is aligned for vector loads, which NumPy does not promise.
            source = self.row(tiles.data, first_query, self.steps)
            cgutils.raw_memcpy(b, tile, source, size(self.steps * self.lanes), tiles.itemsize)
            for slot, start in zip(two_nearest, (0, NO_DISTANCE, NO_DISTANCE), strict=True):
                b.store(self.splat(I16(start)), slot)

            with cgutils.for_range_slice(b, size(0), count, size(TARGETS_AT_ONCE)) as (first, _):
                indices = [b.add(first, size(offset)) for offset in range(TARGETS_AT_ONCE)]
                # Past the end, the last target is summed again and its result dropped.
                inside = [self.minimum(index, b.sub(count, size(1))) for index in indices]
                sums = self.sums(tile, [self.row(targets.data, at, self.steps) for at in inside])
                for index, distances in zip(indices, sums, strict=True):
                    with b.if_then(b.icmp_unsigned("<", index, count), likely=True):
                        if not self.hamming:
                            own = self.vector_at(b.gep(tile_norms.data, [first_query]), I16)
                            other = self.splat(b.load(b.gep(norms.data, [index])))
                            # |q - t|² = |q|² + |t|² - 2 q·t. Wrapping is harmless, since the
                            # result fits 16 bits.
                            both = b.add(b.load(own, align=2), other)
                            distances = b.sub(both, b.add(distances, distances))
                        self.keep_two_nearest(distances, index, *two_nearest)
                        self.keep_nearest_query(
                            distances, first_query, b.gep(backward.data, [index])
                        )

            results = self.vector_at(self.row(forward.data, first_query, len(two_nearest)), I16)
            for field, slot in enumerate(two_nearest):
                b.store(b.load(slot), b.gep(results, [size(field)]), align=2)

    def sums(self, tile: Any, targets: list[Any]) -> list[Any]:
        """Emits every lane's Hamming distance or dot product with each target, in 16 bits."""
        b = self.b

        def terms(step: Any) -> list[Any]:
            queries = b.load(b.gep(tile, [step]), align=self.register_bytes)
            term = self.differing_bits if self.hamming else self.products
            return [term(queries, b.load(b.gep(target, [step]))) for target in targets]

        narrow = ir.VectorType(I8 if self.hamming else I16, self.lanes)
        totals = [self.stack_slot(narrow) for _ in targets]
        for total in totals:
            b.store(narrow(None), total)
        # A byte cannot hold a distance of 256, so the last bits are added after widening.
        last = cgutils.intp_t(self.steps - 1 if self.hamming else self.steps)
        if self.hamming and self.x86:
            self.count_bits_in_pairs(tile, targets, totals)
        else:
            with cgutils.for_range(b, last) as step:
                for total, term in zip(totals, terms(step.index), strict=True):
                    b.store(b.add(b.load(total), term), total)
        if not self.hamming:
            return [b.load(total) for total in totals]
        return [
            b.add(b.zext(b.load(total), self.distances), b.zext(term, self.distances))
            for total, term in zip(totals, terms(last), strict=True)
        ]

    def count_bits_in_pairs(self, tile: Any, targets: list[Any], totals: list[Any]) -> None:
        """Sums all steps but the last. One look-up serves two targets, in a byte's two halves."""
        b, size = self.b, cgutils.intp_t
        both, upper = totals
        with cgutils.for_range(b, size((self.steps - 1) // STEPS_PER_NIBBLE)) as group:
            packed = None
            for offset in range(STEPS_PER_NIBBLE):
                step = b.add(b.mul(group.index, size(STEPS_PER_NIBBLE)), size(offset))
                low, high = (b.load(b.gep(target, [step])) for target in targets)
                table = b.add(self.table(low), self.table(high, factor=16))
                queries = b.load(b.gep(tile, [step]), align=self.register_bytes)
                found = self.per_register(LOOK_UP, I8, table, queries)
                packed = found if packed is None else b.add(packed, found)
            b.store(b.add(b.load(both), packed), both)
            b.store(b.add(b.load(upper), b.lshr(packed, self.splat(I8(4)))), upper)
        # `both` is the first target's sum plus 16 times the second's, which is `upper`. Subtract
        # that. Wrapping is harmless, since the first target's sum fits a byte.
        b.store(b.sub(b.load(both), b.shl(b.load(upper), self.splat(I8(4)))), both)

    def differing_bits(self, queries: Any, target: Any) -> Any:
        if not self.x86:
            return self.call_intrinsic(
                "ctpop", queries.type, self.b.xor(queries, self.splat(target))
            )
        return self.per_register(LOOK_UP, I8, self.table(target), queries)

    def table(self, target: Any, factor: int = 1) -> Any:
        """Loads the look-up table of Hamming distances from a target's nibble to all 16 nibbles."""
        b, name, size = self.b, f"nibbles_{factor}", self.register_bytes
        rows = [factor * (one ^ lane % 16).bit_count() for one in range(16) for lane in range(size)]
        data = cgutils.make_bytearray(bytearray(rows))
        tables = b.module.globals.get(name) or cgutils.global_constant(b, name, data)
        tables.align = size
        start = b.gep(tables, [I32(0), b.mul(b.zext(target, I32), I32(size // 16))])
        table = b.load(b.bitcast(start, ir.VectorType(I8, size).as_pointer()), align=size)
        return self.shuffle(table, table, [lane % size for lane in range(self.lanes)])

    def products(self, queries: Any, target: Any) -> Any:
        b = self.b
        if not self.x86:
            return b.mul(b.zext(queries, self.distances), self.splat(b.zext(target, I16)))
        return self.per_register(MULTIPLY_ADD, I16, self.splat(target, self.lanes // 2), queries)

    def keep_two_nearest(self, new: Any, target: Any, nearest: Any, best: Any, second: Any) -> None:
        """Updates each lane's nearest target, its distance and the second smallest distance."""
        b = self.b
        closer = b.bitcast(b.icmp_unsigned("<", new, b.load(second)), ir.IntType(self.lanes))
        with b.if_then(b.icmp_unsigned("!=", closer, closer.type(0)), likely=False):
            old = b.load(best)
            lower = self.minimum(old, new)
            unchanged = b.icmp_unsigned("==", lower, old)
            b.store(b.select(unchanged, b.load(nearest), self.splat(b.trunc(target, I16))), nearest)
            b.store(
                self.minimum(b.load(second), self.call_intrinsic("umax", new.type, old, new)),
                second,
            )
            b.store(lower, best)

    def keep_nearest_query(self, distances: Any, first_query: Any, key: Any) -> None:
        """Updates `key`, a target's entry in `backward`, if a query of this tile is nearer."""
        b = self.b
        least = self.call_intrinsic("vector.reduce.umin", I16, distances)
        shifted = b.shl(b.zext(least, I32), I32(INDEX_BITS))
        with b.if_then(b.icmp_unsigned("<", shifted, b.load(key)), likely=False):
            ties = b.icmp_unsigned("==", distances, self.splat(least))
            lane = b.cttz(b.bitcast(ties, ir.IntType(self.lanes)), cgutils.true_bit)
            query = b.add(b.trunc(first_query, I32), b.trunc(lane, I32))
            b.store(self.minimum(b.load(key), b.or_(shifted, query)), key)

    def per_register(self, instructions: dict[int, str], element: Any, *operands: Any) -> Any:
        """Applies an instruction on bytes to each register of the operands, and joins them."""
        b, size = self.b, self.register_bytes
        register = ir.VectorType(I8, size)
        signature = ir.FunctionType(
            ir.VectorType(element, 8 * size // element.width), [register] * 2
        )
        instruction = cgutils.get_or_insert_function(b.module, signature, instructions[size])
        wholes = [b.bitcast(one, ir.VectorType(I8, TILE_REGISTERS * size)) for one in operands]
        parts = [
            b.call(instruction, [self.shuffle(one, one, [*range(at, at + size)]) for one in wholes])
            for at in range(0, TILE_REGISTERS * size, size)
        ]
        while len(parts) > 1:
            both = [*range(2 * parts[0].type.count)]
            parts = [self.shuffle(parts[at], parts[at + 1], both) for at in range(0, len(parts), 2)]
        return parts[0]

    def call_intrinsic(self, name: str, result: Any, *operands: Any) -> Any:
        """Calls one of LLVM's own intrinsics, whose names end in their operands' type."""
        value_type = operands[0].type
        suffix = (
            f"v{value_type.count}{value_type.element}"
            if isinstance(value_type, ir.VectorType)
            else value_type
        )
        signature = ir.FunctionType(result, [operand.type for operand in operands])
        function = cgutils.get_or_insert_function(self.b.module, signature, f"llvm.{name}.{suffix}")
        return self.b.call(function, operands)

    def minimum(self, one: Any, other: Any) -> Any:
        return self.call_intrinsic("umin", one.type, one, other)

    def splat(self, value: Any, lanes: int | None = None) -> Any:
        single = self.b.insert_element(ir.VectorType(value.type, 1)(None), value, I32(0))
        return self.shuffle(single, single, [0] * (lanes or self.lanes))

    def shuffle(self, one: Any, other: Any, lanes: list[int]) -> Any:
        return self.b.shuffle_vector(one, other, ir.VectorType(I32, len(lanes))(lanes))

    def row(self, data: Any, index: Any, length: int) -> Any:
        return self.b.gep(data, [self.b.mul(index, index.type(length))])

    def vector_at(self, pointer: Any, element: Any) -> Any:
        return self.b.bitcast(pointer, ir.VectorType(element, self.lanes).as_pointer())

    def stack_slot(self, value_type: Any, count: int = 1) -> Any:
        with self.b.goto_entry_block():
            return self.b.alloca(value_type, count)
