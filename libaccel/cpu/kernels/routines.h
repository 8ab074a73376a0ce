/* One instruction set's routines, each described with the table that holds it. */
#ifndef ACCEL_CPU_KERNELS_ROUTINES_H
#define ACCEL_CPU_KERNELS_ROUTINES_H

#include "libaccel/cpu/kernels/vector.h"
#include "libaccel/cpu/nearest.h"
#include "libaccel/ops/exact_trees_kernels.h"
#include "libaccel/spatial/code_kernels.h"
#include "libaccel/spatial/point_kernels.h"

extern const struct tree_predict_kernels PER_ISA(forest);
extern const table_kernels PER_ISA(table_float), PER_ISA(table_double);
extern const typed_kernels PER_ISA(typed_float), PER_ISA(typed_double);
extern const exact_trees_kernels PER_ISA(trees);
extern const point_panel_kernels PER_ISA(points);
extern const code_kernels PER_ISA(codes);

void PER_ISA(transpose)(const float *const *rows, int64_t columns, float *panel);
void PER_ISA(multiply)(const float *panel, int64_t stride, int64_t columns, const float *vectors,
                       int64_t count, float *out);
void PER_ISA(bound_panel)(const float *panel, int64_t columns, float *box);
panel_mask PER_ISA(reach_box)(const radius_queries *queries, const float *box);
void PER_ISA(radius_tile)(const radius_queries *queries, panel_mask asked, const float *targets,
                          radius_answer *answer);
void PER_ISA(rank_panel)(const radius_queries *queries, int query, const float *targets,
                         ranked_lane *ranked);
void PER_ISA(square_panel)(float *panel, int64_t columns, float relative);
int64_t PER_ISA(product_tile)(const radius_queries *queries, panel_mask asked, const float *targets,
                              radius_answer *answer);
void PER_ISA(sum_pairs)(pair_term term, const row_pairs *pairs, double *sums);
void PER_ISA(sum_panel)(pair_term term, const double *row_groups, int64_t rows, int64_t columns,
                        const double *points, int64_t count, double *sums);
int64_t PER_ISA(list_at_most)(const float *values, int64_t stride, int64_t panels, float limit,
                              int32_t *positions);
int32_t PER_ISA(scan_overlaps)(const overlap_scan *scan, int32_t *positions, double *estimates);
void PER_ISA(fill_histogram)(const quantized_node *shared, const int32_t *ranks, rank_range range,
                             int32_t *histogram);
void PER_ISA(assign)(const nearest_centres *c, const nearest_block *block, bool resume);
void PER_ISA(prefilter)(const prefilter_candidates *c, const nearest_block *block,
                        const seeding_step *step, uint32_t *masks);
void PER_ISA(quantize_block)(const scalar_quantizer *s, const nearest_block *block);
/* Writes the masks of all of a block's rows. */
void PER_ISA(prefilter_quantized)(const prefilter_candidates *c, const nearest_block *block,
                                  const double *closest, uint32_t *masks);

#endif
