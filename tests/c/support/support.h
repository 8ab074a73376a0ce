/* Contexts, data and assertions shared by the tests of the public API. */
#ifndef TESTS_SUPPORT_H
#define TESTS_SUPPORT_H

#include <accel.h>
#include <criterion/criterion.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))
#define MISSING_DEVICE "opencl:gpu:99"

/* Made before each test, with no ACCEL_ defaults in the environment, no program cache, and the
 * target "cpu". */
extern accel_context *context;
void set_up(void);
void tear_down(void);

/* Replaces `context` by a new one, which reads the environment again. */
void renew_context(void);

/* "opencl:cpu:0", or ACCEL_TEST_DEVICE if that is set. If it is "cpu", there is no device. */
const char *test_device(void);
bool has_test_device(void);

/* Switches `context` to the CPU kernels (0) or to the test device (1), and returns the target. */
#define TARGET_COUNT (1 + has_test_device())
const char *use_target(int index);
/* Switches to the test device, or skips the test if there is none. */
const char *require_device(void);

void assert_status(accel_status status, accel_status expected, const char *file, int line);
/* A failure must also leave a message. */
#define ASSERT_STATUS(call, expected) assert_status(call, expected, __FILE__, __LINE__)
#define ASSERT_OK(call) ASSERT_STATUS(call, ACCEL_OK)
#define ASSERT_INVALID(call) ASSERT_STATUS(call, ACCEL_INVALID_ARGUMENT)

void assert_error_has(const char *words);
/* Sets a value, checks that the call refuses it with these words, and restores it. */
#define ASSERT_REFUSES(place, value, call, words) \
    do {                                          \
        const __typeof__(place) kept = place;     \
        (place) = value;                          \
        ASSERT_INVALID(call);                     \
        assert_error_has(words);                  \
        (place) = kept;                           \
    } while (0)
void assert_ran_on(const char *device);
bool same_bytes(const void *a, const void *b, size_t size);

/* Zeroed, of exactly this size so that ASan sees any overrun, and freed after the test. */
void *scratch(int64_t count, size_t size);

/* The path of a new, empty folder, which is removed with its contents after the test. Each call in
 * a test gives the same one. */
const char *temporary_folder(void);
/* The path of a new, empty file in that folder. */
const char *temporary_file(void);

/* In [0, 1). Each test sees the same sequence. */
double uniform(void);

/* Writes element `index` of an array of that type. */
void set_value(void *data, accel_type type, int64_t index, double value);

/* Rows scattered by up to `spread` in each column around `groups` points of [0, 10)^columns. */
accel_matrix blobs(accel_type type, int64_t rows, int64_t columns, int groups, double spread);

typedef enum layout {
    PADDED_ROWS,
    COLUMN_MAJOR,
    REVERSED_ROWS,
    REVERSED_BOTH,
    LAYOUT_COUNT
} layout;

/* The same values, stored another way. Any gaps hold NaN. */
accel_matrix with_layout(const accel_matrix *X, layout how);

/* X with about two values in three, and all of the first row, set to zero: dense and as CSR. */
accel_matrix sparsify(const accel_matrix *X, accel_csr *csr);

#endif
