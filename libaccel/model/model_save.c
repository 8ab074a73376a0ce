#include "libaccel/core/checksum.h"
#include "libaccel/model/file_io.h"
#include "libaccel/model/model.h"
#include "libaccel/model/model_file.h"
#include "libaccel/model/model_format.h"

static bool has_categorical_feature(const accel_ensemble *e)
{
    for (int64_t f = 0; may_have_categories(e) && f < e->features; f++)
        if (category_list_of(e, f).count >= 0)
            return true;
    return false;
}

static bool has_link(const accel_model *m)
{
    return m->ensemble->combination == ACCEL_BOOSTED && m->link != ACCEL_LINK_UNKNOWN;
}

static uint32_t input_flags(const accel_model *m)
{
    return (m->refuses_nan ? REFUSES_NAN : 0) |
           (m->refuses_infinite_categories ? REFUSES_INFINITE_CATEGORIES : 0);
}

static int format_of(const accel_model *m)
{
    if (has_link(m) || input_flags(m) || m->class_labels || m->feature_names || m->category_labels)
        return SECTIONS_FORMAT;
    return m->ensemble->unrounded                 ? UNROUNDED_FORMAT
           : has_categorical_feature(m->ensemble) ? SECTIONS_FORMAT
                                                  : FIRST_FORMAT;
}

typedef struct {
    FILE *file;     /* it remembers a failed write; null if bytes are only counted */
    uint64_t total; /* of the bytes put */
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
    w->total += bytes;
    if (!w->file)
        return;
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
        /* Such a threshold is unused, and differs from layout to layout. */
        if (e->category_lists && n.left != NO_CHILD && e->category_lists[n.feature].count >= 0)
            n.threshold = 0;
        put_node(w, &n);
    }
    for (int64_t i = 0; i < tree->node_count * values_per_node(e); i++)
        put_real(w, reader_gives_values(e) ? ensemble_read(e, t, i, &n) : tree->values[i]);
}

static void put_trees(writer *w, const accel_model *m)
{
    const accel_ensemble *e = m->ensemble;
    if (!w->file)
        w->total += (uint64_t)(COUNT * e->tree_count + node_bytes(e) * ensemble_nodes(e));
    for (int64_t t = 0; w->file && t < e->tree_count; t++)
        put_tree(w, e, t);
}

static void put_categories_and_sets(writer *w, const accel_model *m)
{
    const accel_ensemble *e = m->ensemble;
    for (int64_t f = 0; f < e->features; f++) {
        const accel_bins *categories = categories_of(e, f);
        put(w, (uint64_t)(categories ? categories->count : NUMERIC), COUNT);
        for (int64_t i = 0; categories && i < MAX_CATEGORIES; i++)
            put_real(w, i < categories->count ? categories->values[i] : 0);
    }
    put(w, (uint64_t)e->set_count, COUNT);
    for (int64_t s = 0; s < e->set_count; s++)
        for (int word = 0; word < SET_WORDS; word++)
            put(w, e->sets[s].words[word], 4);
}

static void put_category_lists(writer *w, const accel_model *m)
{
    const accel_ensemble *e = m->ensemble;
    for (int64_t f = 0; f < e->features; f++) {
        const accel_category_list list = e->category_lists[f];
        const bool has_values = list.count > 0 && list.values;
        put(w, (uint64_t)list.count, COUNT);
        put(w, has_values, FLAG);
        for (int64_t i = 0; has_values && i < list.count; i++)
            put_real(w, list.values[i]);
    }
}

static void put_categorical_splits(writer *w, const accel_model *m)
{
    const accel_ensemble *e = m->ensemble;
    for (int64_t t = 0; t < e->tree_count; t++)
        for (int64_t i = 0; i < e->trees[t].node_count; i++) {
            accel_node n;
            (void)ensemble_read(e, t, i, &n);
            const split_rule rule = checked_rule(e, t, i, &n);
            if (rule.kind != ACCEL_SPLIT_BITSET && rule.kind != ACCEL_SPLIT_HASH)
                continue;
            put(w, (uint64_t)rule.kind, KIND);
            for (int word = 0; word < (rule.kind == ACCEL_SPLIT_HASH ? 1 : SET_WORDS); word++)
                put(w, rule_word(&rule, word), 4);
        }
}

static void put_shape_and_start(writer *w, const accel_ensemble *e)
{
    put(w, e->combination, 4);
    put(w, (uint64_t)e->tree_count, 4);
    put(w, (uint64_t)e->features, 4);
    put(w, (uint64_t)e->outputs, 4);
    put(w, (uint64_t)e->classes, 4);
    put_real(w, e->rate);
    for (int64_t k = 0; k < start_count(e); k++)
        put_real(w, e->start ? e->start[k] : 0);
}

static void put_shape_section(writer *w, const accel_model *m)
{
    const accel_ensemble *e = m->ensemble;
    put(w, e->unrounded, FLAG);
    put_shape_and_start(w, e);
}

static void put_link(writer *w, const accel_model *m)
{
    put(w, m->link, FLAG);
}

static void put_input_flags(writer *w, const accel_model *m)
{
    put(w, input_flags(m), FLAG);
}

static void put_string(writer *w, const char *text)
{
    put(w, text ? strlen(text) : (uint64_t)NULL_STRING, LABEL);
    for (; text && *text; text++)
        put(w, (uint8_t)*text, 1);
}

static void put_label_lists(writer *w, const accel_labels *lists, int64_t count)
{
    for (const accel_labels *list = lists; list < lists + count; list++) {
        put(w, list->type, FLAG);
        put(w, (uint64_t)list->count, COUNT);
        for (int64_t i = 0; i < list->count; i++)
            if (list->type == ACCEL_LABEL_STRING)
                put_string(w, list->strings[i]);
            else if (has_reals(list))
                put_real(w, list->reals[i]);
            else
                put(w, (uint64_t)list->integers[i], LABEL);
    }
}

static void put_class_labels(writer *w, const accel_model *m)
{
    put_label_lists(w, m->class_labels, m->ensemble->outputs);
}

static void put_feature_names(writer *w, const accel_model *m)
{
    const accel_labels names = {ACCEL_LABEL_STRING, m->ensemble->features,
                                .strings = m->feature_names};
    put_label_lists(w, &names, 1);
}

static void put_category_labels(writer *w, const accel_model *m)
{
    put_label_lists(w, m->category_labels, m->ensemble->features);
}

typedef void (*part_writer)(writer *w, const accel_model *m);

static uint64_t bytes_of(part_writer put_part, const accel_model *m)
{
    writer counter = {.file = NULL};
    put_part(&counter, m);
    return counter.total;
}

static void put_sections(writer *w, const accel_model *m)
{
    const accel_ensemble *e = m->ensemble;
    const bool has_lists = e->category_lists && has_categorical_feature(e);
    const part_writer parts[SECTION_COUNT] = {
        [SHAPE_SECTION] = put_shape_section,
        [SETS_SECTION] = e->categories ? put_categories_and_sets : NULL,
        [CATEGORIES_SECTION] = has_lists ? put_category_lists : NULL,
        [TREES_SECTION] = put_trees,
        [SPLITS_SECTION] = has_lists ? put_categorical_splits : NULL,
        [LINK_SECTION] = has_link(m) ? put_link : NULL,
        [INPUT_SECTION] = input_flags(m) ? put_input_flags : NULL,
        [CLASS_LABELS_SECTION] = m->class_labels ? put_class_labels : NULL,
        [FEATURE_NAMES_SECTION] = m->feature_names ? put_feature_names : NULL,
        [CATEGORY_LABELS_SECTION] = m->category_labels ? put_category_labels : NULL};
    for (int which = 0; which < SECTION_COUNT; which++) {
        if (!parts[which])
            continue;
        for (int i = 0; i < TAG; i++)
            put(w, (uint8_t)section_tags[which][i], 1);
        put(w, w->file ? bytes_of(parts[which], m) : 0, 8);
        parts[which](w, m);
    }
}

static void put_body(writer *w, const accel_model *m)
{
    if (format_of(m) == SECTIONS_FORMAT) {
        put_sections(w, m);
        return;
    }
    put_shape_and_start(w, m->ensemble);
    if (m->ensemble->unrounded)
        put_categories_and_sets(w, m);
    put_trees(w, m);
}

static void write_model(FILE *file, const void *source)
{
    const accel_model *m = source;
    writer w = {.file = file};
    for (size_t i = 0; i < sizeof signature; i++)
        put(&w, signature[i], 1);
    put(&w, (uint64_t)format_of(m), 4);
    put(&w, PREAMBLE + bytes_of(put_body, m) + CHECKSUM, 8);
    put_body(&w, m);
    flush(&w);
    put(&w, w.crc, CHECKSUM);
    flush(&w);
}

accel_status model_save(job *j, const accel_model *m, const char *path)
{
    TRY(model_check_whole(j, m));
    return name_the_file(j, storage_replace(j, path, write_model, m), path);
}
