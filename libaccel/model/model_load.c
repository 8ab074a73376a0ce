/* Loading a model file. Nothing in the file is trusted: each count is checked against the bytes
 * that remain, and the finished model is validated in full. */
#include "libaccel/core/checksum.h"
#include "libaccel/model/file_io.h"
#include "libaccel/model/model.h"
#include "libaccel/model/model_file.h"
#include "libaccel/model/model_reader.h"

static void read_node(byte_reader *r, accel_node *n)
{
    n->left = read_int(r);
    n->right = read_int(r);
    n->feature = read_int(r);
    n->missing_left = read_int(r) != 0;
    n->threshold = read_real(r);
    n->impurity = read_real(r);
    n->rows = (int64_t)read_uint(r, 8);
    n->weight = read_real(r);
}

static accel_status read_shape_and_start(job *j, byte_reader *r, arena *memory, accel_ensemble *e)
{
    TRY(require_items(j, r, "header", 1, SHAPE_BYTES));
    const int32_t combination = read_int(r);
    if (combination != ACCEL_MEAN && combination != ACCEL_BOOSTED)
        return job_reject(j, "its combination, %d, is unknown", combination);
    e->combination = (accel_combination)combination;
    e->tree_count = read_int(r);
    e->features = read_int(r);
    e->outputs = read_int(r);
    e->classes = read_int(r);
    e->rate = read_real(r);
    TRY(ensemble_check_shape(j, e));
    TRY(require_items(j, r, "starting scores", start_count(e), REAL_BYTES));
    if (start_count(e)) {
        double *start = arena_alloc(memory, start_count(e), sizeof *start);
        TRY(job_check_memory(j, memory));
        read_reals(r, start, start_count(e));
        e->start = start;
    }
    return ACCEL_OK;
}

/* Reads the ensemble's `categories`, which histogram boosting uses. */
static accel_status read_categories(job *j, byte_reader *r, arena *memory, accel_ensemble *e)
{
    TRY(require_items(j, r, "features", e->features, COUNT_BYTES));
    const accel_bins **lists = arena_alloc_zeroed(memory, e->features, sizeof(accel_bins *));
    TRY(job_check_memory(j, memory));
    for (int64_t f = 0; f < e->features; f++) {
        TRY(require_items(j, r, "more features", e->features - f, COUNT_BYTES));
        const int64_t count = read_int(r);
        if (count == NUMERIC)
            continue;
        TRY(require_items(j, r, "list of categories", 1, CATEGORIES_BYTES));
        accel_bins *categories = arena_alloc(memory, 1, sizeof *categories);
        TRY(job_check_memory(j, memory));
        categories->count = count;
        read_reals(r, categories->values, MAX_CATEGORIES);
        lists[f] = categories;
        e->categories = lists;
    }
    return ACCEL_OK;
}

static accel_status read_sets(job *j, byte_reader *r, arena *memory, accel_ensemble *e)
{
    TRY(require_items(j, r, "count of sets", 1, COUNT_BYTES));
    e->set_count = read_int(r);
    TRY(require_items(j, r, "sets", e->set_count, SET_BYTES));
    accel_category_set *sets = arena_alloc(memory, e->set_count, sizeof *sets);
    TRY(job_check_memory(j, memory));
    for (int64_t s = 0; s < e->set_count; s++)
        for (int word = 0; word < SET_WORDS; word++)
            sets[s].words[word] = (uint32_t)read_uint(r, 4);
    e->sets = e->set_count ? sets : NULL;
    return ACCEL_OK;
}

/* Reads the ensemble's `category_lists`, which trees with split kinds use. */
static accel_status read_category_lists(job *j, byte_reader *r, arena *memory, accel_ensemble *e)
{
    TRY(require_items(j, r, "features", e->features, COUNT_BYTES + FLAG_BYTES));
    accel_category_list *lists = arena_alloc_zeroed(memory, e->features, sizeof *lists);
    double *values =
        arena_alloc(memory, (r->end - r->next) / REAL_BYTES - e->features, sizeof *values);
    TRY(job_check_memory(j, memory));
    for (int64_t f = 0; f < e->features; f++) {
        lists[f].count = read_int(r);
        if (!read_uint(r, FLAG_BYTES))
            continue;
        /* Exclude the bytes that the later features need for their counts and flags. */
        const byte_reader available = {r->next,
                                       r->end - (e->features - 1 - f) * (COUNT_BYTES + FLAG_BYTES)};
        TRY(require_items(j, &available, "categories", lists[f].count, REAL_BYTES));
        read_reals(r, values, lists[f].count);
        lists[f].values = values;
        values += lists[f].count;
    }
    e->category_lists = lists;
    e->layout = &categorical_layout;
    return require_end(j, r, "list of categories");
}

/* Each node is an accel_node, or an accel_categorical_node, which starts with one. */
static accel_status read_trees(job *j, byte_reader *r, arena *memory, accel_ensemble *e)
{
    TRY(require_items(j, r, "trees", e->tree_count, COUNT_BYTES + node_bytes(e)));
    const int64_t max_nodes = (r->end - r->next) / node_bytes(e), width = values_per_node(e);
    const int64_t stride = layout_of(e)->stride;
    accel_tree *trees = arena_alloc(memory, e->tree_count, sizeof *trees);
    char *nodes = arena_alloc_zeroed(memory, max_nodes, (size_t)stride);
    double *values = arena_alloc(memory, max_nodes, (size_t)width * sizeof *values);
    TRY(job_check_memory(j, memory));
    for (int64_t t = 0; t < e->tree_count; t++) {
        TRY(require_items(j, r, "more trees", e->tree_count - t, COUNT_BYTES));
        const int64_t count = read_int(r);
        TRY(require_items(j, r, "nodes", count, node_bytes(e)));
        trees[t] = (accel_tree){(void *)nodes, values, count};
        for (int64_t i = 0; i < count; i++, nodes += stride)
            read_node(r, (void *)nodes);
        read_reals(r, values, count * width);
        values += count * width;
    }
    e->trees = trees;
    return require_end(j, r, "tree");
}

/* A node whose feature is out of range is left for ensemble_check_nodes(). */
static accel_status read_split_kind(job *j, byte_reader *r, const accel_ensemble *e,
                                    accel_categorical_node *n)
{
    n->split_kind = n->node.left == NO_CHILD ? ACCEL_SPLIT_LEAF : ACCEL_SPLIT_NUMERIC;
    if (n->node.left == NO_CHILD || (uint64_t)n->node.feature >= (uint64_t)e->features ||
        e->category_lists[n->node.feature].count < 0)
        return ACCEL_OK;
    TRY(require_items(j, r, "more split on categories", 1, KIND_BYTES));
    n->split_kind = (int8_t)read_uint(r, KIND_BYTES);
    const int words = n->split_kind == ACCEL_SPLIT_HASH ? 1 : SET_WORDS;
    TRY(require_items(j, r, "words of a split on categories", words, 4));
    for (int word = 0; word < words; word++)
        n->categories.words[word] = (uint32_t)read_uint(r, 4);
    return ACCEL_OK;
}

static accel_status read_categorical_splits(job *j, byte_reader *r, const accel_ensemble *e)
{
    for (const accel_tree *tree = e->trees; tree < e->trees + e->tree_count; tree++)
        for (int64_t i = 0; i < tree->node_count; i++)
            TRY(read_split_kind(j, r, e, (accel_categorical_node *)tree->nodes + i));
    return require_end(j, r, "split on categories");
}

/* A section that the file lacks is left null. An unknown one is skipped if its tag starts with a
 * lower-case letter, which says that the trees mean the same without it. */
static accel_status find_sections(job *j, byte_reader *r, byte_reader sections[SECTION_COUNT])
{
    while (r->next != r->end) {
        TRY(require_items(j, r, "section header", 1, SECTION_HEADER_BYTES));
        char tag[TAG_BYTES + 1] = {0};
        for (int i = 0; i < TAG_BYTES; i++) {
            const uint64_t letter = read_uint(r, 1);
            tag[i] = (char)(letter >= ' ' && letter <= '~' ? letter : '?');
        }
        const int64_t length = (int64_t)read_uint(r, 8);
        TRY(require_items(j, r, "bytes of a section", length, 1));
        int which = 0;
        while (which < SECTION_COUNT && strcmp(tag, section_tags[which]) != 0)
            which++;
        if (which == SECTION_COUNT && (tag[0] < 'a' || tag[0] > 'z'))
            return job_fail(j, ACCEL_BAD_FILE,
                            "the file has a section %s, which this libaccel cannot read: it is "
                            "from a newer release",
                            tag);
        if (which < SECTION_COUNT && sections[which].next)
            return job_reject(j, "it has two sections %s", tag);
        if (which < SECTION_COUNT)
            sections[which] = (byte_reader){r->next, r->next + length};
        r->next += length;
    }
    if (!sections[SHAPE_SECTION].next || !sections[TREES_SECTION].next)
        return job_reject(j, "it lacks the section SHAP or TREE");
    if (!sections[CATEGORIES_SECTION].next != !sections[SPLITS_SECTION].next)
        return job_reject(j, "it has only one of the sections CATS and SPLT");
    return ACCEL_OK;
}

static accel_status read_sections(job *j, byte_reader *r, arena *memory, accel_forest *forest)
{
    accel_ensemble *e = &forest->ensemble;
    byte_reader sections[SECTION_COUNT] = {0};
    TRY(find_sections(j, r, sections));
    byte_reader *shape = &sections[SHAPE_SECTION], *sets = &sections[SETS_SECTION];
    TRY(require_items(j, shape, "header", 1, FLAG_BYTES));
    const uint64_t float64_splits = read_uint(shape, FLAG_BYTES);
    if (float64_splits > 1)
        return job_reject(j, "its flag for unrounded trees is %" PRIu64, float64_splits);
    e->unrounded = float64_splits;
    TRY(read_shape_and_start(j, shape, memory, e));
    TRY(require_end(j, shape, "field of SHAP"));
    if (sets->next) {
        TRY(read_categories(j, sets, memory, e));
        TRY(read_sets(j, sets, memory, e));
        TRY(require_end(j, sets, "set"));
    }
    if (sections[CATEGORIES_SECTION].next)
        TRY(read_category_lists(j, &sections[CATEGORIES_SECTION], memory, e));
    TRY(read_trees(j, &sections[TREES_SECTION], memory, e));
    if (e->category_lists)
        TRY(read_categorical_splits(j, &sections[SPLITS_SECTION], e));
    return read_model_sections(j, sections, memory, e, &forest->model);
}

/* Every allocation is bounded by the bytes that remain, never by a count in the file alone. */
static accel_status read_forest(job *j, byte_reader *r, uint64_t format, arena *memory,
                                accel_forest *forest)
{
    accel_ensemble *e = &forest->ensemble;
    *e = (accel_ensemble){.size = sizeof *e, .unrounded = format == FLOAT64_SPLITS_FORMAT};
    if (format == SECTIONS_FORMAT) {
        TRY(read_sections(j, r, memory, forest));
    } else {
        TRY(read_shape_and_start(j, r, memory, e));
        if (e->unrounded) {
            TRY(read_categories(j, r, memory, e));
            TRY(read_sets(j, r, memory, e));
        }
        TRY(read_trees(j, r, memory, e));
    }
    TRY(ensemble_check(j, e));
    e->size = forest_ensemble_size(e->layout != NULL);
    const accel_model m = forest_model(forest);
    return model_check_all(j, &m);
}

static accel_status decode(job *j, byte_reader *r, uint64_t format, accel_forest **out)
{
    arena memory = {0};
    accel_forest *forest = arena_alloc_zeroed(&memory, 1, sizeof *forest);
    TRY(job_check_memory(j, &memory));
    const accel_status status = read_forest(j, r, format, &memory, forest);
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

/* Checks the signature, format and length. Only min(size, PREAMBLE_BYTES) bytes have been read. */
static accel_status check_preamble(job *j, const uint8_t *preamble, int64_t size, uint64_t *format)
{
    if (memcmp(preamble, signature, (size_t)min(size, sizeof signature)) != 0)
        return job_fail(j, ACCEL_BAD_FILE, "not a libaccel model file");
    if (size < PREAMBLE_BYTES + CHECKSUM_BYTES)
        return job_fail(j, ACCEL_BAD_FILE, "the file is truncated, to %" PRId64 " bytes", size);
    byte_reader r = {preamble + sizeof signature, preamble + PREAMBLE_BYTES};
    *format = read_uint(&r, 4);
    const uint64_t length = read_uint(&r, 8);
    if (*format < FIRST_FORMAT || *format > SECTIONS_FORMAT)
        return job_fail(j, ACCEL_BAD_FILE,
                        "the file has format %" PRIu64
                        ", and this libaccel reads formats %d to %d: "
                        "it is from a newer release, or damaged",
                        *format, FIRST_FORMAT, SECTIONS_FORMAT);
    if (length != (uint64_t)size)
        return job_fail(j, ACCEL_BAD_FILE,
                        "the file is %s: it has %" PRId64 " bytes, and should have %" PRIu64,
                        length > (uint64_t)size ? "truncated" : "damaged", size, length);
    return ACCEL_OK;
}

static accel_status read_model(job *j, FILE *file, int64_t size, arena *scratch,
                               accel_forest **forest)
{
    uint8_t preamble[PREAMBLE_BYTES] = {0};
    TRY(file_read_exactly(j, file, preamble, min(size, PREAMBLE_BYTES)));
    uint64_t format = 0;
    TRY(check_preamble(j, preamble, size, &format));
    uint8_t *rest = arena_alloc(scratch, size - PREAMBLE_BYTES, 1);
    TRY(job_check_memory(j, scratch));
    TRY(file_read_exactly(j, file, rest, size - PREAMBLE_BYTES));

    const size_t body_bytes = (size_t)size - PREAMBLE_BYTES - CHECKSUM_BYTES;
    byte_reader body = {rest, rest + body_bytes}, trailer = {body.end, body.end + CHECKSUM_BYTES};
    if (read_uint(&trailer, CHECKSUM_BYTES) !=
        checksum(checksum(0, preamble, PREAMBLE_BYTES), rest, body_bytes))
        return job_fail(j, ACCEL_BAD_FILE, "the file is damaged: its checksum does not match");
    return decode(j, &body, format, forest);
}

accel_status model_load(job *j, const char *path, accel_forest **forest)
{
    FILE *file = NULL;
    int64_t size = 0;
    TRY(prefix_error_with_path(j, file_open_regular(j, path, &file, &size), path));
    arena scratch = {0};
    const accel_status status = read_model(j, file, size, &scratch, forest);
    arena_release(&scratch);
    (void)fclose(file);
    return prefix_error_with_path(j, status, path);
}
