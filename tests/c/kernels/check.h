/* The framework for checking CPU kernels. A *check* tests one kernel. A *variant* is one build of
 * the kernels, such as plain or AVX2.
 *
 * A check draws random inputs, calls the kernel inside RUN, and reports the outputs. It runs first
 * on the plain variant, whose outputs are recorded. It then runs with the same seed on each other
 * variant, whose outputs are compared with those. When timed, the same check is the kernel's
 * benchmark.
 *
 * Compilers evaluate a call's arguments in different orders, so at most one of them may draw. */
#ifndef TESTS_KERNELS_CHECK_H
#define TESTS_KERNELS_CHECK_H

#include "libaccel/spatial/panel_kernels.h"
#include "libaccel/spatial/typed_kernels.h"
#include "peaks.h"

#include <stddef.h>
#include <string.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))

enum {
    MAX_BLOCKS = 256
};

/* What the plain variant reported. */
typedef struct reference_outputs {
    char *bytes;
    size_t size, capacity;
    uint64_t digest; /* of all that must be the same, bit for bit */
} reference_outputs;

typedef struct stopwatch {
    int64_t calls_left, batch_calls, batches;
    double batch_start, best_seconds; /* of one call */
} stopwatch;

typedef struct guarded_block {
    void *start;
    size_t size;
} guarded_block;

/* One run of a check, on one variant with one seed. */
typedef struct check_run {
    const host_kernels *kernels;
    accel_type type; /* of the typed table under test */
    bool timed;
    /* The minimum work of one call, for the benchmark. A check sets the resources that may limit
     * its kernel. */
    double work[RESOURCE_COUNT];
    job job;      /* for drivers: these kernels, on one thread */
    arena memory; /* likewise */

    uint64_t seed, draws;
    reference_outputs *reference_outputs;
    bool is_reference;
    size_t offset; /* in the reference outputs */
    int64_t expectations;
    stopwatch watch;
    guarded_block blocks[MAX_BLOCKS];
    int block_count;
    char failure[256]; /* the first, or empty */
} check_run;

void run_check(check_run *t, void (*check)(check_run *));

/* ---- Inputs ---- */

/* Allocates a block that is aligned to 64 bytes and filled with UNWRITTEN. Writing past its end
 * fails the check. */
#define UNWRITTEN 0xA5
void *guarded_alloc(check_run *t, int64_t count, size_t size);
void *guarded_alloc_zeroed(check_run *t, int64_t count, size_t size);

uint64_t draw_bits(check_run *t);
/* In [0, 1). */
double draw_unit(check_run *t);
/* In [low, high]. */
int64_t draw_between(check_run *t, int64_t low, int64_t high);
/* A size or a mode in [low, high], often an end or beside a vector's length; `typical` if timed. */
int64_t draw_size(check_run *t, int64_t low, int64_t high, int64_t typical);
/* True with probability 1 / chances, but always false when timed. */
bool one_in(check_run *t, int64_t chances);

/* Each includes those before it. A timed run gets only the first. */
typedef enum value_kind {
    ORDINARY, /* under 1 in size */
    TIED,     /* zeros of both signs, and small whole numbers */
    SPREAD,   /* sizes from 2^-20 to 2^20 */
    EXTREME,  /* from float32's subnormal numbers to 2^60 */
    NOT_FINITE
} value_kind;

/* One of the kinds up to `wildest`. */
value_kind draw_kind(check_run *t, value_kind wildest);
double draw_value(check_run *t, value_kind kind);
/* Aligned only as their type needs. */
void *draw_values(check_run *t, accel_type type, int64_t count, value_kind kind);

static inline float *draw_floats(check_run *t, int64_t count, value_kind kind)
{
    return draw_values(t, ACCEL_FLOAT32, count, kind);
}

static inline double *draw_doubles(check_run *t, int64_t count, value_kind kind)
{
    return draw_values(t, ACCEL_FLOAT64, count, kind);
}

/* A table of the run's element type, sometimes with gaps between its rows. */
table draw_table(check_run *t, int64_t rows, int64_t columns, value_kind kind);

/* ---- The call ---- */

bool stopwatch_lap(stopwatch *watch);

/* Makes the call once; or, when timed, repeats it until its time is known. */
#define RUN(t, call) \
    do {             \
        call;        \
    } while ((t)->timed && (--(t)->watch.calls_left > 0 || stopwatch_lap(&(t)->watch)))

/* ---- Outputs ---- */

void expect_at(check_run *t, bool holds, const char *what, int line);
void same_bytes_at(check_run *t, const void *bytes, size_t size, const char *what, int line);
void same_values_at(check_run *t, const void *values, accel_type type, int64_t count,
                    const char *what, int line);
void close_to_plain_at(check_run *t, double value, double tolerance, const char *what, int line);

#define EXPECT(t, condition) expect_at(t, condition, #condition, __LINE__)
/* These must have the plain variant's bits. */
#define SAME_ITEMS(t, items, count) \
    same_bytes_at(t, items, (size_t)(count) * sizeof *(items), #items, __LINE__)
#define SAME_INTEGER(t, value) \
    same_bytes_at(t, &(int64_t){value}, sizeof(int64_t), #value, __LINE__)
/* So must these, but every NaN is the same: processors differ in its sign. */
#define SAME_VALUES(t, values, type, count) \
    same_values_at(t, values, type, count, #values, __LINE__)
#define SAME_DOUBLE(t, value) \
    same_values_at(t, &(double){value}, ACCEL_FLOAT64, 1, #value, __LINE__)
#define CLOSE_TO_PLAIN(t, value, tolerance) close_to_plain_at(t, value, tolerance, #value, __LINE__)

/* ---- The tables of checks ---- */

typedef struct table_entry {
    const char *name;
    size_t offset;
    void (*check)(check_run *t); /* null if the entry is not a function */
} table_entry;

#define KERNEL(table, member) {#member, offsetof(table, member), check_##member}
#define NOT_A_KERNEL(table, member) {#member, offsetof(table, member), NULL}

/* The checks for one table of kernels. It must have an entry for every member of the table. */
typedef struct checklist {
    size_t table_bytes;
    const table_entry *entries;
    size_t count;
} checklist;

#define CHECKLIST(table, entries) {sizeof(table), entries, COUNT(entries)}

extern const checklist table_checks, layout_checks, panel_checks, point_checks, code_checks,
    typed_checks, nearest_checks, tree_checks, boost_checks, forest_checks;

#endif
