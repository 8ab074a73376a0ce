/* One instruction set's entries for hist_gbdt_kernels, which describes them. */
#ifndef ACCEL_CPU_KERNELS_BOOST_ROUTINES_H
#define ACCEL_CPU_KERNELS_BOOST_ROUTINES_H

#include "libaccel/cpu/kernels/vector.h"
#include "libaccel/ops/hist_gbdt_kernels.h"

void PER_ISA(bin_values)(const edge_finder *f, const double *values, int64_t count, int missing,
                         uint8_t *bins);
void PER_ISA(differentiate)(const loss_block *b, slope *slopes);
void PER_ISA(measure_losses)(const loss_block *b, double *losses);
void PER_ISA(survey_slopes)(const slope *slopes, int64_t count, slope_range *range);
void PER_ISA(weigh_slopes)(const slope *slopes, int64_t count, const float scales[2],
                           int64_t sums[2]);
int64_t PER_ISA(partition_rows)(uint16_t *rows, int64_t count, spaced_bins column,
                                const uint32_t *goes_left, const compaction_table *compactions,
                                uint16_t *spare);
void PER_ISA(count_rows)(const count_problem *p, const int32_t *places, int64_t count);
void PER_ISA(drain_cells)(cell (*cells)[MAX_BINS][QUAD], int count_bits, bool adds,
                          histogram_line *lines, int64_t count);
void PER_ISA(add_histogram)(histogram_line *lines, const histogram_line *other, int64_t count,
                            bool subtracts);
void PER_ISA(scan_band)(const band_scan *s, band_splits *found);

#endif
