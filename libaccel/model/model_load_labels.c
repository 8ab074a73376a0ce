/* Loading the sections of a model file that follow its trees: link, input rules and labels. */
#include "libaccel/model/model.h"
#include "libaccel/model/model_reader.h"

/* Memory for the labels of one section. A label takes at least LABEL_BYTES in the file, so two
 * arrays of the section's size are enough. */
typedef struct {
    char *items; /* LABEL_BYTES bytes for each */
    char *text;  /* a string and its terminator need no more than it took in the file */
} label_storage;

_Static_assert(sizeof(char *) <= LABEL_BYTES,
               "a string's pointer must fit in the bytes of its length");

static accel_status read_string(job *j, byte_reader *r, label_storage *storage, const char **string)
{
    const int64_t length = (int64_t)read_uint(r, LABEL_BYTES);
    *string = NULL;
    if (length == NULL_STRING)
        return ACCEL_OK;
    TRY(require_items(j, r, "bytes of a string", length, 1));
    if (memchr(r->next, 0, (size_t)length))
        return job_reject(j, "a string has a zero byte");
    *string = memcpy(storage->text, r->next, (size_t)length);
    storage->text[length] = '\0';
    storage->text += length + 1;
    r->next += length;
    return ACCEL_OK;
}

static accel_status read_labels(job *j, byte_reader *r, label_storage *storage, accel_labels *list)
{
    TRY(require_items(j, r, "more list of labels", 1, FLAG_BYTES + COUNT_BYTES));
    const uint64_t type = read_uint(r, FLAG_BYTES);
    if (type > ACCEL_LABEL_FLOAT32)
        return job_reject(j, "a type of label, %" PRIu64 ", is unknown", type);
    *list = (accel_labels){(accel_label_type)type, .count = read_int(r)};
    TRY(require_items(j, r, "labels", list->count, LABEL_BYTES));
    void *items = storage->items;
    storage->items += list->count * LABEL_BYTES;
    if (type == ACCEL_LABEL_STRING) {
        const char **strings = (const char **)items;
        list->strings = strings;
        for (int64_t i = 0; i < list->count; i++) {
            TRY(require_items(j, r, "more strings", list->count - i, LABEL_BYTES));
            TRY(read_string(j, r, storage, &strings[i]));
        }
    } else if (has_reals(list)) {
        list->reals = items;
        read_reals(r, items, list->count);
    } else {
        int64_t *integers = items;
        list->integers = type == ACCEL_LABEL_NONE ? NULL : integers;
        for (int64_t i = 0; i < list->count; i++)
            integers[i] = (int64_t)read_uint(r, LABEL_BYTES);
    }
    return ACCEL_OK;
}

/* Leaves `*out` alone if the file lacks the section. */
static accel_status read_label_lists(job *j, byte_reader *r, arena *memory, int64_t count,
                                     const accel_labels **out)
{
    if (!r->next)
        return ACCEL_OK;
    TRY(require_items(j, r, "lists of labels", count, FLAG_BYTES + COUNT_BYTES));
    accel_labels *lists = arena_alloc(memory, count, sizeof *lists);
    label_storage storage = {arena_alloc(memory, r->end - r->next, 1),
                             arena_alloc(memory, r->end - r->next, 1)};
    TRY(job_check_memory(j, memory));
    for (int64_t i = 0; i < count; i++)
        TRY(read_labels(j, r, &storage, &lists[i]));
    *out = lists;
    return require_end(j, r, "list of labels");
}

/* Reads a section that is one uint32. The value is 0 if the file lacks the section. */
static accel_status read_setting(job *j, byte_reader *r, const char *name, uint64_t max,
                                 uint64_t *value)
{
    *value = 0;
    if (!r->next)
        return ACCEL_OK;
    TRY(require_items(j, r, name, 1, FLAG_BYTES));
    *value = read_uint(r, FLAG_BYTES);
    if (*value > max)
        return job_fail(j, ACCEL_BAD_FILE,
                        "the file has %s %" PRIu64 ", which this libaccel cannot read: it is from "
                        "a newer release",
                        name, *value);
    return require_end(j, r, name);
}

accel_status read_model_sections(job *j, byte_reader sections[SECTION_COUNT], arena *memory,
                                 const accel_ensemble *e, accel_model *m)
{
    uint64_t link, rules;
    TRY(read_setting(j, &sections[LINK_SECTION], "link", ACCEL_LINK_ISOLATION, &link));
    TRY(read_setting(j, &sections[INPUT_SECTION], "input rule",
                     REFUSES_NAN | REFUSES_INFINITE_CATEGORIES, &rules));
    m->link = (accel_link)link;
    m->refuses_nan = rules & REFUSES_NAN;
    m->refuses_infinite_categories = rules & REFUSES_INFINITE_CATEGORIES;

    const accel_labels *names = NULL;
    TRY(read_label_lists(j, &sections[FEATURE_NAMES_SECTION], memory, 1, &names));
    if (names && (names->type != ACCEL_LABEL_STRING || names->count != e->features))
        return job_reject(j, "its feature names are not %" PRId64 " strings", e->features);
    m->feature_names = names ? names->strings : NULL;
    TRY(read_label_lists(j, &sections[CLASS_LABELS_SECTION], memory, e->outputs, &m->class_labels));
    return read_label_lists(j, &sections[CATEGORY_LABELS_SECTION], memory, e->features,
                            &m->category_labels);
}
