// Each query's two nearest targets and each target's nearest query, for many pairs at once.
//
// A thread keeps two queries in registers while the targets pass through workgroup memory. A result
// is a key, distance << 16 | index, so a minimum gives ties to the lowest index in any order of
// execution. The host prepends THREADS, a metric's file and checksum.wgsl.

const NO_KEY = 0xFFFFFFFFu;

struct Pair {
    first_query: u32,  // into `rows`
    queries: u32,
    first_target: u32,
    targets: u32,
    first_key: u32,  // into `keys`: the queries' nearest and second, the targets', the checksum
}

@group(0) @binding(0) var<storage, read> rows: array<Row>;
@group(0) @binding(1) var<storage, read> pairs: array<Pair>;
@group(0) @binding(2) var<storage, read_write> keys: array<atomic<u32>>;  // all NO_KEY at first

var<workgroup> tile: array<Row, THREADS>;
var<workgroup> tile_norms: array<u32, THREADS>;
var<workgroup> tile_keys: array<atomic<u32>, THREADS>;

fn two_least(least: vec2u, key: u32) -> vec2u {
    return vec2u(min(least.x, key), min(least.y, max(least.x, key)));
}

// The only write of a key. Returns what it adds to the checksum.
fn lower_key(pair: Pair, index: u32, key: u32) -> u32 {
    let before = atomicMin(&keys[pair.first_key + index], key);
    return key_change(index, before, min(before, key));
}

// Returns what the query adds to the checksum.
fn store_nearest(pair: Pair, query: u32, least: vec2u) -> u32 {
    if query >= pair.queries {
        return 0u;
    }
    return row_term(QUERY, pair.first_query, query)
        + lower_key(pair, query, least.x) + lower_key(pair, pair.queries + query, least.y);
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    let pair = pairs[group.y];
    if 2u * THREADS * group.x >= pair.queries {
        return;
    }
    let own_queries = 2u * (THREADS * group.x + thread) + vec2u(0u, 1u);
    // Spare threads repeat the last query, which changes no result.
    let query = min(own_queries, vec2u(pair.queries - 1u));
    let one = rows[pair.first_query + query.x];
    let other = rows[pair.first_query + query.y];
    let norms = vec2u(squared_norm(one), squared_norm(other));
    var nearest_one = vec2u(NO_KEY);
    var nearest_other = vec2u(NO_KEY);
    var checksum = 0u;

    for (var start = 0u; start < pair.targets; start += THREADS) {
        let count = min(THREADS, pair.targets - start);
        let own_key = 2u * pair.queries + start + thread;
        if thread < count {
            let row = rows[pair.first_target + start + thread];
            tile[thread] = row;
            tile_norms[thread] = squared_norm(row);
            atomicStore(&tile_keys[thread], atomicLoad(&keys[pair.first_key + own_key]));
            if group.x == 0u {
                checksum += row_term(TARGET, pair.first_target, start + thread);
            }
        }
        workgroupBarrier();

        for (var at = 0u; at < count; at++) {
            let row = tile[at];
            let both = norms + tile_norms[at];
            let distances = vec2u(
                distance_between(one, row, both.x), distance_between(other, row, both.y)
            ) << vec2u(16u);
            nearest_one = two_least(nearest_one, distances.x | (start + at));
            nearest_other = two_least(nearest_other, distances.y | (start + at));
            let key = min(distances.x | query.x, distances.y | query.y);
            // Looking first spares most threads the contended write.
            if key < atomicLoad(&tile_keys[at]) {
                atomicMin(&tile_keys[at], key);
            }
            checksum++;
        }
        workgroupBarrier();

        if thread < count {
            checksum += lower_key(pair, own_key, atomicLoad(&tile_keys[thread]));
        }
    }
    checksum += store_nearest(pair, own_queries.x, nearest_one);
    checksum += store_nearest(pair, own_queries.y, nearest_other);
    atomicAdd(&keys[pair.first_key + 2u * pair.queries + pair.targets], checksum);
}
