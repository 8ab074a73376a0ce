#include "check.h"

#include "libaccel/cpu/pool.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

/* A sanitizer watches the end of each block better than a guard does. */
#ifdef __SANITIZE_ADDRESS__
#define GUARD_BYTES 0
#else
#define GUARD_BYTES 256
#endif

#define BATCH_SECONDS 1e-3
#define BATCHES 15

__attribute__((format(printf, 2, 3))) static void fail(check_run *t, const char *format, ...)
{
    if (t->failure[0] || t->timed)
        return;
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(t->failure, sizeof t->failure, format, arguments);
    va_end(arguments);
}

static _Noreturn void run_out_of_memory(void)
{
    (void)fputs("A check has run out of memory, or of blocks.\n", stderr);
    exit(EXIT_FAILURE);
}

void run_check(check_run *t, void (*check)(check_run *))
{
    t->job.kernels = t->kernels;
    t->job.threads = 1;
    t->job.run_tasks = pool_run;
    if (t->is_reference)
        t->reference_outputs->size = 0;
    check(t);
    if (t->expectations == 0)
        fail(t, "the check reports nothing");
    if (t->offset != t->reference_outputs->size)
        fail(t, "it reports less than the plain variant");
    for (int i = 0; i < t->block_count; i++) {
        const unsigned char *guard = (unsigned char *)t->blocks[i].start + t->blocks[i].size;
        for (const unsigned char *at = guard; at < guard + GUARD_BYTES; at++)
            if (*at != UNWRITTEN)
                fail(t, "it wrote past the end of block %d", i);
        free(t->blocks[i].start);
    }
    arena_release(&t->memory);
}

/* ---- Inputs ---- */

void *guarded_alloc(check_run *t, int64_t count, size_t size)
{
    const size_t bytes = (size_t)count * size;
    guarded_block *b = &t->blocks[t->block_count];
    if (t->block_count++ == MAX_BLOCKS || posix_memalign(&b->start, 64, bytes + GUARD_BYTES) != 0)
        run_out_of_memory();
    b->size = bytes;
    return memset(b->start, UNWRITTEN, bytes + GUARD_BYTES);
}

void *guarded_alloc_zeroed(check_run *t, int64_t count, size_t size)
{
    return memset(guarded_alloc(t, count, size), 0, (size_t)count * size);
}

uint64_t draw_bits(check_run *t)
{
    return random_bits(t->seed, t->draws++);
}

double draw_unit(check_run *t)
{
    return random_unit(t->seed, t->draws++);
}

int64_t draw_between(check_run *t, int64_t low, int64_t high)
{
    return low + (int64_t)(draw_bits(t) % (uint64_t)(high - low + 1));
}

int64_t draw_size(check_run *t, int64_t low, int64_t high, int64_t typical)
{
    if (t->timed)
        return typical;
    const int64_t any = draw_between(t, low, high);
    if (high - low < 8)
        return any;
    switch (draw_between(t, 0, 7)) {
    case 0:
        return one_in(t, 2) ? low : high;
    case 1:
    case 2:
        return draw_between(t, low, min(low + 17, high));
    case 3:
    case 4:
        return clamp(round_up(any, 16) + draw_between(t, -1, 1), low, high);
    default:
        return any;
    }
}

bool one_in(check_run *t, int64_t chances)
{
    return !t->timed && draw_between(t, 1, chances) == 1;
}

value_kind draw_kind(check_run *t, value_kind wildest)
{
    // NOLINTNEXTLINE(clang-analyzer-optin.core.EnumCastOutOfRange): draw_size() keeps to its range
    return (value_kind)draw_size(t, ORDINARY, wildest, ORDINARY);
}

double draw_value(check_run *t, value_kind kind)
{
    static const double ties[] = {0, -0.0, 1, -1, 2, 3}, not_finite[] = {NAN, INFINITY, -INFINITY};
    const double ordinary = 2 * draw_unit(t) - 1;
    if (kind >= NOT_FINITE && one_in(t, 24))
        return not_finite[draw_between(t, 0, COUNT(not_finite) - 1)];
    if (kind >= EXTREME && one_in(t, 12))
        return ldexp(ordinary, (int)draw_between(t, -148, 60));
    if (kind >= SPREAD && one_in(t, 4))
        return ldexp(ordinary, (int)draw_between(t, -20, 20));
    if (kind >= TIED && one_in(t, kind == TIED ? 1 : 4))
        return ties[draw_between(t, 0, COUNT(ties) - 1)];
    return ordinary;
}

void *draw_values(check_run *t, accel_type type, int64_t count, value_kind kind)
{
    const int64_t skipped = draw_size(t, 0, 3, 0);
    char *values =
        (char *)guarded_alloc(t, skipped + count, type_bytes(type)) + skipped * type_bytes(type);
    for (int64_t i = 0; i < count; i++)
        store_value(values, type, i, draw_value(t, kind));
    return values;
}

table draw_table(check_run *t, int64_t rows, int64_t columns, value_kind kind)
{
    const int64_t stride = columns + draw_size(t, 0, 1, 0);
    return (table){.data = draw_values(t, t->type, (rows - 1) * stride + columns, kind),
                   .type = t->type,
                   .rows = rows,
                   .columns = columns,
                   .row_bytes = stride * (int64_t)type_bytes(t->type)};
}

/* ---- The call ---- */

/* Batches double until one is long enough to time. The quickest of those that follow counts. */
bool stopwatch_lap(stopwatch *w)
{
    const double seconds = seconds_now() - w->batch_start;
    if (w->batch_calls == 0) {
        w->batch_calls = 1;
        w->best_seconds = INFINITY;
    } else if (w->batches == 0 && seconds < BATCH_SECONDS) {
        w->batch_calls *= 2;
    } else {
        w->best_seconds = fmin(w->best_seconds, seconds / (double)w->batch_calls);
        w->batches++;
    }
    w->calls_left = w->batch_calls;
    w->batch_start = seconds_now();
    return w->batches < BATCHES;
}

/* ---- Outputs ---- */

/* The plain variant's bytes at this point. If this is that variant, it keeps its own first.
 */
static const void *plain_bytes(check_run *t, const void *own, size_t size)
{
    reference_outputs *s = t->reference_outputs;
    if (t->is_reference) {
        if (s->size + size >= s->capacity) {
            s->capacity = 2 * (s->size + size) + 1;
            char *grown = realloc(s->bytes, s->capacity);
            if (!grown)
                run_out_of_memory();
            s->bytes = grown;
        }
        memcpy(s->bytes + s->size, own, size);
        s->size += size;
    }
    if (t->offset + size > s->size) {
        fail(t, "it reports more than the plain variant");
        return own;
    }
    t->offset += size;
    return s->bytes + t->offset - size;
}

static void add_to_digest(check_run *t, const unsigned char *bytes, size_t size)
{
    for (size_t i = 0; t->is_reference && i < size; i += sizeof(uint64_t)) {
        uint64_t word = 0;
        memcpy(&word, bytes + i, size - i < sizeof word ? size - i : sizeof word);
        t->reference_outputs->digest = random_bits(t->reference_outputs->digest ^ word, 0);
    }
}

void expect_at(check_run *t, bool holds, const char *what, int line)
{
    t->expectations++;
    if (!holds)
        fail(t, "line %d: not %s", line, what);
}

void same_bytes_at(check_run *t, const void *bytes, size_t size, const char *what, int line)
{
    const unsigned char *own = bytes, *plain = plain_bytes(t, bytes, size);
    add_to_digest(t, own, size);
    t->expectations++;
    if (memcmp(own, plain, size) == 0)
        return;
    size_t i = 0;
    while (own[i] == plain[i])
        i++;
    fail(t, "line %d: byte %zu of %s is %d, not %d", line, i, what, own[i], plain[i]);
}

void same_values_at(check_run *t, const void *values, accel_type type, int64_t count,
                    const char *what, int line)
{
    t->expectations++;
    for (int64_t i = 0; i < count; i++) {
        const double value = load_value(values, type, i), own = isnan(value) ? NAN : value;
        uint64_t own_bits, plain_bits;
        memcpy(&own_bits, &own, sizeof own);
        memcpy(&plain_bits, plain_bytes(t, &own, sizeof own), sizeof own);
        add_to_digest(t, (const unsigned char *)&own, sizeof own);
        if (own_bits == plain_bits)
            continue;
        double plain;
        memcpy(&plain, &plain_bits, sizeof plain);
        fail(t, "line %d: value %d of %s is %a, not %a", line, (int)i, what, own, plain);
    }
}

void close_to_plain_at(check_run *t, double value, double tolerance, const char *what, int line)
{
    double plain;
    memcpy(&plain, plain_bytes(t, &value, sizeof value), sizeof plain);
    t->expectations++;
    if (value != plain && !(fabs(value - plain) <= tolerance))
        fail(t, "line %d: %s is %.9g, not within %g of %.9g", line, what, value, tolerance, plain);
}
