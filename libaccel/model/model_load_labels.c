/* The sections of a model file that follow its trees: the link, the input rules and the labels. */
#include "libaccel/model/model.h"
#include "libaccel/model/model_reader.h"

/* Room for all the labels of one section. Each of them takes at least LABEL bytes of it. */
typedef struct {
    char *items; /* LABEL bytes for each */
    char *text;  /* a string and its terminator need no more than it took in the file */
} label_room;

_Static_assert(sizeof(char *) <= LABEL, "a string's pointer takes the place of its length");

static accel_status take_string(job *j, reader *r, label_room *room, const char **string)
{
    const int64_t length = (int64_t)take(r, LABEL);
    *string = NULL;
    if (length == NULL_STRING)
        return ACCEL_OK;
    TRY(require(j, r, "bytes of a string", length, 1));
    if (memchr(r->next, 0, (size_t)length))
        return job_reject(j, "a string has a zero byte");
    *string = memcpy(room->text, r->next, (size_t)length);
    room->text[length] = '\0';
    room->text += length + 1;
    r->next += length;
    return ACCEL_OK;
}

static accel_status take_labels(job *j, reader *r, label_room *room, accel_labels *list)
{
    TRY(require(j, r, "more list of labels", 1, FLAG + COUNT));
    const uint64_t type = take(r, FLAG);
    if (type > ACCEL_LABEL_FLOAT32)
        return job_reject(j, "a type of label, %" PRIu64 ", is unknown", type);
    *list = (accel_labels){(accel_label_type)type, .count = take_int(r)};
    TRY(require(j, r, "labels", list->count, LABEL));
    void *items = room->items;
    room->items += list->count * LABEL;
    if (type == ACCEL_LABEL_STRING) {
        const char **strings = (const char **)items;
        list->strings = strings;
        for (int64_t i = 0; i < list->count; i++) {
            TRY(require(j, r, "more strings", list->count - i, LABEL));
            TRY(take_string(j, r, room, &strings[i]));
        }
    } else if (has_reals(list)) {
        list->reals = items;
        take_reals(r, items, list->count);
    } else {
        int64_t *integers = items;
        list->integers = type == ACCEL_LABEL_NONE ? NULL : integers;
        for (int64_t i = 0; i < list->count; i++)
            integers[i] = (int64_t)take(r, LABEL);
    }
    return ACCEL_OK;
}

/* Leaves `*out` alone if the file lacks the section. */
static accel_status take_label_lists(job *j, reader *r, arena *memory, int64_t count,
                                     const accel_labels **out)
{
    if (!r->next)
        return ACCEL_OK;
    TRY(require(j, r, "lists of labels", count, FLAG + COUNT));
    accel_labels *lists = arena_alloc(memory, count, sizeof *lists);
    label_room room = {arena_alloc(memory, r->end - r->next, 1),
                       arena_alloc(memory, r->end - r->next, 1)};
    TRY(job_check_memory(j, memory));
    for (int64_t i = 0; i < count; i++)
        TRY(take_labels(j, r, &room, &lists[i]));
    *out = lists;
    return require_end(j, r, "list of labels");
}

/* For a section that is one uint32. A file that lacks it has 0. */
static accel_status take_setting(job *j, reader *r, const char *name, uint64_t max, uint64_t *value)
{
    *value = 0;
    if (!r->next)
        return ACCEL_OK;
    TRY(require(j, r, name, 1, FLAG));
    *value = take(r, FLAG);
    if (*value > max)
        return job_fail(j, ACCEL_BAD_FILE,
                        "the file has %s %" PRIu64 ", which this libaccel cannot read: it is from "
                        "a newer release",
                        name, *value);
    return require_end(j, r, name);
}

accel_status take_model_sections(job *j, reader sections[SECTION_COUNT], arena *memory,
                                 const accel_ensemble *e, accel_model *m)
{
    uint64_t link, rules;
    TRY(take_setting(j, &sections[LINK_SECTION], "link", ACCEL_LINK_MULTINOMIAL, &link));
    TRY(take_setting(j, &sections[INPUT_SECTION], "input rule",
                     REFUSES_NAN | REFUSES_INFINITE_CATEGORIES, &rules));
    m->link = (accel_link)link;
    m->refuses_nan = rules & REFUSES_NAN;
    m->refuses_infinite_categories = rules & REFUSES_INFINITE_CATEGORIES;

    const accel_labels *names = NULL;
    TRY(take_label_lists(j, &sections[FEATURE_NAMES_SECTION], memory, 1, &names));
    if (names && (names->type != ACCEL_LABEL_STRING || names->count != e->features))
        return job_reject(j, "its feature names are not %" PRId64 " strings", e->features);
    m->feature_names = names ? names->strings : NULL;
    TRY(take_label_lists(j, &sections[CLASS_LABELS_SECTION], memory, e->outputs, &m->class_labels));
    return take_label_lists(j, &sections[CATEGORY_LABELS_SECTION], memory, e->features,
                            &m->category_labels);
}
