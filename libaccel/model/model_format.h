/* What saving and loading a model file share. docs/model-file.md gives the format. */
#ifndef ACCEL_MODEL_MODEL_FORMAT_H
#define ACCEL_MODEL_MODEL_FORMAT_H

#include "libaccel/model/ensemble.h"

#include <string.h>

static const uint8_t signature[] = {0x89, 'A', 'C', 'C', 'E', 'L', '\r', '\n'};

enum {
    /* A model is written in the oldest format that holds it. */
    FIRST_FORMAT = 1,
    FLOAT64_SPLITS_FORMAT = 2,
    SECTIONS_FORMAT = 3,
    NUMERIC = -1, /* in place of a feature's number of categories */
    /* The preamble, which every format shares, is the signature, format number and file length. */
    PREAMBLE_BYTES = sizeof signature + 4 + 8,
    SHAPE_BYTES = 5 * 4 + 8,
    COUNT_BYTES = 4,
    REAL_BYTES = 8,
    NODE_BYTES = 4 * 4 + 4 * 8,
    CATEGORIES_BYTES = MAX_CATEGORIES * REAL_BYTES,
    SET_BYTES = SET_WORDS * 4,
    CHECKSUM_BYTES = 4,
    TAG_BYTES = 4,
    SECTION_HEADER_BYTES = TAG_BYTES + 8,
    FLAG_BYTES = 4,
    KIND_BYTES = 1,
    LABEL_BYTES = 8, /* an integer, a real, or the length of a string */
    NULL_STRING = -1,
    /* The bits of the section INPT. */
    REFUSES_NAN = 1,
    REFUSES_INFINITE_CATEGORIES = 2
};

/* The sections of format 3, in the order in which they are written. */
typedef enum {
    SHAPE_SECTION,
    SETS_SECTION,
    CATEGORIES_SECTION,
    TREES_SECTION,
    SPLITS_SECTION,
    LINK_SECTION,
    INPUT_SECTION,
    CLASS_LABELS_SECTION,
    FEATURE_NAMES_SECTION,
    CATEGORY_LABELS_SECTION,
    SECTION_COUNT
} section;

static const char *const section_tags[SECTION_COUNT] = {"SHAP", "SETS", "CATS", "TREE", "SPLT",
                                                        "LINK", "INPT", "CLAS", "FEAT", "CATL"};

/* How many initial scores the file stores. */
static inline int64_t start_count(const accel_ensemble *e)
{
    return e->combination == ACCEL_BOOSTED ? values_per_row(e) : 0;
}

/* The bytes that a node and its values take in the file. */
static inline int64_t node_bytes(const accel_ensemble *e)
{
    return NODE_BYTES + REAL_BYTES * values_per_node(e);
}

static inline accel_status prefix_error_with_path(job *j, accel_status status, const char *path)
{
    if (status == ACCEL_BAD_FILE) {
        char cause[MESSAGE_BYTES];
        memcpy(cause, j->error, sizeof cause);
        job_set_error(j, "%.512s: %s", path, cause);
    }
    return status;
}

#endif
