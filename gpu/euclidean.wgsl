// The squared Euclidean distance between rows of 128 bytes (SIFT), as |a|^2 + |b|^2 - 2 a.b.

const ROW_VECTORS = 8u;
alias Row = array<vec4u, ROW_VECTORS>;

// The dot product of 16 bytes. wgpu emulates dot4U8Packed on a device without that instruction.
fn dot_16(one: vec4u, other: vec4u) -> u32 {
    return dot4U8Packed(one.x, other.x) + dot4U8Packed(one.y, other.y)
        + dot4U8Packed(one.z, other.z) + dot4U8Packed(one.w, other.w);
}

// Unrolled, because indexing a row in a loop could spill it from registers to memory.
fn dot_128(one: Row, other: Row) -> u32 {
    return dot_16(one[0], other[0]) + dot_16(one[1], other[1])
        + dot_16(one[2], other[2]) + dot_16(one[3], other[3])
        + dot_16(one[4], other[4]) + dot_16(one[5], other[5])
        + dot_16(one[6], other[6]) + dot_16(one[7], other[7]);
}

fn squared_norm(row: Row) -> u32 {
    return dot_128(row, row);
}

// `squared_norms` is |one|^2 + |other|^2, which the caller has computed in advance.
fn distance_between(one: Row, other: Row, squared_norms: u32) -> u32 {
    return squared_norms - 2u * dot_128(one, other);
}
