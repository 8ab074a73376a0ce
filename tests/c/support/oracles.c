#include "oracles.h"

#include "support.h"

#include <math.h>
#include <string.h>

size_t type_size(accel_type type)
{
    return type == ACCEL_FLOAT32 ? sizeof(float) : sizeof(double);
}

double value_at(const accel_matrix *X, int64_t row, int64_t column)
{
    int64_t index = row * X->row_stride + column * X->column_stride;
    return X->type == ACCEL_FLOAT32 ? ((const float *)X->data)[index]
                                    : ((const double *)X->data)[index];
}

double squared_distance(const accel_matrix *A, int64_t a, const accel_matrix *B, int64_t b)
{
    double sum = 0;
    for (int64_t column = 0; column < A->columns; column++) {
        double difference = value_at(A, a, column) - value_at(B, b, column);
        sum += difference * difference;
    }
    return sum;
}

double oracle_assign(const accel_matrix *X, const accel_matrix *centers, const double *weights,
                     int32_t *labels)
{
    double inertia = 0;
    for (int64_t row = 0; row < X->rows; row++) {
        double nearest = INFINITY;
        for (int32_t center = 0; center < centers->rows; center++) {
            double distance = squared_distance(X, row, centers, center);
            if (distance < nearest) {
                nearest = distance;
                labels[row] = center;
            }
        }
        inertia += (weights ? weights[row] : 1) * nearest;
    }
    return inertia;
}

static double cluster_mean(const accel_matrix *X, const double *weights, const int32_t *labels,
                           int64_t cluster, int64_t column)
{
    double sum = 0, total = 0;
    for (int64_t row = 0; row < X->rows; row++) {
        double weight = labels[row] != cluster ? 0 : weights ? weights[row] : 1;
        sum += weight * value_at(X, row, column);
        total += weight;
    }
    if (total <= 0)
        cr_assert_fail("the test's data left a cluster empty");
    return sum / total;
}

int64_t oracle_lloyd(const accel_matrix *X, const double *weights, int64_t clusters,
                     double *centers)
{
    accel_matrix view = accel_matrix_f64(centers, clusters, X->columns);
    int32_t *labels = scratch(X->rows, sizeof *labels);
    int32_t *previous = scratch(X->rows, sizeof *previous);
    previous[0] = -1;
    for (int64_t iteration = 1;; iteration++) {
        oracle_assign(X, &view, weights, labels);
        if (same_bytes(labels, previous, X->rows * sizeof *labels))
            return iteration;
        memcpy(previous, labels, X->rows * sizeof *labels);
        for (int64_t cluster = 0; cluster < clusters; cluster++)
            for (int64_t column = 0; column < X->columns; column++)
                centers[cluster * X->columns + column] =
                    cluster_mean(X, weights, labels, cluster, column);
    }
}

static double cosine_distance(const accel_matrix *X, int64_t a, int64_t b)
{
    double dot = 0, a_squared = 0, b_squared = 0;
    for (int64_t column = 0; column < X->columns; column++) {
        double x = value_at(X, a, column), y = value_at(X, b, column);
        dot += x * y;
        a_squared += x * x;
        b_squared += y * y;
    }
    return 1 - dot / sqrt(a_squared * b_squared);
}

static double haversine(double angle)
{
    return sin(angle / 2) * sin(angle / 2);
}

static bool within_minkowski(const accel_matrix *X, int64_t a, int64_t b, double p, double eps)
{
    double sum = 0, largest = 0;
    for (int64_t column = 0; column < X->columns; column++) {
        double difference = fabs(value_at(X, a, column) - value_at(X, b, column));
        sum += pow(difference, p);
        largest = fmax(largest, difference);
    }
    return isinf(p) ? largest <= eps : sum <= pow(eps, p);
}

static bool are_neighbors(const accel_matrix *X, const accel_dbscan_options *options, int64_t a,
                          int64_t b)
{
    double eps = options->eps;
    if (a == b)
        return true;
    switch (options->metric) {
    case ACCEL_EUCLIDEAN:
        return squared_distance(X, a, X, b) <= eps * eps;
    case ACCEL_MANHATTAN:
        return within_minkowski(X, a, b, 1, eps);
    case ACCEL_CHEBYSHEV:
        return within_minkowski(X, a, b, INFINITY, eps);
    case ACCEL_MINKOWSKI:
        return within_minkowski(X, a, b, options->p, eps);
    case ACCEL_COSINE:
        return cosine_distance(X, a, b) <= eps;
    case ACCEL_PRECOMPUTED:
        return value_at(X, a, b) <= eps;
    case ACCEL_HAVERSINE:
        break;
    }
    double north = value_at(X, a, 0) - value_at(X, b, 0);
    double east = value_at(X, a, 1) - value_at(X, b, 1);
    double narrowing = cos(value_at(X, a, 0)) * cos(value_at(X, b, 0));
    return haversine(north) + narrowing * haversine(east) <= haversine(eps);
}

void oracle_dbscan(const accel_matrix *X, const accel_dbscan_options *options, int64_t *labels,
                   uint8_t *is_core)
{
    for (int64_t row = 0; row < X->rows; row++) {
        double weight = 0;
        for (int64_t other = 0; other < X->rows; other++)
            if (are_neighbors(X, options, row, other))
                weight += options->weights ? options->weights[other] : 1;
        is_core[row] = weight >= (double)options->min_samples;
        labels[row] = -1;
    }

    int64_t *pending = scratch(X->rows, sizeof *pending);
    int64_t clusters = 0;
    for (int64_t seed = 0; seed < X->rows; seed++) {
        if (!is_core[seed] || labels[seed] >= 0)
            continue;
        labels[seed] = clusters++;
        pending[0] = seed;
        for (int64_t count = 1; count > 0;) {
            int64_t row = pending[--count];
            for (int64_t other = 0; other < X->rows; other++) {
                if (labels[other] >= 0 || !are_neighbors(X, options, row, other))
                    continue;
                labels[other] = labels[seed];
                if (is_core[other])
                    pending[count++] = other;
            }
        }
    }
}
