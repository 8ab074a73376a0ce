/* Predictions from each query's nearest rows. Only the labels and targets that are used are read,
 * so one query costs nothing in proportion to the index. */
#include "libaccel/algorithms/neighbors/neighbors.h"

#include <inttypes.h>
#include <string.h>

static accel_status check_vote(job *j, const request *r, accel_weighting weighting)
{
    if (weighting != ACCEL_UNIFORM && weighting != ACCEL_INVERSE_DISTANCE)
        return job_reject(j, "weighting is unknown: %d", (int)weighting);
    return request_check(j, r);
}

static double weight_at(accel_weighting weighting, const neighbour *list, int64_t i)
{
    if (weighting == ACCEL_UNIFORM)
        return 1;
    const double weight = 1 / list[i].distance;
    return isinf(1 / list[0].distance) ? isinf(weight) != 0 : weight;
}

typedef struct {
    accel_weighting weighting;
    const int64_t *labels;
    int64_t classes;
    int64_t *predicted;
    double *probabilities;
    double *tallies; /* for each worker, and zero between queries */
    _Atomic int64_t bad_row;
    _Atomic bool weightless;
} election;

static int64_t tally_size(const election *e)
{
    return round_up(e->classes, 8);
}

static void elect(void *state, int64_t query, const neighbour *list, int64_t k, int worker)
{
    election *e = state;
    double *tallies = e->tallies + worker * tally_size(e), total = 0;
    for (int64_t i = 0; i < k; i++) {
        const int64_t label = e->labels[list[i].row];
        if (label < 0 || label >= e->classes) {
            e->bad_row = list[i].row;
            return;
        }
        tallies[label] += weight_at(e->weighting, list, i);
    }
    if (weight_at(e->weighting, list, 0) == 0)
        e->weightless = true;
    int64_t winner = e->labels[list[0].row];
    for (int64_t i = 1; i < k; i++) {
        const int64_t label = e->labels[list[i].row];
        if (tallies[label] > tallies[winner] ||
            (tallies[label] == tallies[winner] && label < winner))
            winner = label;
    }
    if (e->predicted)
        e->predicted[query] = winner;
    for (int64_t label = 0; e->probabilities && label < e->classes; label++)
        total += tallies[label];
    for (int64_t label = 0; e->probabilities && label < e->classes; label++)
        e->probabilities[query * e->classes + label] = tallies[label] / total;
    for (int64_t i = 0; i < k; i++)
        tallies[e->labels[list[i].row]] = 0;
}

accel_status classify(job *j, const request *r, accel_weighting weighting, const int64_t *labels,
                      int64_t classes, int64_t *predicted, double *probabilities)
{
    TRY(check_vote(j, r, weighting));
    if (!labels)
        return job_reject(j, "labels is null");
    if (classes < 1)
        return job_reject(j, "classes is %" PRId64 "; it must be at least 1", classes);
    if (!predicted && !probabilities)
        return job_reject(j, "predicted and probabilities are both null");
    arena memory = {0};
    election e = {weighting, labels, classes, predicted, probabilities, NULL, -1, false};
    e.tallies = arena_alloc_zeroed(&memory, j->threads, (size_t)tally_size(&e) * sizeof(double));
    TRY(job_check_memory(j, &memory));
    const accel_status status = request_run(j, r, elect, &e);
    arena_release(&memory);
    TRY(status);
    const int64_t bad_row = e.bad_row;
    if (bad_row >= 0)
        return job_reject(j, "labels[%" PRId64 "] is %" PRId64 ", outside [0, %" PRId64 ")",
                          bad_row, labels[bad_row], classes);
    return e.weightless ? job_fail(j, ACCEL_UNSUPPORTED, "the distances overflow float64")
                        : ACCEL_OK;
}

typedef struct {
    accel_weighting weighting;
    const accel_matrix *targets;
    double *predictions;
    _Atomic int64_t bad_row;
} averaging;

static void average(void *state, int64_t query, const neighbour *list, int64_t k, int worker)
{
    (void)worker;
    averaging *a = state;
    const accel_matrix *y = a->targets;
    double *sums = a->predictions + query * y->columns, total = 0;
    memset(sums, 0, (size_t)y->columns * sizeof *sums);
    for (int64_t i = 0; i < k; i++) {
        const double weight = weight_at(a->weighting, list, i);
        total += weight;
        for (int64_t c = 0; c < y->columns; c++) {
            const double value = matrix_value(y, list[i].row, c);
            if (!isfinite(value))
                a->bad_row = list[i].row;
            sums[c] += value * weight;
        }
    }
    for (int64_t c = 0; c < y->columns; c++)
        sums[c] /= total;
}

accel_status regress(job *j, const request *r, accel_weighting weighting,
                     const accel_matrix *targets, double *predictions)
{
    TRY(check_vote(j, r, weighting));
    TRY(table_check_view(j, "targets", targets));
    if (targets->rows != r->index->X.rows)
        return job_reject(j, "targets has %" PRId64 " rows, but the index has %" PRId64,
                          targets->rows, r->index->X.rows);
    if (!predictions)
        return job_reject(j, "predictions is null");
    averaging a = {weighting, targets, predictions, -1};
    TRY(request_run(j, r, average, &a));
    const int64_t bad_row = a.bad_row;
    return bad_row < 0 ? ACCEL_OK
                       : job_reject(j, "targets has NaN or infinity in row %" PRId64, bad_row);
}
