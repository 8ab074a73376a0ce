/* The cache of compiled programs, under both runtimes. */
#include "../support/support.h"
#include "fake_driver.h"

#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static char entry[PATH_MAX];

static void make_folder(void)
{
    set_up();
    setenv("ACCEL_CACHE_DIR", temporary_folder(), 1);
}

TestSuite(level_zero, .init = make_folder, .fini = tear_down);
TestSuite(opencl, .init = make_folder, .fini = tear_down);

/* Counts what is in a folder below the test's, and keeps the first path in `entry`. */
static size_t count_files(const char *below)
{
    char pattern[PATH_MAX];
    (void)snprintf(pattern, sizeof pattern, "%s%s/*", temporary_folder(), below);
    glob_t found = {0};
    const size_t count = glob(pattern, 0, NULL, &found) == 0 ? found.gl_pathc : 0;
    if (count)
        (void)snprintf(entry, sizeof entry, "%s", found.gl_pathv[0]);
    globfree(&found);
    return count;
}

/* Gets a new program, runs with it, and drops it. Returns how often the source was compiled. */
static int compilations(void)
{
    const int before = driver.steps("compile");
    assert_works_and_holds_nothing();
    return driver.steps("compile") - before;
}

static void assert_is_rewritten(void)
{
    cr_assert_eq(compilations(), 1);
    cr_assert_eq(compilations(), 0);
    cr_assert_eq(count_files(""), 1);
}

static void flip_byte(off_t offset)
{
    const int file = open(entry, O_RDWR);
    unsigned char byte = 0;
    cr_assert_eq(pread(file, &byte, 1, offset), 1);
    byte ^= 1;
    cr_assert_eq(pwrite(file, &byte, 1, offset), 1);
    close(file);
}

ON_BOTH(a_damaged_entry_never_reaches_the_driver)
{
    assert_is_rewritten();
    struct stat status;
    cr_assert_eq(stat(entry, &status), 0);
    const off_t size = status.st_size, offsets[] = {0, 9, 21, 30, size / 4, size - 9};
    for (size_t i = 0; i < COUNT(offsets); i++) {
        flip_byte(offsets[i]);
        assert_is_rewritten();
    }
    const off_t lengths[] = {0, 5, size - 1, size + 4};
    for (size_t i = 0; i < COUNT(lengths); i++) {
        cr_assert_eq(truncate(entry, lengths[i]), 0);
        assert_is_rewritten();
    }
    cr_assert_eq(chmod(entry, 0666), 0);
    assert_is_rewritten();
    cr_assert(remove(entry) == 0 && mkfifo(entry, 0600) == 0);
    assert_is_rewritten();
    cr_assert_eq(driver.steps("binary"), driver.steps("compile"));
}

ON_BOTH(a_binary_that_the_driver_refuses_is_replaced)
{
    assert_is_rewritten();
    setenv("TEST_GPU_BINARY_FORMAT", "2", 1);
    assert_is_rewritten();
}

ON_BOTH(an_unwritable_cache_only_costs_time)
{
    assert_is_rewritten();
    cr_assert(remove(entry) == 0 && mkdir(entry, 0700) == 0);
    cr_assert_eq(compilations() + compilations(), 2);
    cr_assert_eq(count_files(""), 1, "a temporary file was left behind");

    char *too_long = scratch(2 * PATH_MAX, 1);
    setenv("ACCEL_CACHE_DIR", memset(too_long, 'x', 2 * PATH_MAX - 1), 1);
    cr_assert_eq(compilations() + compilations(), 2);
    setenv("ACCEL_CACHE_DIR", "/dev/null", 1);
    cr_assert_eq(compilations() + compilations(), 2);
}

static int compilations_in_a_new_process(const char *driver_version)
{
    const pid_t child = fork();
    if (child == 0) {
        setenv("TEST_GPU_DRIVER_VERSION", driver_version, 1);
        _exit(cluster(context) == ACCEL_OK ? driver.steps("compile") : -1);
    }
    int outcome;
    cr_assert(waitpid(child, &outcome, 0) == child && WIFEXITED(outcome));
    return WEXITSTATUS(outcome);
}

ON_BOTH(each_driver_version_has_an_entry_that_outlives_the_process)
{
    cr_assert_eq(compilations_in_a_new_process("1"), 1);
    cr_assert_eq(compilations_in_a_new_process("2"), 1);
    cr_assert_eq(compilations_in_a_new_process("1"), 0);
    cr_assert_eq(count_files(""), 2);
}

Test(opencl, the_default_folder_follows_xdg)
{
    use_opencl_shim();
    setenv("ACCEL_CACHE_DIR", "/dev/null", 1);
    compilations(); /* PoCL, too, reads these variables, but only as it starts. */
    setenv("ACCEL_CACHE_DIR", "", 1);
    setenv("HOME", temporary_folder(), 1);
    setenv("XDG_CACHE_HOME", "relative", 1);
    compilations();
    cr_assert_eq(count_files("/.cache/libaccel"), 1);
    setenv("XDG_CACHE_HOME", temporary_folder(), 1);
    compilations();
    cr_assert_eq(count_files("/libaccel"), 1);
}
