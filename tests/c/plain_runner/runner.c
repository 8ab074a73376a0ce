/* Runs each test in a process of its own, as Criterion does. */
#include "criterion/criterion.h"

#include <sys/wait.h>
#include <unistd.h>

enum {
    MOST_TESTS = 64
};

typedef struct {
    const char *name;
    plain_suite suite;
    void (*body)(void);
} test;

static test tests[MOST_TESTS];
static int test_count;

void plain_register(const char *name, const plain_suite *suite, void (*body)(void))
{
    cr_assert_lt(test_count, MOST_TESTS);
    tests[test_count++] = (test){name, suite ? *suite : (plain_suite){0}, body};
}

static bool passes(const test *t)
{
    const pid_t child = fork();
    if (child == 0) {
        if (t->suite.init)
            t->suite.init();
        t->body();
        if (t->suite.fini)
            t->suite.fini();
        exit(EXIT_SUCCESS);
    }
    int status;
    cr_assert(child > 0 && waitpid(child, &status, 0) == child);
    if (WIFSIGNALED(status))
        (void)fprintf(stderr, "%s\n", strsignal(WTERMSIG(status)));
    return status == 0;
}

/* With an argument, runs only the tests whose names contain it. */
int main(int argc, char **argv)
{
    bool all_passed = test_count > 0;
    for (const test *t = tests; t < tests + test_count; t++) {
        if (argc > 1 && !strstr(t->name, argv[1]))
            continue;
        const bool passed = passes(t);
        (void)fprintf(stderr, "[%s] %s\n", passed ? "PASS" : "FAIL", t->name);
        all_passed &= passed;
    }
    return all_passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
