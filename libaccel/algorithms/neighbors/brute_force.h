/* Brute-force search on the host, a block of rows at a time. Each pair gets a float32 *score*, and
 * a query is offered its best-scoring rows first. So it is offered few more than k, where a search
 * that takes rows as they come is offered several times that. */
#ifndef ACCEL_NEIGHBORS_BRUTE_FORCE_H
#define ACCEL_NEIGHBORS_BRUTE_FORCE_H

#include "libaccel/algorithms/neighbors/result_set.h"

/* One worker's group of queries. */
typedef struct query_group {
    _Alignas(64) result_set *results;
    int64_t count;
    char *points;    /* the queries, as the scorer writes them */
    double *squares; /* for each of them: its squared norm, when normalized */
    float *scores;   /* [panel][query][lane] */
    double *sums;    /* likewise, if the scorer is exact: the reduced distances */
    int32_t *positions;
    sort_item *items;
    float *scratch; /* for PANEL normalized rows */
} query_group;

/* A way to score the pairs. */
typedef struct scorer {
    bool is_exact;
    int64_t max_block_panels;
    size_t (*panel_bytes)(int64_t width);
    size_t (*query_bytes)(int64_t width);
    void (*write_panel)(const search_state *s, const int32_t *rows, void *panel, float *scratch);
    void (*write_query)(const search_state *s, query_group *g, int64_t i);
    /* Writes the group's scores for the rows from `first_row` on, at `offset` in its arrays. */
    void (*score_panel)(const search_state *s, query_group *g, const void *panel, int64_t first_row,
                        int64_t offset);
    /* Writes a mask for each query, which has every lane that is within its limit. May be null. */
    void (*mask_panel)(const search_state *s, const query_group *g, const void *panel,
                       const float *limits, panel_mask *masks);
    /* No row within a query's bound scores more than this. */
    float (*limit)(const search_state *s, const query_group *g, int64_t i);
} scorer;

extern const scorer code_scorer, product_scorer, exact_scorer;

#endif
