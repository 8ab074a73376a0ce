#include "libaccel/forest/model_file.h"

#include "libaccel/forest/checksum.h"
#include "libaccel/forest/ensemble.h"
#include "libaccel/forest/storage.h"

#include <inttypes.h>
#include <string.h>

static const uint8_t signature[] = {0x89, 'A', 'C', 'C', 'E', 'L', '\r', '\n'};

enum {
    /* A model is written in the oldest format that holds it. */
    FIRST_FORMAT = 1,
    UNROUNDED_FORMAT = 2,
    NUMERIC = -1, /* in place of a feature's number of categories */
    /* In bytes. The preamble, which every format shares, is the signature, format and length. */
    PREAMBLE = sizeof signature + 4 + 8,
    SHAPE = 5 * 4 + 8,
    COUNT = 4,
    REAL = 8,
    NODE = 4 * 4 + 4 * 8,
    CATEGORIES = MOST_CATEGORIES * REAL,
    SET = SET_WORDS * 4,
    CHECKSUM = 4
};

static int64_t start_count(const accel_ensemble *e)
{
    return e->combination == ACCEL_BOOSTED ? values_per_row(e) : 0;
}

/* With its values. */
static int64_t node_bytes(const accel_ensemble *e)
{
    return NODE + REAL * values_per_node(e);
}

static int64_t categories_and_sets_bytes(const accel_ensemble *e)
{
    if (!e->unrounded)
        return 0;
    int64_t bytes = COUNT + SET * e->set_count;
    for (int64_t f = 0; f < e->features; f++)
        bytes += COUNT + (categories_of(e, f) ? CATEGORIES : 0);
    return bytes;
}

static accel_status name_the_file(job *j, accel_status status, const char *path)
{
    if (status == ACCEL_BAD_FILE) {
        char cause[MESSAGE_BYTES];
        memcpy(cause, j->error, sizeof cause);
        job_set_error(j, "%.512s: %s", path, cause);
    }
    return status;
}

/* ---- Saving ---- */

typedef struct {
    FILE *file; /* it remembers a failed write */
    uint32_t crc;
    size_t used;
    uint8_t pending[16384];
} writer;

static void flush(writer *w)
{
    w->crc = checksum(w->crc, w->pending, w->used);
    (void)fwrite(w->pending, 1, w->used, w->file);
    w->used = 0;
}

static inline void put(writer *w, uint64_t value, size_t bytes)
{
    if (w->used + bytes > sizeof w->pending)
        flush(w);
    uint8_t *to = w->pending + w->used;
    for (size_t i = 0; i < bytes; i++)
        to[i] = (uint8_t)(value >> 8 * i);
    w->used += bytes;
}

static void put_real(writer *w, double value)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    put(w, bits, REAL);
}

static void put_node(writer *w, const accel_node *n)
{
    const bool leaf = n->left == NO_CHILD;
    put(w, (uint64_t)n->left, 4);
    put(w, (uint64_t)(leaf ? NO_CHILD : n->right), 4);
    put(w, (uint64_t)(leaf ? -2 : n->feature), 4);
    put(w, n->missing_left != 0, 4);
    put_real(w, n->threshold);
    put_real(w, n->impurity);
    put(w, (uint64_t)n->rows, 8);
    put_real(w, n->weight);
}

static void put_tree(writer *w, const accel_ensemble *e, int64_t t)
{
    const accel_tree *tree = &e->trees[t];
    accel_node n;
    put(w, (uint64_t)tree->node_count, COUNT);
    for (int64_t i = 0; i < tree->node_count; i++) {
        (void)ensemble_read(e, t, i, &n);
        put_node(w, &n);
    }
    for (int64_t i = 0; i < tree->node_count * values_per_node(e); i++)
        put_real(w, e->reader ? ensemble_read(e, t, i, &n) : tree->values[i]);
}

static void put_categories_and_sets(writer *w, const accel_ensemble *e)
{
    for (int64_t f = 0; f < e->features; f++) {
        const accel_bins *categories = categories_of(e, f);
        put(w, (uint64_t)(categories ? categories->count : NUMERIC), COUNT);
        for (int64_t i = 0; categories && i < MOST_CATEGORIES; i++)
            put_real(w, i < categories->count ? categories->values[i] : 0);
    }
    put(w, (uint64_t)e->set_count, COUNT);
    for (int64_t s = 0; s < e->set_count; s++)
        for (int word = 0; word < SET_WORDS; word++)
            put(w, e->sets[s].words[word], 4);
}

static void write_model(FILE *file, const void *source)
{
    const accel_ensemble *e = source;
    writer w = {.file = file};
    for (size_t i = 0; i < sizeof signature; i++)
        put(&w, signature[i], 1);
    put(&w, e->unrounded ? UNROUNDED_FORMAT : FIRST_FORMAT, 4);
    put(&w,
        (uint64_t)(PREAMBLE + SHAPE + REAL * start_count(e) + categories_and_sets_bytes(e) +
                   COUNT * e->tree_count + node_bytes(e) * ensemble_nodes(e) + CHECKSUM),
        8);
    put(&w, e->combination, 4);
    put(&w, (uint64_t)e->tree_count, 4);
    put(&w, (uint64_t)e->features, 4);
    put(&w, (uint64_t)e->outputs, 4);
    put(&w, (uint64_t)e->classes, 4);
    put_real(&w, e->rate);
    for (int64_t k = 0; k < start_count(e); k++)
        put_real(&w, e->start ? e->start[k] : 0);
    if (e->unrounded)
        put_categories_and_sets(&w, e);
    for (int64_t t = 0; t < e->tree_count; t++)
        put_tree(&w, e, t);
    flush(&w);
    put(&w, w.crc, CHECKSUM);
    flush(&w);
}

accel_status model_save(job *j, const accel_ensemble *e, const char *path)
{
    TRY(ensemble_check_nodes(j, e));
    return name_the_file(j, storage_replace(j, path, write_model, e), path);
}

/* ---- Loading ---- */

/* Whoever takes from it has first made sure that enough is left. */
typedef struct {
    const uint8_t *next, *end;
} reader;

static inline uint64_t take(reader *r, size_t bytes)
{
    uint64_t value = 0;
    for (size_t i = 0; i < bytes; i++)
        value |= (uint64_t)r->next[i] << 8 * i;
    r->next += bytes;
    return value;
}

static int32_t take_int(reader *r)
{
    return (int32_t)take(r, 4);
}

static double take_real(reader *r)
{
    const uint64_t bits = take(r, REAL);
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static void take_reals(reader *r, double *values, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        values[i] = take_real(r);
}

static void take_node(reader *r, accel_node *n)
{
    n->left = take_int(r);
    n->right = take_int(r);
    n->feature = take_int(r);
    n->missing_left = take_int(r) != 0;
    n->threshold = take_real(r);
    n->impurity = take_real(r);
    n->rows = (int64_t)take(r, 8);
    n->weight = take_real(r);
}

static accel_status require(job *j, const reader *r, const char *items, int64_t count,
                            int64_t bytes)
{
    if (count < 0 || count > (r->end - r->next) / bytes)
        return job_reject(j, "it is too short for %" PRId64 " %s", count, items);
    return ACCEL_OK;
}

static accel_status take_shape(job *j, reader *r, accel_ensemble *e)
{
    TRY(require(j, r, "header", 1, SHAPE));
    const int32_t combination = take_int(r);
    if (combination != ACCEL_MEAN && combination != ACCEL_BOOSTED)
        return job_reject(j, "its combination, %d, is unknown", combination);
    e->combination = (accel_combination)combination;
    e->tree_count = take_int(r);
    e->features = take_int(r);
    e->outputs = take_int(r);
    e->classes = take_int(r);
    e->rate = take_real(r);
    return ensemble_check_shape(j, e);
}

static accel_status take_categories(job *j, reader *r, arena *memory, accel_ensemble *e)
{
    TRY(require(j, r, "features", e->features, COUNT));
    const accel_bins **lists = arena_take_zeroed(memory, e->features, sizeof(accel_bins *));
    TRY(job_check_memory(j, memory));
    for (int64_t f = 0; f < e->features; f++) {
        TRY(require(j, r, "more features", e->features - f, COUNT));
        const int64_t count = take_int(r);
        if (count == NUMERIC)
            continue;
        TRY(require(j, r, "list of categories", 1, CATEGORIES));
        accel_bins *categories = arena_take(memory, 1, sizeof *categories);
        TRY(job_check_memory(j, memory));
        categories->count = count;
        take_reals(r, categories->values, MOST_CATEGORIES);
        lists[f] = categories;
        e->categories = lists;
    }
    return ACCEL_OK;
}

static accel_status take_sets(job *j, reader *r, arena *memory, accel_ensemble *e)
{
    TRY(require(j, r, "count of sets", 1, COUNT));
    e->set_count = take_int(r);
    TRY(require(j, r, "sets", e->set_count, SET));
    accel_category_set *sets = arena_take(memory, e->set_count, sizeof *sets);
    TRY(job_check_memory(j, memory));
    for (int64_t s = 0; s < e->set_count; s++)
        for (int word = 0; word < SET_WORDS; word++)
            sets[s].words[word] = (uint32_t)take(r, 4);
    e->sets = e->set_count ? sets : NULL;
    return ACCEL_OK;
}

/* Every allocation follows from the bytes that are left, never from a count alone. */
static accel_status take_ensemble(job *j, reader *r, arena *memory, accel_ensemble *e)
{
    TRY(take_shape(j, r, e));
    TRY(require(j, r, "starting scores", start_count(e), REAL));
    if (start_count(e)) {
        double *start = arena_take(memory, start_count(e), sizeof *start);
        TRY(job_check_memory(j, memory));
        take_reals(r, start, start_count(e));
        e->start = start;
    }
    if (e->unrounded) {
        TRY(take_categories(j, r, memory, e));
        TRY(take_sets(j, r, memory, e));
    }

    TRY(require(j, r, "trees", e->tree_count, COUNT + node_bytes(e)));
    const int64_t most_nodes = (r->end - r->next) / node_bytes(e), width = values_per_node(e);
    accel_tree *trees = arena_take(memory, e->tree_count, sizeof *trees);
    accel_node *nodes = arena_take_zeroed(memory, most_nodes, sizeof *nodes);
    double *values = arena_take(memory, most_nodes, (size_t)width * sizeof *values);
    TRY(job_check_memory(j, memory));
    for (int64_t t = 0; t < e->tree_count; t++) {
        TRY(require(j, r, "more trees", e->tree_count - t, COUNT));
        const int64_t count = take_int(r);
        TRY(require(j, r, "nodes", count, node_bytes(e)));
        trees[t] = (accel_tree){nodes, values, count};
        for (int64_t i = 0; i < count; i++)
            take_node(r, nodes++);
        take_reals(r, values, count * width);
        values += count * width;
    }
    if (r->next != r->end)
        return job_reject(j, "%td bytes follow its last tree", r->end - r->next);
    e->trees = trees;
    TRY(ensemble_check(j, e));
    return ensemble_check_nodes(j, e);
}

static accel_status decode(job *j, reader *r, uint64_t format, accel_forest **out)
{
    arena memory = {0};
    accel_forest *forest = arena_take_zeroed(&memory, 1, sizeof *forest);
    TRY(job_check_memory(j, &memory));
    forest->ensemble =
        (accel_ensemble){.size = sizeof forest->ensemble, .unrounded = format == UNROUNDED_FORMAT};
    const accel_status status = take_ensemble(j, r, &memory, &forest->ensemble);
    if (status == ACCEL_OK) {
        forest->memory = memory;
        *out = forest;
        return ACCEL_OK;
    }
    arena_release(&memory);
    if (status != ACCEL_INVALID_ARGUMENT)
        return status;
    char cause[MESSAGE_BYTES];
    memcpy(cause, j->error, sizeof cause);
    return job_fail(j, ACCEL_BAD_FILE, "the file is malformed: %s", cause);
}

/* `preamble` holds as much of one as a file of this size has. */
static accel_status check_preamble(job *j, const uint8_t *preamble, int64_t size, uint64_t *format)
{
    if (memcmp(preamble, signature, (size_t)least(size, sizeof signature)) != 0)
        return job_fail(j, ACCEL_BAD_FILE, "not a libaccel model file");
    if (size < PREAMBLE + CHECKSUM)
        return job_fail(j, ACCEL_BAD_FILE, "the file is truncated, to %" PRId64 " bytes", size);
    reader r = {preamble + sizeof signature, preamble + PREAMBLE};
    *format = take(&r, 4);
    const uint64_t length = take(&r, 8);
    if (*format < FIRST_FORMAT || *format > UNROUNDED_FORMAT)
        return job_fail(j, ACCEL_BAD_FILE,
                        "the file has format %" PRIu64
                        ", and this libaccel reads formats %d to %d: "
                        "it is from a newer release, or damaged",
                        *format, FIRST_FORMAT, UNROUNDED_FORMAT);
    if (length != (uint64_t)size)
        return job_fail(j, ACCEL_BAD_FILE,
                        "the file is %s: it has %" PRId64 " bytes, and should have %" PRIu64,
                        length > (uint64_t)size ? "truncated" : "damaged", size, length);
    return ACCEL_OK;
}

static accel_status read_model(job *j, FILE *file, int64_t size, arena *scratch,
                               accel_forest **forest)
{
    uint8_t preamble[PREAMBLE] = {0};
    TRY(storage_read(j, file, preamble, least(size, PREAMBLE)));
    uint64_t format = 0;
    TRY(check_preamble(j, preamble, size, &format));
    uint8_t *rest = arena_take(scratch, size - PREAMBLE, 1);
    TRY(job_check_memory(j, scratch));
    TRY(storage_read(j, file, rest, size - PREAMBLE));

    const size_t body_bytes = (size_t)size - PREAMBLE - CHECKSUM;
    reader body = {rest, rest + body_bytes}, trailer = {body.end, body.end + CHECKSUM};
    if (take(&trailer, CHECKSUM) != checksum(checksum(0, preamble, PREAMBLE), rest, body_bytes))
        return job_fail(j, ACCEL_BAD_FILE, "the file is damaged: its checksum does not match");
    return decode(j, &body, format, forest);
}

accel_status model_load(job *j, const char *path, accel_forest **forest)
{
    FILE *file = NULL;
    int64_t size = 0;
    TRY(name_the_file(j, storage_open(j, path, &file, &size), path));
    arena scratch = {0};
    const accel_status status = read_model(j, file, size, &scratch, forest);
    arena_release(&scratch);
    (void)fclose(file);
    return name_the_file(j, status, path);
}
