#include "libaccel/centres.h"

enum {
    FEW_ROWS = 256
};

centres centres_around(arena *memory, const table *X, int64_t count, double *values)
{
    centres c = {.count = count, .columns = X->columns, .values = values};
    if (X->row_starts) {
        c.norms = arena_take_zeroed(memory, count, sizeof *c.norms);
        if (X->rows > FEW_ROWS)
            c.exact_squares = arena_take_zeroed(memory, count, sizeof(exact_sum));
    }
    return c;
}

centres centres_create(arena *memory, const table *X, int64_t count)
{
    return centres_around(memory, X, count,
                          arena_take_zeroed(memory, count, (size_t)X->columns * sizeof(double)));
}

static exact_sum sum_squares(const double *values, int64_t count)
{
    enum {
        BLOCK = 512
    };
    exact_sum sum = {0};
    for (int64_t first = 0; first < count; first += BLOCK) {
        double nonzero[BLOCK];
        int kept = 0;
        for (int64_t i = first; i < least(first + BLOCK, count); i++) {
            nonzero[kept] = values[i];
            kept += values[i] != 0;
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

/* Adds up the squares that are at most `most`, and counts the others. */
static double sum_squares_up_to(const double *values, int64_t count, double most, int64_t *larger)
{
    double sums[4] = {0};
    int64_t i = 0;
    for (; i + 4 <= count; i += 4)
        for (int lane = 0; lane < 4; lane++) {
            const double square = values[i + lane] * values[i + lane];
            sums[lane] += square > most ? 0 : square;
            *larger += square > most;
        }
    for (; i < count; i++) {
        sums[0] += values[i] * values[i] > most ? 0 : values[i] * values[i];
        *larger += values[i] * values[i] > most;
    }
    return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

void centres_refresh(const centres *c, int64_t index)
{
    if (!c->norms)
        return;
    const double *centre = centre_at(c, index);
    double squares[4] = {0};
    int64_t nonzeros = 0, column = 0;
    for (; column + 4 <= c->columns; column += 4)
        for (int i = 0; i < 4; i++) {
            squares[i] += centre[column + i] * centre[column + i];
            nonzeros += centre[column + i] != 0;
        }
    for (; column < c->columns; column++) {
        squares[0] += centre[column] * centre[column];
        nonzeros += centre[column] != 0;
    }
    centre_norms *norms = &c->norms[index];
    int64_t heavies = 0;
    norms->squares = (squares[0] + squares[1]) + (squares[2] + squares[3]);
    norms->light_squares =
        sum_squares_up_to(centre, c->columns, HEAVY_SHARE * norms->squares, &heavies);
    norms->nonzeros = (double)nonzeros;
    norms->heavies = (double)heavies;
    if (c->exact_squares)
        c->exact_squares[index] = sum_squares(centre, c->columns);
}

double sparse_distance(const table *X, int64_t row, const centres *c, int64_t index)
{
    const double *centre = centre_at(c, index);
    const int64_t begin = X->row_starts[row], end = X->row_starts[row + 1];
    const centre_norms norms = c->norms[index];
    double stored = 0, covered = 0, covered_light = 0;
    int64_t nonzeros = 0, heavies = 0;
    for (int64_t e = begin; e < end; e++) {
        const double value = centre[X->indices[e]], square = value * value;
        const double difference = load_value(X->data, X->type, e) - value;
        const bool heavy = square > HEAVY_SHARE * norms.squares;
        stored += difference * difference;
        covered += square;
        covered_light += square * !heavy;
        nonzeros += value != 0;
        heavies += heavy;
    }
    if ((double)nonzeros == norms.nonzeros)
        return stored;
    const double share = surviving_share(X, row), plain = stored + (norms.squares - covered);
    if (plain >= share * norms.squares)
        return plain;
    const double light = stored + (norms.light_squares - covered_light);
    if ((double)heavies == norms.heavies && light >= share * norms.light_squares)
        return light;

    exact_sum rest = c->exact_squares ? c->exact_squares[index] : sum_squares(centre, c->columns);
    for (int64_t e = begin; e < end; e++)
        exact_add(&rest, -(centre[X->indices[e]] * centre[X->indices[e]]));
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
    const int64_t step = step_for_cost(table_row_cost(X));
    const int workers = job_workers(j, X->rows, step);
    arena memory = {0};
    inertia_pass p = {j, X, weights, c, labels, NULL};
    p.sums = arena_take_zeroed(&memory, workers, sizeof(exact_sum));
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
