/* Runs each test in a process of its own, as Criterion does. */
#include "criterion/criterion.h"
#include "criterion/redirect.h"

#include <fnmatch.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    MAX_TESTS = 64,
    EXIT_SKIPPED = 77
};

typedef struct {
    const char *name;
    plain_suite suite;
    void (*body)(void);
} test;

static test tests[MAX_TESTS];
static int test_count;

void plain_register(const char *name, const plain_suite *suite, void (*body)(void))
{
    cr_assert_lt(test_count, MAX_TESTS);
    tests[test_count++] = (test){name, suite ? *suite : (plain_suite){0}, body};
}

static FILE *redirected_stderr;

void cr_redirect_stderr(void)
{
    redirected_stderr = tmpfile();
    cr_assert(redirected_stderr && dup2(fileno(redirected_stderr), STDERR_FILENO) >= 0);
}

FILE *cr_get_redirected_stderr(void)
{
    cr_assert(redirected_stderr && fseek(redirected_stderr, 0, SEEK_SET) == 0);
    return redirected_stderr;
}

void cr_skip_test(const char *reason)
{
    (void)fprintf(stderr, "%s\n", reason);
    _Exit(EXIT_SKIPPED);
}

/* Returns the test's exit status. */
static int run(const test *t)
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
    return WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_FAILURE;
}

/* Takes Criterion's --filter=PATTERN, and fails if no test matches. */
int main(int argc, char **argv)
{
    static const char option[] = "--filter=";
    cr_assert(argc == 1 || (argc == 2 && strncmp(argv[1], option, strlen(option)) == 0));
    const char *pattern = argc == 2 ? argv[1] + strlen(option) : "*";
    int matched = 0, failed = 0;
    for (const test *t = tests; t < tests + test_count; t++) {
        if (fnmatch(pattern, t->name, FNM_EXTMATCH) != 0)
            continue;
        const int status = run(t);
        const char *outcome = status == EXIT_SKIPPED ? "SKIP" : status ? "FAIL" : "PASS";
        (void)fprintf(stderr, "[%s] %s\n", outcome, t->name);
        matched++;
        failed += status && status != EXIT_SKIPPED;
    }
    return matched && !failed ? EXIT_SUCCESS : EXIT_FAILURE;
}
