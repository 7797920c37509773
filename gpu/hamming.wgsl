// The Hamming distance between rows of 256 bits (ORB descriptors).
//
// nearest.wgsl calls the same two functions for every metric. Only euclidean.wgsl uses the norms.

const ROW_VECTORS = 2u;
alias Row = array<vec4u, ROW_VECTORS>;

fn squared_norm(row: Row) -> u32 {
    return 0u;
}

fn distance_between(one: Row, other: Row, squared_norms: u32) -> u32 {
    let bits = countOneBits(one[0] ^ other[0]) + countOneBits(one[1] ^ other[1]);
    return bits.x + bits.y + bits.z + bits.w;
}
