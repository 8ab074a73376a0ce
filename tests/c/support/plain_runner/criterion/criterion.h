/* Those of Criterion's macros that the tests use, for builds that cannot have it: those for another
 * processor or an emulator, and those under ThreadSanitizer, which takes the addresses at which
 * Criterion maps memory. */
#ifndef TESTS_PLAIN_CRITERION_H
#define TESTS_PLAIN_CRITERION_H

#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct plain_suite {
    void (*init)(void), (*fini)(void);
    double timeout; /* ignored: Meson limits the whole program */
} plain_suite;

/* `suite` may be null. */
void plain_register(const char *name, const plain_suite *suite, void (*body)(void));

_Noreturn void cr_skip_test(const char *reason);

#define TestSuite(suite, ...) const plain_suite suite##_suite = {__VA_ARGS__}

#define Test(suite, name)                                                        \
    extern const plain_suite suite##_suite __attribute__((weak));                \
    static void suite##_##name##_body(void);                                     \
    __attribute__((constructor)) static void suite##_##name##_register(void)     \
    {                                                                            \
        plain_register(#suite "/" #name, &suite##_suite, suite##_##name##_body); \
    }                                                                            \
    static void suite##_##name##_body(void)

#define cr_assert(condition, ...)                                                   \
    do {                                                                            \
        if (!(condition)) {                                                         \
            (void)fprintf(stderr, "%s:%d: not %s", __FILE__, __LINE__, #condition); \
            (void)fprintf(stderr, "\n" __VA_ARGS__);                                \
            _Exit(EXIT_FAILURE);                                                    \
        }                                                                           \
    } while (0)

#define cr_assert_fail(...) cr_assert(false, __VA_ARGS__)
#define cr_assert_eq(a, b, ...) cr_assert((a) == (b), __VA_ARGS__)
#define cr_assert_neq(a, b, ...) cr_assert((a) != (b), __VA_ARGS__)
#define cr_assert_gt(a, b, ...) cr_assert((a) > (b), __VA_ARGS__)
#define cr_assert_lt(a, b, ...) cr_assert((a) < (b), __VA_ARGS__)
#define cr_assert_float_eq(a, b, tolerance, ...) \
    cr_assert(fabs((double)(a) - (b)) <= (tolerance), __VA_ARGS__)
#define cr_assert_not(condition, ...) cr_assert(!(condition), __VA_ARGS__)
#define cr_assert_null cr_assert_not
#define cr_assert_not_null cr_assert
#define cr_assert_str_eq(a, b, ...) cr_assert(strcmp(a, b) == 0, __VA_ARGS__)
#define cr_assert_str_neq(a, b, ...) cr_assert(strcmp(a, b) != 0, __VA_ARGS__)
#define cr_assert_str_empty(text, ...) cr_assert_str_eq(text, "", __VA_ARGS__)
#define cr_expect cr_assert
#define cr_expect_eq cr_assert_eq
#define cr_expect_null cr_assert_null

#endif
