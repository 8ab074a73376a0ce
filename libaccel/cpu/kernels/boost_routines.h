/* One instruction set's entries for hist_gbdt_kernels, which describes them. */
#ifndef ACCEL_CPU_KERNELS_BOOST_ROUTINES_H
#define ACCEL_CPU_KERNELS_BOOST_ROUTINES_H

#include "libaccel/cpu/kernels/vector.h"
#include "libaccel/ops/hist_gbdt_kernels.h"

void PER_ISA(bin_values)(const edge_table *f, const double *values, int64_t count, int missing,
                         uint8_t *bins);
void PER_ISA(differentiate)(const loss_block *b, gradient_pair *gpairs);
void PER_ISA(measure_losses)(const loss_block *b, double *losses);
void PER_ISA(update_gradient_range)(const gradient_pair *gpairs, int64_t count,
                                    gradient_range *range);
void PER_ISA(sum_gradient_magnitudes)(const gradient_pair *gpairs, int64_t count,
                                      const float scales[2], int64_t sums[2]);
int64_t PER_ISA(partition_rows)(uint16_t *rows, int64_t count, strided_bins column,
                                const uint32_t *goes_left, const compaction_table *compactions,
                                uint16_t *temp);
void PER_ISA(accumulate_packed_bins)(const accumulate_problem *p, const int32_t *positions,
                                     int64_t count);
void PER_ISA(flush_packed_bins)(packed_bin (*packed)[MAX_BINS][TUPLE_FEATURES], int count_bits,
                                bool adds, histogram_bin *hist, int64_t count);
void PER_ISA(add_histogram)(histogram_bin *hist, const histogram_bin *other, int64_t count,
                            bool subtracts);
void PER_ISA(find_group_splits)(const group_scan *s, group_splits *found);

#endif
