/* The few of Criterion's macros that the tests of threads use. Criterion itself cannot start under
 * ThreadSanitizer, which takes the addresses at which it maps memory. */
#ifndef TESTS_PLAIN_CRITERION_H
#define TESTS_PLAIN_CRITERION_H

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct plain_suite {
    void (*init)(void), (*fini)(void);
} plain_suite;

/* `suite` may be null. */
void plain_register(const char *name, const plain_suite *suite, void (*body)(void));

#define TestSuite(suite, ...) const plain_suite suite##_suite = {__VA_ARGS__}

#define Test(suite, name)                                                         \
    extern const plain_suite suite##_suite __attribute__((weak));                 \
    static void suite##_##name##_body(void);                                      \
    __attribute__((constructor)) static void suite##_##name##_register(void)      \
    {                                                                             \
        plain_register(#suite "::" #name, &suite##_suite, suite##_##name##_body); \
    }                                                                             \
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
#define cr_assert_gt(a, b, ...) cr_assert((a) > (b), __VA_ARGS__)
#define cr_assert_lt(a, b, ...) cr_assert((a) < (b), __VA_ARGS__)
#define cr_assert_not_null(pointer, ...) cr_assert(pointer, __VA_ARGS__)
#define cr_assert_str_eq(a, b, ...) cr_assert(strcmp(a, b) == 0, __VA_ARGS__)
#define cr_expect_eq cr_assert_eq

#endif
