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
    double *votes; /* for each worker, and zero between queries */
    _Atomic int64_t bad_row;
    _Atomic bool has_zero_weight;
} vote_state;

static int64_t votes_size(const vote_state *v)
{
    return round_up(v->classes, 8);
}

static void vote(void *state, int64_t query, const neighbour *list, int64_t k, int worker)
{
    vote_state *v = state;
    double *votes = v->votes + worker * votes_size(v), total = 0;
    for (int64_t i = 0; i < k; i++) {
        const int64_t label = v->labels[list[i].row];
        if (label < 0 || label >= v->classes) {
            v->bad_row = list[i].row;
            return;
        }
        votes[label] += weight_at(v->weighting, list, i);
    }
    if (weight_at(v->weighting, list, 0) == 0)
        v->has_zero_weight = true;
    int64_t winner = v->labels[list[0].row];
    for (int64_t i = 1; i < k; i++) {
        const int64_t label = v->labels[list[i].row];
        if (votes[label] > votes[winner] || (votes[label] == votes[winner] && label < winner))
            winner = label;
    }
    if (v->predicted)
        v->predicted[query] = winner;
    for (int64_t label = 0; v->probabilities && label < v->classes; label++)
        total += votes[label];
    for (int64_t label = 0; v->probabilities && label < v->classes; label++)
        v->probabilities[query * v->classes + label] = votes[label] / total;
    for (int64_t i = 0; i < k; i++)
        votes[v->labels[list[i].row]] = 0;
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
    vote_state v = {weighting, labels, classes, predicted, probabilities, NULL, -1, false};
    v.votes = arena_alloc_zeroed(&memory, j->threads, (size_t)votes_size(&v) * sizeof(double));
    TRY(job_check_memory(j, &memory));
    const accel_status status = request_run(j, r, vote, &v);
    arena_release(&memory);
    TRY(status);
    const int64_t bad_row = v.bad_row;
    if (bad_row >= 0)
        return job_reject(j, "labels[%" PRId64 "] is %" PRId64 ", outside [0, %" PRId64 ")",
                          bad_row, labels[bad_row], classes);
    return v.has_zero_weight ? job_fail(j, ACCEL_UNSUPPORTED, "the distances overflow float64")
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
