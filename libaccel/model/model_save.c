/* Saving a model file, in the oldest format that can hold the model. */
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
    return m->ensemble->unrounded                 ? FLOAT64_SPLITS_FORMAT
           : has_categorical_feature(m->ensemble) ? SECTIONS_FORMAT
                                                  : FIRST_FORMAT;
}

typedef struct {
    FILE *file;     /* null to count bytes only; ferror() records a failed write */
    uint64_t total; /* bytes written or counted so far */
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

static inline void write_uint(writer *w, uint64_t value, size_t bytes)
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

static void write_real(writer *w, double value)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    write_uint(w, bits, REAL_BYTES);
}

static void write_node(writer *w, const accel_node *n)
{
    const bool leaf = n->left == NO_CHILD;
    write_uint(w, (uint64_t)n->left, 4);
    write_uint(w, (uint64_t)(leaf ? NO_CHILD : n->right), 4);
    write_uint(w, (uint64_t)(leaf ? -2 : n->feature), 4);
    write_uint(w, n->missing_left != 0, 4);
    write_real(w, n->threshold);
    write_real(w, n->impurity);
    write_uint(w, (uint64_t)n->rows, 8);
    write_real(w, n->weight);
}

static void write_tree(writer *w, const accel_ensemble *e, int64_t t)
{
    const accel_tree *tree = &e->trees[t];
    accel_node n;
    write_uint(w, (uint64_t)tree->node_count, COUNT_BYTES);
    for (int64_t i = 0; i < tree->node_count; i++) {
        (void)ensemble_read_node(e, t, i, &n);
        /* A categorical split's threshold is unused, and varies between layouts. */
        if (e->category_lists && n.left != NO_CHILD && e->category_lists[n.feature].count >= 0)
            n.threshold = 0;
        write_node(w, &n);
    }
    for (int64_t i = 0; i < tree->node_count * values_per_node(e); i++)
        write_real(w, reader_gives_values(e) ? ensemble_read_node(e, t, i, &n) : tree->values[i]);
}

static void write_trees(writer *w, const accel_model *m)
{
    const accel_ensemble *e = m->ensemble;
    if (!w->file)
        w->total +=
            (uint64_t)(COUNT_BYTES * e->tree_count + node_bytes(e) * ensemble_node_count(e));
    for (int64_t t = 0; w->file && t < e->tree_count; t++)
        write_tree(w, e, t);
}

static void write_categories_and_sets(writer *w, const accel_model *m)
{
    const accel_ensemble *e = m->ensemble;
    for (int64_t f = 0; f < e->features; f++) {
        const accel_bins *categories = categories_of(e, f);
        write_uint(w, (uint64_t)(categories ? categories->count : NUMERIC), COUNT_BYTES);
        for (int64_t i = 0; categories && i < MAX_CATEGORIES; i++)
            write_real(w, i < categories->count ? categories->values[i] : 0);
    }
    write_uint(w, (uint64_t)e->set_count, COUNT_BYTES);
    for (int64_t s = 0; s < e->set_count; s++)
        for (int word = 0; word < SET_WORDS; word++)
            write_uint(w, e->sets[s].words[word], 4);
}

static void write_category_lists(writer *w, const accel_model *m)
{
    const accel_ensemble *e = m->ensemble;
    for (int64_t f = 0; f < e->features; f++) {
        const accel_category_list list = e->category_lists[f];
        const bool has_values = list.count > 0 && list.values;
        write_uint(w, (uint64_t)list.count, COUNT_BYTES);
        write_uint(w, has_values, FLAG_BYTES);
        for (int64_t i = 0; has_values && i < list.count; i++)
            write_real(w, list.values[i]);
    }
}

static void write_categorical_splits(writer *w, const accel_model *m)
{
    const accel_ensemble *e = m->ensemble;
    for (int64_t t = 0; t < e->tree_count; t++)
        for (int64_t i = 0; i < e->trees[t].node_count; i++) {
            accel_node n;
            (void)ensemble_read_node(e, t, i, &n);
            const split_rule rule = checked_rule(e, t, i, &n);
            if (rule.kind != ACCEL_SPLIT_BITSET && rule.kind != ACCEL_SPLIT_HASH)
                continue;
            write_uint(w, (uint64_t)rule.kind, KIND_BYTES);
            for (int word = 0; word < (rule.kind == ACCEL_SPLIT_HASH ? 1 : SET_WORDS); word++)
                write_uint(w, rule_set_word(&rule, word), 4);
        }
}

static void write_shape_and_start(writer *w, const accel_ensemble *e)
{
    write_uint(w, e->combination, 4);
    write_uint(w, (uint64_t)e->tree_count, 4);
    write_uint(w, (uint64_t)e->features, 4);
    write_uint(w, (uint64_t)e->outputs, 4);
    write_uint(w, (uint64_t)e->classes, 4);
    write_real(w, e->rate);
    for (int64_t k = 0; k < start_count(e); k++)
        write_real(w, e->start ? e->start[k] : 0);
}

static void write_shape_section(writer *w, const accel_model *m)
{
    const accel_ensemble *e = m->ensemble;
    write_uint(w, e->unrounded, FLAG_BYTES);
    write_shape_and_start(w, e);
}

static void write_link(writer *w, const accel_model *m)
{
    write_uint(w, m->link, FLAG_BYTES);
}

static void write_input_flags(writer *w, const accel_model *m)
{
    write_uint(w, input_flags(m), FLAG_BYTES);
}

static void write_string(writer *w, const char *text)
{
    write_uint(w, text ? strlen(text) : (uint64_t)NULL_STRING, LABEL_BYTES);
    for (; text && *text; text++)
        write_uint(w, (uint8_t)*text, 1);
}

static void write_label_lists(writer *w, const accel_labels *lists, int64_t count)
{
    for (const accel_labels *list = lists; list < lists + count; list++) {
        write_uint(w, list->type, FLAG_BYTES);
        write_uint(w, (uint64_t)list->count, COUNT_BYTES);
        for (int64_t i = 0; i < list->count; i++)
            if (list->type == ACCEL_LABEL_STRING)
                write_string(w, list->strings[i]);
            else if (has_reals(list))
                write_real(w, list->reals[i]);
            else
                write_uint(w, (uint64_t)list->integers[i], LABEL_BYTES);
    }
}

static void write_class_labels(writer *w, const accel_model *m)
{
    write_label_lists(w, m->class_labels, m->ensemble->outputs);
}

static void write_feature_names(writer *w, const accel_model *m)
{
    const accel_labels names = {ACCEL_LABEL_STRING, m->ensemble->features,
                                .strings = m->feature_names};
    write_label_lists(w, &names, 1);
}

static void write_category_labels(writer *w, const accel_model *m)
{
    write_label_lists(w, m->category_labels, m->ensemble->features);
}

typedef void (*part_writer)(writer *w, const accel_model *m);

/* Measures a part of the file by a dry run of its writer. */
static uint64_t bytes_of(part_writer write_part, const accel_model *m)
{
    writer counter = {.file = NULL};
    write_part(&counter, m);
    return counter.total;
}

static void write_sections(writer *w, const accel_model *m)
{
    const accel_ensemble *e = m->ensemble;
    const bool has_lists = e->category_lists && has_categorical_feature(e);
    const part_writer parts[SECTION_COUNT] = {
        [SHAPE_SECTION] = write_shape_section,
        [SETS_SECTION] = e->categories ? write_categories_and_sets : NULL,
        [CATEGORIES_SECTION] = has_lists ? write_category_lists : NULL,
        [TREES_SECTION] = write_trees,
        [SPLITS_SECTION] = has_lists ? write_categorical_splits : NULL,
        [LINK_SECTION] = has_link(m) ? write_link : NULL,
        [INPUT_SECTION] = input_flags(m) ? write_input_flags : NULL,
        [CLASS_LABELS_SECTION] = m->class_labels ? write_class_labels : NULL,
        [FEATURE_NAMES_SECTION] = m->feature_names ? write_feature_names : NULL,
        [CATEGORY_LABELS_SECTION] = m->category_labels ? write_category_labels : NULL};
    for (int which = 0; which < SECTION_COUNT; which++) {
        if (!parts[which])
            continue;
        for (int i = 0; i < TAG_BYTES; i++)
            write_uint(w, (uint8_t)section_tags[which][i], 1);
        write_uint(w, w->file ? bytes_of(parts[which], m) : 0, 8);
        parts[which](w, m);
    }
}

static void write_body(writer *w, const accel_model *m)
{
    if (format_of(m) == SECTIONS_FORMAT) {
        write_sections(w, m);
        return;
    }
    write_shape_and_start(w, m->ensemble);
    if (m->ensemble->unrounded)
        write_categories_and_sets(w, m);
    write_trees(w, m);
}

static void write_model(FILE *file, const void *source)
{
    const accel_model *m = source;
    writer w = {.file = file};
    for (size_t i = 0; i < sizeof signature; i++)
        write_uint(&w, signature[i], 1);
    write_uint(&w, (uint64_t)format_of(m), 4);
    write_uint(&w, PREAMBLE_BYTES + bytes_of(write_body, m) + CHECKSUM_BYTES, 8);
    write_body(&w, m);
    flush(&w);
    write_uint(&w, w.crc, CHECKSUM_BYTES);
    flush(&w);
}

accel_status model_save(job *j, const accel_model *m, const char *path)
{
    TRY(model_check_all(j, m));
    return prefix_error_with_path(j, file_replace_atomically(j, path, write_model, m), path);
}
