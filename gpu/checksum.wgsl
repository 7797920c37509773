// The hashes that a nearest-neighbour search adds up into its checksum, so that dropped work is
// detected. checksum.py verifies the sum, and explains it. `rows` holds the descriptors.

const HASH_BASE = 0x01000193u;  // the base of a row's polynomial hash

// Salts, so that one word hashes differently in a query descriptor, a target descriptor (one that
// is searched) and a result key (distance << 16 | index).
const QUERY = 0u;
const TARGET = 1u;
const KEY = 2u;

// One term of the checksum: the hash of a word, its index and a salt.
fn term(salt: u32, index: u32, word: u32) -> u32 {
    var mixed = (word ^ ((4u * index + salt + 1u) * 0x9E3779B1u)) * 0x85EBCA6Bu;
    mixed = (mixed ^ (mixed >> 16u)) * 0xC2B2AE35u;
    return mixed ^ (mixed >> 16u);
}

// The term of descriptor `index` in the set that starts at `first_row`.
fn row_term(salt: u32, first_row: u32, index: u32) -> u32 {
    var hash = 0u;
    for (var i = 0u; i < ROW_VECTORS; i++) {
        let words = rows[first_row + index][i];
        hash = (((hash * HASH_BASE + words.x) * HASH_BASE + words.y) * HASH_BASE + words.z)
            * HASH_BASE + words.w;
    }
    return term(salt, index, hash);
}

// What overwriting a key adds to the checksum. In the sum over all writes of one key, the terms
// cancel except those of its first and last values.
fn key_change(index: u32, before: u32, after: u32) -> u32 {
    return term(KEY, index, after) - term(KEY, index, before);
}
