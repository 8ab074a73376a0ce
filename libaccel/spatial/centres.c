#include "libaccel/spatial/centres.h"

enum {
    FEW_ROWS = 256,
    NOT_COUNTED = -1 /* in `dominant_count`: only `squares` and `nonzeros` are set so far */
};

centres centres_wrap(arena *memory, const table *X, int64_t count, double *values)
{
    centres c = {.count = count, .columns = X->columns, .values = values};
    if (X->row_starts) {
        c.norms = arena_alloc_zeroed(memory, count, sizeof *c.norms);
        if (X->rows > FEW_ROWS)
            c.exact_squares = arena_alloc_zeroed(memory, count, sizeof(exact_sum));
    }
    return c;
}

centres centres_create(arena *memory, const table *X, int64_t count)
{
    return centres_wrap(memory, X, count,
                        arena_alloc_zeroed(memory, count, (size_t)X->columns * sizeof(double)));
}

centres centres_in_place(arena *memory, const table *X, const table *given)
{
    centres c = centres_wrap(memory, X, given->rows, NULL);
    c.in_place = given;
    return c;
}

typedef struct {
    const table *given; /* null if the centres already have their values */
    const centres *centres;
} load_pass;

static void load_range(void *work, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const load_pass *l = work;
    for (int64_t i = begin; i < end; i++) {
        if (l->given)
            table_read_row(l->given, i, centre_at(l->centres, i));
        centres_refresh(l->centres, i);
    }
}

accel_status centres_load(job *j, arena *memory, const table *X, const table *given, centres *c)
{
    const bool needs_copy =
        given->type != ACCEL_FLOAT64 || given->row_bytes != X->columns * (int64_t)sizeof(double);
    *c = needs_copy ? centres_create(memory, X, given->rows)
                    : centres_wrap(memory, X, given->rows, (double *)given->data);
    TRY(job_check_memory(j, memory));
    load_pass l = {needs_copy ? given : NULL, c};
    return job_parallel(j, given->rows, step_for_cost(X->columns), load_range, &l);
}

/* The exact sum of the values' float64 squares. */
static exact_sum sum_squares(const void *values, accel_type type, int64_t count)
{
    enum {
        BLOCK = 512
    };
    exact_sum sum = {0};
    for (int64_t first = 0; first < count; first += BLOCK) {
        double nonzero[BLOCK];
        int kept = 0;
        for (int64_t i = first; i < min(first + BLOCK, count); i++) {
            const double value = load_value(values, type, i);
            nonzero[kept] = value;
            kept += value != 0;
        }
        while (kept-- > 0)
            // NOLINTNEXTLINE(clang-analyzer-core.*): it loses count in a list built without
            // branches
            exact_add(&sum, nonzero[kept] * nonzero[kept]);
        if (first % (1 << 29) == 0)
            exact_carry(&sum);
    }
    exact_carry(&sum);
    return sum;
}

/* Every processor has 16-byte vectors, and wider ones would not help: the passes below are limited
 * by memory bandwidth. */
typedef double double_pair __attribute__((vector_size(16)));
typedef int64_t long_pair __attribute__((vector_size(16)));

static inline void load_four(const void *values, accel_type type, int64_t first, double_pair out[2])
{
    typedef float float_quad __attribute__((vector_size(16)));
    typedef double double_quad __attribute__((vector_size(32)));
    __builtin_prefetch((const char *)values + first * (int64_t)type_bytes(type) + 2048);
    if (type == ACCEL_FLOAT64) {
        memcpy(out, (const double *)values + first, sizeof(double_quad));
        return;
    }
    float_quad narrow;
    memcpy(&narrow, (const float *)values + first, sizeof narrow);
    const double_quad wide = __builtin_convertvector(narrow, double_quad);
    out[0] = (double_pair){wide[0], wide[1]};
    out[1] = (double_pair){wide[2], wide[3]};
}

/* Returns the sum of all squares, and counts the nonzero values. If `minor`, it instead sums the
 * squares that are at most `max`, and counts the others. Column c of each whole block of four goes
 * to partial sum c mod 4, and the remaining columns go to the first. */
static inline __attribute__((always_inline)) double add_squares(const void *values, accel_type type,
                                                                int64_t columns, bool minor,
                                                                double max, double *counted)
{
    double_pair sums[2] = {0};
    long_pair counts = {0};
    int64_t c = 0;
    for (; c + 4 <= columns; c += 4) {
        double_pair v[2];
        load_four(values, type, c, v);
        for (int half = 0; half < 2; half++) {
            const double_pair square = v[half] * v[half];
            const long_pair counts_it = minor ? square > max : v[half] != 0;
            sums[half] += minor ? (double_pair)((long_pair)square & ~counts_it) : square;
            counts -= counts_it;
        }
    }
    double first = sums[0][0];
    int64_t count = counts[0] + counts[1];
    for (; c < columns; c++) {
        const double value = load_value(values, type, c), square = value * value;
        first += minor && square > max ? 0 : square;
        count += minor ? square > max : value != 0;
    }
    *counted = (double)count;
    return (first + sums[0][1]) + (sums[1][0] + sums[1][1]);
}

/* Computes the norms that only rows very near the centre need. `squares` must be set. */
static void complete_norms(const centres *c, int64_t index)
{
    const void *centre = centre_values(c, index);
    centre_norms *norms = &c->norms[index];
    const double max = DOMINANT_FRACTION * norms->squares;
    norms->minor_squares =
        centres_type(c) == ACCEL_FLOAT32
            ? add_squares(centre, ACCEL_FLOAT32, c->columns, true, max, &norms->dominant_count)
            : add_squares(centre, ACCEL_FLOAT64, c->columns, true, max, &norms->dominant_count);
    if (c->exact_squares)
        c->exact_squares[index] = sum_squares(centre, centres_type(c), c->columns);
}

void centres_refresh(const centres *c, int64_t index)
{
    if (!c->norms)
        return;
    const void *centre = centre_values(c, index);
    centre_norms *norms = &c->norms[index];
    norms->squares =
        centres_type(c) == ACCEL_FLOAT32
            ? add_squares(centre, ACCEL_FLOAT32, c->columns, false, 0, &norms->nonzeros)
            : add_squares(centre, ACCEL_FLOAT64, c->columns, false, 0, &norms->nonzeros);
    norms->dominant_count = NOT_COUNTED;
    if (!c->in_place)
        complete_norms(c, index);
}

/* As add_squares() on the dense row, to the bit. */
static double add_entry_squares(const table *X, int64_t row, bool minor, double max,
                                double *counted)
{
    double sums[4] = {0};
    *counted = 0;
    for (int64_t e = X->row_starts[row]; e < X->row_starts[row + 1]; e++) {
        const double value = load_value(X->data, X->type, e), square = value * value;
        sums[X->indices[e] < X->columns / 4 * 4 ? X->indices[e] % 4 : 0] +=
            minor && square > max ? 0 : square;
        *counted += minor ? square > max : value != 0;
    }
    return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

void centres_replace_row(const centres *c, int64_t index, const table *X, int64_t old_row,
                         int64_t row)
{
    double *centre = centre_at(c, index);
    if (old_row >= 0)
        for (int64_t e = X->row_starts[old_row]; e < X->row_starts[old_row + 1]; e++)
            centre[X->indices[e]] = 0;
    const int64_t begin = X->row_starts[row], end = X->row_starts[row + 1];
    for (int64_t e = begin; e < end; e++)
        centre[X->indices[e]] = load_value(X->data, X->type, e);
    centre_norms *norms = &c->norms[index];
    norms->squares = add_entry_squares(X, row, false, 0, &norms->nonzeros);
    norms->minor_squares =
        add_entry_squares(X, row, true, DOMINANT_FRACTION * norms->squares, &norms->dominant_count);
    if (c->exact_squares)
        c->exact_squares[index] =
            sum_squares(end > begin ? X->data + begin * (int64_t)type_bytes(X->type) : NULL,
                        X->type, end - begin);
}

/* The distance is the sum over the row's stored columns, plus the centre's squares in all other
 * columns. That second part is found by subtraction, which can cancel. So this subtracts from the
 * centre's whole squared norm, then from that of its minor columns, and then from an exact sum, and
 * returns the first result that is accurate enough. */
double sparse_distance(const table *X, int64_t row, const centres *c, int64_t index)
{
    const void *centre = centre_values(c, index);
    const accel_type type = centres_type(c);
    const int64_t begin = X->row_starts[row], end = X->row_starts[row + 1];
    centre_norms norms = c->norms[index];
    double stored = 0, covered = 0, covered_minor = 0;
    int64_t nonzeros = 0, dominant_count = 0;
    for (int64_t e = begin; e < end; e++) {
        const double value = load_value(centre, type, X->indices[e]), square = value * value;
        const double difference = load_value(X->data, X->type, e) - value;
        const bool dominant = square > DOMINANT_FRACTION * norms.squares;
        stored += difference * difference;
        covered += square;
        covered_minor += square * !dominant;
        nonzeros += value != 0;
        dominant_count += dominant;
    }
    if ((double)nonzeros == norms.nonzeros)
        return stored;
    const double threshold = cancellation_threshold(X, row),
                 plain = stored + (norms.squares - covered);
    if (plain >= threshold * norms.squares)
        return plain;
    if (norms.dominant_count == NOT_COUNTED) {
        complete_norms(c, index);
        norms = c->norms[index];
    }
    const double minor = stored + (norms.minor_squares - covered_minor);
    if ((double)dominant_count == norms.dominant_count && minor >= threshold * norms.minor_squares)
        return minor;

    exact_sum rest =
        c->exact_squares ? c->exact_squares[index] : sum_squares(centre, type, c->columns);
    for (int64_t e = begin; e < end; e++) {
        const double value = load_value(centre, type, X->indices[e]);
        exact_add(&rest, -(value * value));
    }
    exact_carry(&rest);
    return stored + exact_value(&rest);
}

nearest_two centres_nearest(const job *j, const table *X, int64_t row, const centres *c)
{
    if (!X->row_starts)
        return kernels_for(j, X->type)->nearest(table_row(X, row), c->values, c->count, X->columns);
    nearest_two found = NEAREST_NONE;
    for (int32_t index = 0; index < c->count; index++)
        nearest_offer(&found, index, sparse_distance(X, row, c, index));
    return found;
}

typedef struct {
    const job *job;
    const table *X;
    const row_weights *weights;
    const centres *centres;
    const int32_t *labels;
    exact_sum *sums; /* one for each worker */
} inertia_pass;

static void add_inertia(void *work, int64_t begin, int64_t end, int worker)
{
    const inertia_pass *p = work;
    exact_sum sum = {0};
    for (int64_t row = begin; row < end; row++) {
        const int32_t label = p->labels ? p->labels[row] : 0;
        exact_add(&sum, weight_of(p->weights, row) *
                            centres_distance(p->job, p->X, row, p->centres, label));
    }
    exact_merge(&p->sums[worker], &sum);
}

accel_status centres_inertia(job *j, const table *X, const row_weights *weights, const centres *c,
                             const int32_t *labels, double *inertia)
{
    const bool one_thread = c->in_place && X->row_starts;
    const int64_t step = one_thread ? X->rows : step_for_cost(table_row_cost(X));
    const int workers = job_workers(j, X->rows, step);
    arena memory = {0};
    inertia_pass p = {j, X, weights, c, labels, NULL};
    p.sums = arena_alloc_zeroed(&memory, workers, sizeof(exact_sum));
    TRY(job_check_memory(j, &memory));
    const accel_status status = job_parallel(j, X->rows, step, add_inertia, &p);
    exact_sum total = {0};
    for (int w = 0; w < workers; w++)
        exact_merge(&total, &p.sums[w]);
    arena_release(&memory);
    TRY(status);
    TRY(exact_total(j, &total, 1));
    *inertia = exact_value(&total);
    return ACCEL_OK;
}
