/* The GPU that both fake drivers report, with an Arc A770's limits. Tests change it through these
 * environment variables. */
#ifndef TESTS_FAKE_GPU_H
#define TESTS_FAKE_GPU_H

#include "harness.h"

#define FAKE_GPU_UUID "the fake GPU #0"
#define FAKE_GPU_PCI_BUS 3
#define FAKE_GPU_MEMORY setting("TEST_GPU_MEMORY", 16L << 30)
#define FAKE_GPU_LARGEST_BUFFER setting("TEST_GPU_LARGEST_BUFFER", (4L << 30) - 8192)
#define FAKE_GPU_LOCAL_BYTES setting("TEST_GPU_LOCAL_BYTES", 64 << 10)
#define FAKE_GPU_LARGEST_GROUP setting("TEST_GPU_LARGEST_GROUP", 1024)
/* A compiled kernel may allow fewer work-items than the device does. */
#define FAKE_GPU_KERNEL_GROUP setting("TEST_GPU_KERNEL_GROUP", FAKE_GPU_LARGEST_GROUP)
#define FAKE_GPU_DRIVER_VERSION setting("TEST_GPU_DRIVER_VERSION", 1)
/* A binary starts with this number, and is refused unless it is still the same. */
#define FAKE_GPU_BINARY_FORMAT setting("TEST_GPU_BINARY_FORMAT", 1)

/* Every build from source fails. A failure of the step "compile" is for lack of memory instead. */
#define FAKE_GPU_REJECTS_SOURCE setting("TEST_GPU_REJECTS_SOURCE", 0)
/* Under Level Zero. Under OpenCL it has whatever the real device has. */
#define FAKE_GPU_HAS_FLOAT64 setting("TEST_GPU_HAS_FLOAT64", 0)
#define FAKE_GPU_IS_INTEGRATED setting("TEST_GPU_IS_INTEGRATED", 0)

#define FAKE_GPU_BUILD_LOG "the fake driver was asked to fail this build"

#endif
