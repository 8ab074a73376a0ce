/* What the typed_*.c files share. They read the caller's values, and are compiled once for each
 * ACCEL_REAL, float and double. spatial/typed_kernels.h and core/table.h describe the kernels. */
#ifndef ACCEL_CPU_KERNELS_TYPED_H
#define ACCEL_CPU_KERNELS_TYPED_H

#include "libaccel/cpu/kernels/routines.h"
#include "libaccel/cpu/kernels/wide.h"

/* Gives a name that is unique to this element type and instruction set. */
#define PER_TYPE(name) PER_ISA(GLUE(name, ACCEL_REAL))

typedef ACCEL_REAL real;
typedef real reals __attribute__((vector_size(sizeof(floats))));
typedef __typeof__(_Generic((real)0, float: (int32_t)0, double: (int64_t)0)) real_word;
typedef real_word real_bits __attribute__((vector_size(sizeof(reals))));

enum {
    REALS = sizeof(reals) / sizeof(real),
    SINGLE = sizeof(real) == sizeof(float)
};

INLINE reals load_reals(const real *from)
{
    reals v;
    memcpy(&v, from, sizeof v);
    return v;
}

INLINE doubles load_widened(const real *from)
{
    return SINGLE ? widen_floats((const float *)from) : load_doubles((const double *)from);
}

/* typed_rows.c */
void PER_TYPE(scan_range)(const void *data, int64_t count, value_range *range);
void PER_TYPE(accumulate)(const void *data, int64_t columns, double weight, const sum_bins *bins,
                          double *sums);
float PER_TYPE(normalize)(const void *data, int64_t columns, double factor,
                          const row_transform *transform, float *normalized);

/* typed_distances.c */
double PER_TYPE(distance)(const void *row, const double *centre, int64_t columns);
double PER_TYPE(row_distance)(const void *row, const void *centre, int64_t columns);
nearest_two PER_TYPE(nearest)(const void *row, const double *points, int64_t count,
                              int64_t columns);
void PER_TYPE(label_narrow)(const table *X, int64_t begin, int64_t end, const double *points,
                            int64_t count, int32_t *labels);
double PER_TYPE(rough_distance)(const void *first, double a_factor, const void *second,
                                double b_factor, int64_t columns, double limit);
double PER_TYPE(point_distance)(const void *data, double factor, const double *point,
                                int64_t columns, double limit);
void PER_TYPE(estimate_distances)(const table *X, int64_t begin, int64_t end, const table *given,
                                  int64_t first, int64_t count, double *estimates);

/* typed_transform.c */
void PER_TYPE(transform)(const table *X, int64_t begin, int64_t end, const table *given,
                         int64_t first, void *distances);

/* typed_sparse.c */
double PER_TYPE(sparse_estimates)(const table *X, int64_t row, const transposed_centres *c,
                                  double *estimates);
void PER_TYPE(sparse_labels)(const table *X, int64_t begin, int64_t end,
                             const transposed_centres *c, double error, double floor,
                             double *estimates, int32_t *labels);
bool PER_TYPE(sparse_transform)(const table *X, int64_t row, const transposed_centres *c,
                                double *estimates, void *distances);

#endif
