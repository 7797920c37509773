// The hash terms of a search's checksum. checksum.py verifies the sum, and explains it.

const HASH_BASE = 0x01000193u;  // of a row's polynomial hash

// Hash domains, so that one word gives different terms as a query, a target and a key.
const QUERY = 0u;
const TARGET = 1u;
const KEY = 2u;

fn term(domain: u32, index: u32, word: u32) -> u32 {
    var mixed = (word ^ ((4u * index + domain + 1u) * 0x9E3779B1u)) * 0x85EBCA6Bu;
    mixed = (mixed ^ (mixed >> 16u)) * 0xC2B2AE35u;
    return mixed ^ (mixed >> 16u);
}

fn row_term(domain: u32, first_row: u32, index: u32) -> u32 {
    var hash = 0u;
    for (var i = 0u; i < ROW_VECTORS; i++) {
        let words = rows[first_row + index][i];
        hash = (((hash * HASH_BASE + words.x) * HASH_BASE + words.y) * HASH_BASE + words.z)
            * HASH_BASE + words.w;
    }
    return term(domain, index, hash);
}

fn key_change(index: u32, before: u32, after: u32) -> u32 {
    return term(KEY, index, after) - term(KEY, index, before);
}
