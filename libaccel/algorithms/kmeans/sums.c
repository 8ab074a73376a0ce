#include "libaccel/algorithms/kmeans/sums.h"

#include "libaccel/core/shards.h"

#include <float.h>

enum {
    UPDATE_BLOCK = 16384
};

static int type_precision(accel_type type)
{
    return type == ACCEL_FLOAT32 ? FLT_MANT_DIG : DBL_MANT_DIG;
}

static void add_row(const job *j, const table *X, int64_t row, double weight, const sum_bins *bins,
                    double *sums)
{
    if (!X->row_starts) {
        kernels_for(j, X->type)->accumulate(table_row(X, row), X->columns, weight, bins, sums);
        return;
    }
    for (int64_t e = X->row_starts[row]; e < X->row_starts[row + 1]; e++)
        binned_sum_add(bins, sums + X->indices[e], X->columns,
                       weight * load_value(X->data, X->type, e));
}

accel_status sums_create(cluster_sums *s, arena *memory, const kmeans_problem *p)
{
    const value_range values = p->value_range, weights = p->weight_range;
    s->problem = p;
    sum_bins_init(&s->values, values.smallest * weights.smallest, values.largest * weights.largest,
                  p->unit_weights ? type_precision(p->X->type) : DBL_MANT_DIG, p->total_rows);
    sum_bins_init(&s->weights, weights.smallest, weights.largest,
                  p->unit_weights ? 1 : DBL_MANT_DIG, p->total_rows);
    /* Whole cache lines, because different threads own neighbouring clusters. */
    s->record_size = round_up(s->values.count * p->X->columns + s->weights.count + 1, 8);
    const size_t record_bytes = (size_t)s->record_size * sizeof(double);
    s->local = arena_alloc(memory, p->clusters, record_bytes);
    s->total = p->job->shards ? arena_alloc(memory, p->clusters, record_bytes) : s->local;
    s->counted_in = arena_alloc(memory, p->X->rows, sizeof(int32_t));
    s->moved_rows = arena_alloc(memory, p->X->rows, sizeof(int32_t));
    s->moved_counts = arena_alloc(memory, divide_up(p->X->rows, UPDATE_BLOCK), sizeof(int32_t));
    s->shifts = arena_alloc(memory, p->clusters, sizeof(double));
    return job_check_memory(p->job, memory);
}

void sums_clear(cluster_sums *s)
{
    memset(s->local, 0, (size_t)(s->problem->clusters * s->record_size) * sizeof(double));
    memset(s->counted_in, -1, (size_t)s->problem->X->rows * sizeof(int32_t));
}

static int64_t weight_offset(const cluster_sums *s, int64_t cluster)
{
    return cluster * s->record_size + s->values.count * s->problem->X->columns;
}

static int64_t changes_offset(const cluster_sums *s, int64_t cluster)
{
    return weight_offset(s, cluster) + s->weights.count;
}

/* Adds a row to a cluster's sums if `sign` is 1, or removes it if `sign` is -1. */
static void count_row(const cluster_sums *s, int64_t row, int32_t cluster, double sign)
{
    const kmeans_problem *p = s->problem;
    const double weight = sign * weight_of(&p->weights, row);
    add_row(p->job, p->X, row, weight, &s->values, s->local + cluster * s->record_size);
    binned_sum_add(&s->weights, s->local + weight_offset(s, cluster), 1, weight);
    s->local[changes_offset(s, cluster)] += 1;
}

void sums_move_row(cluster_sums *s, int64_t row, int32_t cluster)
{
    count_row(s, row, s->counted_in[row], -1);
    count_row(s, row, cluster, 1);
    s->counted_in[row] = cluster;
}

typedef struct {
    cluster_sums *sums;
    const int32_t *labels;
} update_pass;

static void list_moved_rows(void *work, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const update_pass *f = work;
    const int32_t *counted_in = f->sums->counted_in, *labels = f->labels;
    int32_t *moved_rows = f->sums->moved_rows + begin, count = 0;
    for (int64_t first = begin; first < end; first += 8) {
        if (first + 8 <= end &&
            memcmp(counted_in + first, labels + first, 8 * sizeof *counted_in) == 0)
            continue;
        for (int64_t row = first; row < min(first + 8, end); row++) {
            moved_rows[count] = (int32_t)row;
            count += counted_in[row] != labels[row];
        }
    }
    f->sums->moved_counts[begin / UPDATE_BLOCK] = count;
}

/* Each task owns a range of clusters, so no thread needs its own copy of the sums. */
static void move_rows(void *work, int64_t first_cluster, int64_t end_cluster, int worker)
{
    (void)worker;
    const update_pass *f = work;
    const cluster_sums *s = f->sums;
    for (int64_t begin = 0; begin < s->problem->X->rows; begin += UPDATE_BLOCK)
        for (int32_t i = 0; i < s->moved_counts[begin / UPDATE_BLOCK]; i++) {
            const int32_t row = s->moved_rows[begin + i], from = s->counted_in[row],
                          to = f->labels[row];
            if (from >= first_cluster && from < end_cluster)
                count_row(s, row, from, -1);
            if (to >= first_cluster && to < end_cluster)
                count_row(s, row, to, 1);
        }
}

static void record_moves(void *work, int64_t begin, int64_t end, int worker)
{
    (void)end;
    (void)worker;
    const update_pass *f = work;
    const cluster_sums *s = f->sums;
    for (int32_t i = 0; i < s->moved_counts[begin / UPDATE_BLOCK]; i++)
        s->counted_in[s->moved_rows[begin + i]] = f->labels[s->moved_rows[begin + i]];
}

static accel_status combine_shards(cluster_sums *s, int64_t own_moved, int64_t *moved)
{
    double total = (double)own_moved;
    TRY(shards_sum(s->problem->job, &total, 1));
    *moved = (int64_t)total;
    return sums_allreduce(s);
}

accel_status sums_update(cluster_sums *s, const int32_t *labels, int64_t *moved)
{
    const kmeans_problem *p = s->problem;
    update_pass f = {s, labels};
    TRY(job_parallel(p->job, p->X->rows, UPDATE_BLOCK, list_moved_rows, &f));
    int64_t count = 0;
    for (int64_t block = 0; block < divide_up(p->X->rows, UPDATE_BLOCK); block++)
        count += s->moved_counts[block];
    const int tasks = job_workers(p->job, count, step_for_cost(2 * table_row_cost(p->X) + 32));
    TRY(job_parallel(p->job, p->clusters, divide_up(p->clusters, tasks), move_rows, &f));
    TRY(job_parallel(p->job, p->X->rows, UPDATE_BLOCK, record_moves, &f));
    return combine_shards(s, count, moved);
}

/* Converts `count` sums for each bin from whole units. Returns the next value to read. */
static const int64_t *load_bins(const sum_bins *bins, const int64_t *units, int64_t count,
                                double *sums)
{
    for (int bin = 0; bin < bins->count; bin++) {
        const double unit = ldexp(1, sum_bin_exponent(bins, bin));
        for (int64_t i = 0; i < count; i++)
            *sums++ = (double)*units++ * unit;
    }
    return units;
}

accel_status sums_load(cluster_sums *s, const lloyd_outcome *outcome, int64_t *moved)
{
    const int64_t *units = outcome->sums;
    for (int64_t cluster = 0; cluster < s->problem->clusters; cluster++) {
        double *record = s->local + cluster * s->record_size;
        memset(record, 0, (size_t)s->record_size * sizeof *record);
        units = load_bins(&s->values, units, s->problem->X->columns, record);
        units = load_bins(&s->weights, units, 1, s->local + weight_offset(s, cluster));
        s->local[changes_offset(s, cluster)] = 1;
    }
    return combine_shards(s, outcome->moved, moved);
}

void sums_set_labels(cluster_sums *s, const int32_t *labels)
{
    memcpy(s->counted_in, labels, (size_t)s->problem->X->rows * sizeof *labels);
}

accel_status sums_allreduce(cluster_sums *s)
{
    if (s->total == s->local)
        return ACCEL_OK;
    const int64_t count = s->problem->clusters * s->record_size;
    memcpy(s->total, s->local, (size_t)count * sizeof(double));
    return shards_sum(s->problem->job, s->total, count);
}

double sums_weight(const cluster_sums *s, int64_t cluster)
{
    return binned_sum_quotient(&s->weights, s->total + weight_offset(s, cluster), 1, 1);
}

typedef struct {
    cluster_sums *sums;
    const centres *centres;
    int64_t heaviest;
} centre_pass;

static void move_centres(void *work, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const centre_pass *p = work;
    const cluster_sums *s = p->sums;
    const int64_t columns = p->centres->columns;
    for (int64_t cluster = begin; cluster < end; cluster++) {
        const int64_t source = sums_weight(s, cluster) > 0 ? cluster : p->heaviest;
        const double weight = sums_weight(s, source);
        s->shifts[cluster] = 0;
        if (weight <= 0 || (source == cluster && s->total[changes_offset(s, cluster)] == 0))
            continue;
        const double *sum = s->total + source * s->record_size;
        double *centre = centre_at(p->centres, cluster), shift = 0;
        for (int64_t c = 0; c < columns; c++) {
            const double mean = binned_sum_quotient(&s->values, sum + c, columns, weight);
            shift += (mean - centre[c]) * (mean - centre[c]);
            centre[c] = mean;
        }
        s->shifts[cluster] = shift;
        s->local[changes_offset(s, cluster)] = 0;
        centres_refresh(p->centres, cluster);
    }
}

accel_status sums_move_centres(cluster_sums *s, const centres *c, double *shift)
{
    centre_pass p = {s, c, 0};
    for (int64_t cluster = 1; cluster < c->count; cluster++)
        if (sums_weight(s, cluster) > sums_weight(s, p.heaviest))
            p.heaviest = cluster;
    TRY(job_parallel(s->problem->job, c->count, step_for_cost(8 * c->columns), move_centres, &p));
    *shift = 0;
    for (int64_t cluster = 0; cluster < c->count; cluster++)
        *shift += s->shifts[cluster];
    return ACCEL_OK;
}

typedef struct {
    const kmeans_problem *problem;
    sum_bins bins;
    int64_t size; /* of each worker's sums */
    double *sums;
} column_sums;

static void add_columns(void *work, int64_t begin, int64_t end, int worker)
{
    const column_sums *s = work;
    for (int64_t row = begin; row < end; row++)
        add_row(s->problem->job, s->problem->X, row, 1, &s->bins, s->sums + worker * s->size);
}

static accel_status find_variance(const kmeans_problem *p, arena *memory, double *variance)
{
    const table *X = p->X;
    const int64_t step = step_for_cost(table_row_cost(X));
    const int workers = job_workers(p->job, X->rows, step);
    column_sums s = {.problem = p};
    sum_bins_init(&s.bins, p->value_range.smallest, p->value_range.largest, type_precision(X->type),
                  p->total_rows);
    s.size = round_up(s.bins.count * X->columns, 32);
    s.sums = arena_alloc_zeroed(memory, workers, (size_t)s.size * sizeof(double));
    const centres mean = centres_create(memory, X, 1);
    TRY(job_check_memory(p->job, memory));

    TRY(job_parallel(p->job, X->rows, step, add_columns, &s));
    for (int w = 1; w < workers; w++)
        for (int64_t i = 0; i < s.size; i++)
            s.sums[i] += s.sums[w * s.size + i];
    TRY(shards_sum(p->job, s.sums, s.size));
    for (int64_t c = 0; c < X->columns; c++)
        mean.values[c] =
            binned_sum_quotient(&s.bins, s.sums + c, X->columns, (double)p->total_rows);
    centres_refresh(&mean, 0);

    const row_weights unweighted = {0};
    TRY(centres_inertia(p->job, X, &unweighted, &mean, NULL, variance));
    *variance /= (double)p->total_rows * (double)X->columns;
    return ACCEL_OK;
}

accel_status mean_variance(const kmeans_problem *p, double *variance)
{
    arena memory = {0};
    const accel_status status = find_variance(p, &memory, variance);
    arena_release(&memory);
    return status;
}
