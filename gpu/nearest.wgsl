// Finds each query's two nearest targets and each target's nearest query, for many pairs at once.
//
// A pair is two sets of descriptors: the queries, and the targets among which they are looked up.
// A thread keeps two queries, x and y, in registers, while the targets pass through workgroup
// memory one tile at a time. A result is a key, distance << 16 | index, so the minimum of keys
// breaks ties by the lowest index, in any order of execution.
//
// nearest.py prepends THREADS, hamming.wgsl or euclidean.wgsl, and checksum.wgsl. The checksum lets
// it detect work that the device has dropped.

const NO_KEY = 0xFFFFFFFFu;

struct Pair {
    first_query: u32,  // index into `rows`
    queries: u32,
    first_target: u32,
    targets: u32,
    // Index into `keys` of the pair's output: each query's nearest target, then each query's second
    // nearest, then each target's nearest query, then the checksum.
    first_key: u32,
}

@group(0) @binding(0) var<storage, read> rows: array<Row>;
@group(0) @binding(1) var<storage, read> pairs: array<Pair>;
@group(0) @binding(2) var<storage, read_write> keys: array<atomic<u32>>;  // all NO_KEY at first

var<workgroup> tile: array<Row, THREADS>;
var<workgroup> tile_norms: array<u32, THREADS>;
var<workgroup> tile_keys: array<atomic<u32>, THREADS>;  // each target's nearest query so far

fn two_smallest(smallest: vec2u, key: u32) -> vec2u {
    return vec2u(min(smallest.x, key), min(smallest.y, max(smallest.x, key)));
}

// Lowers a stored key to `key`, if that is smaller. Returns what the write adds to the checksum, so
// every write of a key must go through here.
fn lower_key(pair: Pair, index: u32, key: u32) -> u32 {
    let before = atomicMin(&keys[pair.first_key + index], key);
    return key_change(index, before, min(before, key));
}

// Stores a query's two nearest targets. Returns what the query adds to the checksum.
fn store_nearest(pair: Pair, query: u32, smallest: vec2u) -> u32 {
    if query >= pair.queries {
        return 0u;
    }
    return row_term(QUERY, pair.first_query, query)
        + lower_key(pair, query, smallest.x) + lower_key(pair, pair.queries + query, smallest.y);
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    let pair = pairs[group.y];
    if 2u * THREADS * group.x >= pair.queries {
        return;
    }
    let own_queries = 2u * (THREADS * group.x + thread) + vec2u(0u, 1u);
    // Threads beyond the last query repeat it, which changes no result.
    let query = min(own_queries, vec2u(pair.queries - 1u));
    let row_x = rows[pair.first_query + query.x];
    let row_y = rows[pair.first_query + query.y];
    let norms = vec2u(squared_norm(row_x), squared_norm(row_y));
    var nearest_x = vec2u(NO_KEY);
    var nearest_y = vec2u(NO_KEY);
    var checksum = 0u;

    for (var start = 0u; start < pair.targets; start += THREADS) {
        let count = min(THREADS, pair.targets - start);
        let target_key = 2u * pair.queries + start + thread;
        if thread < count {
            let row = rows[pair.first_target + start + thread];
            tile[thread] = row;
            tile_norms[thread] = squared_norm(row);
            atomicStore(&tile_keys[thread], atomicLoad(&keys[pair.first_key + target_key]));
            if group.x == 0u {  // every workgroup loads this target, but only one adds its hash
                checksum += row_term(TARGET, pair.first_target, start + thread);
            }
        }
        workgroupBarrier();

        for (var at = 0u; at < count; at++) {
            let row = tile[at];
            let norm_sums = norms + tile_norms[at];
            let distances = vec2u(
                distance_between(row_x, row, norm_sums.x), distance_between(row_y, row, norm_sums.y)
            ) << vec2u(16u);
            nearest_x = two_smallest(nearest_x, distances.x | (start + at));
            nearest_y = two_smallest(nearest_y, distances.y | (start + at));
            let key = min(distances.x | query.x, distances.y | query.y);
            // Test before the atomic write, so that most threads avoid contending for it.
            if key < atomicLoad(&tile_keys[at]) {
                atomicMin(&tile_keys[at], key);
            }
            checksum++;  // counts the targets that this thread has visited
        }
        workgroupBarrier();

        if thread < count {
            checksum += lower_key(pair, target_key, atomicLoad(&tile_keys[thread]));
        }
    }
    checksum += store_nearest(pair, own_queries.x, nearest_x);
    checksum += store_nearest(pair, own_queries.y, nearest_y);
    atomicAdd(&keys[pair.first_key + 2u * pair.queries + pair.targets], checksum);
}
