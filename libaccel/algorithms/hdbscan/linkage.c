/* The single-linkage tree: making one from a spanning tree, checking one, and cutting one. Nodes
 * under `rows` are rows, and merge i makes node rows + i. */
#include "libaccel/algorithms/hdbscan/hdbscan.h"
#include "libaccel/algorithms/hdbscan/steps.h"

#include <inttypes.h>

/* Gives each row but the first its edge towards row 0, by removing leaves one at a time. A row's
 * `incident` is the XOR of its remaining edges' numbers, so a leaf's is its one edge.
 *
 * Edges of equal weight are then taken by distance, but those between equal rows must come last.
 * Otherwise copies of one row would form a cluster just before they join their neighbours. */
static accel_status root_at_first_row(job *j, arena *memory, const edge *edges, int64_t rows,
                                      edge *upward)
{
    struct {
        int32_t degree, incident;
    } *ends = arena_alloc_zeroed(memory, rows, sizeof *ends);
    TRY(job_check_memory(j, memory));
    for (int32_t e = 0; e < rows - 1; e++) {
        ends[edges[e].from].degree++;
        ends[edges[e].to].degree++;
        ends[edges[e].from].incident ^= e;
        ends[edges[e].to].incident ^= e;
    }
    for (int32_t start = 1; start < rows; start++)
        for (int32_t row = start; row > 0 && ends[row].degree == 1;) {
            const edge e = edges[ends[row].incident];
            const int32_t parent = e.from ^ e.to ^ row;
            upward[row] = (edge){e.weight, e.distance > 0 ? e.distance : INFINITY, parent, row};
            ends[row].degree = 0;
            ends[parent].degree--;
            ends[parent].incident ^= ends[row].incident;
            row = parent;
        }
    return job_check_cancel(j);
}

/* The top of a node's tree. Each node on the way is pointed at its grandparent. */
static uint32_t find_top(uint32_t *parents, uint32_t node)
{
    while (parents[node] != node)
        node = parents[node] = parents[parents[node]];
    return node;
}

static uint32_t *separate_nodes(arena *memory, int64_t count)
{
    uint32_t *parents = arena_alloc(memory, count, sizeof *parents);
    for (uint32_t node = 0; parents && node < count; node++)
        parents[node] = node;
    return parents;
}

/* The side of an edge that has row 0 goes on the left, as it does with Prim's algorithm from that
 * row. That decides how the clusters are numbered. */
accel_status link_edges(job *j, arena *memory, const edge *edges, int64_t rows,
                        accel_merge *linkage)
{
    edge *upward = arena_alloc(memory, rows, sizeof *upward);
    sort_item *items = arena_alloc(memory, rows, 2 * sizeof *items);
    uint32_t *parents = separate_nodes(memory, 2 * rows - 1);
    TRY(root_at_first_row(j, memory, edges, rows, upward));
    for (int64_t i = 0; i < rows - 1; i++)
        items[i] = sort_item_make(0, i + 1);
    const int64_t stride = sizeof(edge) / sizeof(double);
    sort_by_doubles(items, items + rows, rows - 1, &upward->distance, stride);
    TRY(job_check_cancel(j));
    sort_by_doubles(items, items + rows, rows - 1, &upward->weight, stride);
    for (int64_t i = 0; i < rows - 1; i++) {
        __builtin_prefetch(&upward[sort_item_index(items[min(i + 16, rows - 2)])]);
        const edge e = upward[sort_item_index(items[i])];
        const uint32_t left = find_top(parents, (uint32_t)e.from),
                       right = find_top(parents, (uint32_t)e.to);
        parents[left] = parents[right] = (uint32_t)(rows + i);
        const int64_t size =
            linkage_node_size(linkage, rows, left) + linkage_node_size(linkage, rows, right);
        linkage[i] = (accel_merge){left, right, e.weight, size};
    }
    return job_check_cancel(j);
}

static accel_status check_merge(job *j, const accel_merge *linkage, int64_t rows, int64_t i)
{
    if (min(linkage[i].left, linkage[i].right) < 0 ||
        max(linkage[i].left, linkage[i].right) >= rows + i)
        return job_reject(j, "merge %" PRId64 " of linkage joins a node that does not exist yet",
                          i);
    return ACCEL_OK;
}

accel_status linkage_check(job *j, arena *memory, const accel_merge *linkage, int64_t rows)
{
    bool *merged = arena_alloc_zeroed(memory, 2 * rows, sizeof *merged);
    TRY(job_check_memory(j, memory));
    for (int64_t i = 0; i < rows - 1; i++) {
        TRY(check_merge(j, linkage, rows, i));
        const accel_merge m = linkage[i];
        if (m.left == m.right || merged[m.left] || merged[m.right])
            return job_reject(j, "merge %" PRId64 " of linkage joins a node for the second time",
                              i);
        if (m.size !=
            linkage_node_size(linkage, rows, m.left) + linkage_node_size(linkage, rows, m.right))
            return job_reject(j, "merge %" PRId64 " of linkage has the wrong size", i);
        merged[m.left] = merged[m.right] = true;
    }
    return ACCEL_OK;
}

/* Union by rank, in which the first set wins a tie. scikit-learn numbers the clusters of a cut by
 * the tops that this gives them. */
static void join_by_rank(uint32_t *parents, uint8_t *ranks, int64_t first, int64_t second)
{
    const uint32_t a = find_top(parents, (uint32_t)first), b = find_top(parents, (uint32_t)second);
    if (ranks[a] < ranks[b]) {
        parents[a] = b;
    } else if (a != b) {
        parents[b] = a;
        ranks[a] += ranks[a] == ranks[b];
    }
}

static accel_status cut(job *j, arena *memory, const accel_merge *linkage, int64_t rows,
                        double distance, int64_t min_cluster_size, int64_t *labels)
{
    const int64_t nodes = 2 * rows - 1;
    uint32_t *parents = separate_nodes(memory, nodes);
    uint8_t *ranks = arena_alloc_zeroed(memory, nodes, sizeof *ranks);
    /* For each top: its size, and later its label. */
    int32_t *clusters = arena_alloc_zeroed(memory, nodes, sizeof *clusters);
    TRY(job_check_memory(j, memory));
    for (int64_t i = 0; i < rows - 1; i++) {
        if (!(linkage[i].distance < distance))
            continue;
        TRY(check_merge(j, linkage, rows, i));
        join_by_rank(parents, ranks, linkage[i].left, rows + i);
        join_by_rank(parents, ranks, linkage[i].right, rows + i);
    }
    for (uint32_t row = 0; row < rows; row++)
        clusters[find_top(parents, row)]++;
    int32_t count = 0;
    for (int64_t node = 0; node < nodes; node++)
        clusters[node] = clusters[node] >= max(min_cluster_size, 1) ? count++ : -1;
    for (uint32_t row = 0; row < rows; row++)
        labels[row] = clusters[find_top(parents, row)];
    return ACCEL_OK;
}

accel_status hdbscan_cut(job *j, const accel_merge *linkage, int64_t rows, double distance,
                         int64_t min_cluster_size, int64_t *labels)
{
    if (!labels)
        return job_reject(j, "labels is null");
    arena memory = {0};
    const accel_status status = cut(j, &memory, linkage, rows, distance, min_cluster_size, labels);
    arena_release(&memory);
    return status;
}
