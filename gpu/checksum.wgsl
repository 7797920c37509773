// The terms of the checksum that proves a search. checksum.py has the host's side, and the reasons.

const BASE = 0x01000193u;  // of the polynomial hash of a row
const QUERY = 0u;
const TARGET = 1u;
const KEY = 2u;

fn term(part: u32, index: u32, word: u32) -> u32 {
    var mixed = (word ^ ((4u * index + part + 1u) * 0x9E3779B1u)) * 0x85EBCA6Bu;
    mixed = (mixed ^ (mixed >> 16u)) * 0xC2B2AE35u;
    return mixed ^ (mixed >> 16u);
}

fn row_term(part: u32, first_row: u32, index: u32) -> u32 {
    var hash = 0u;
    for (var at = 0u; at < ROW_VECTORS; at++) {
        let words = rows[first_row + index][at];
        hash = (((hash * BASE + words.x) * BASE + words.y) * BASE + words.z) * BASE + words.w;
    }
    return term(part, index, hash);
}

fn key_change(index: u32, before: u32, after: u32) -> u32 {
    return term(KEY, index, after) - term(KEY, index, before);
}
