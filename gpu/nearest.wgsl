// Each query's two nearest targets and each target's nearest query, for many pairs at once.
//
// A thread keeps two queries in registers while the targets pass through workgroup memory. A result
// is a key, distance << 16 | index, so a minimum gives ties to the lowest index in any order of
// execution. The host prepends THREADS, and a metric's Row, squared_norm and distance_between.

const NO_KEY = 0xFFFFFFFFu;

struct Pair {
    first_query: u32,  // into `rows`
    queries: u32,
    first_target: u32,
    targets: u32,
    first_key: u32,  // into `keys`: the queries' nearest and second nearest, then the targets'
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

fn store_nearest(pair: Pair, query: u32, least: vec2u) {
    atomicStore(&keys[pair.first_key + query], least.x);
    atomicStore(&keys[pair.first_key + pair.queries + query], least.y);
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    let pair = pairs[group.y];
    if 2u * THREADS * group.x >= pair.queries {
        return;
    }
    // Spare threads repeat the last query, which changes no result.
    let query = min(2u * (THREADS * group.x + thread) + vec2u(0u, 1u), vec2u(pair.queries - 1u));
    let one = rows[pair.first_query + query.x];
    let other = rows[pair.first_query + query.y];
    let norms = vec2u(squared_norm(one), squared_norm(other));
    var nearest_one = vec2u(NO_KEY);
    var nearest_other = vec2u(NO_KEY);

    for (var start = 0u; start < pair.targets; start += THREADS) {
        let count = min(THREADS, pair.targets - start);
        let own_key = pair.first_key + 2u * pair.queries + start + thread;
        if thread < count {
            let row = rows[pair.first_target + start + thread];
            tile[thread] = row;
            tile_norms[thread] = squared_norm(row);
            atomicStore(&tile_keys[thread], atomicLoad(&keys[own_key]));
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
        }
        workgroupBarrier();

        if thread < count {
            atomicMin(&keys[own_key], atomicLoad(&tile_keys[thread]));
        }
    }
    store_nearest(pair, query.x, nearest_one);
    store_nearest(pair, query.y, nearest_other);
}
