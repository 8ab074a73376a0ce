/* The graphics card that both stand-in drivers pretend to drive, with an Arc A770's limits. */
#ifndef TESTS_FAKE_GPU_H
#define TESTS_FAKE_GPU_H

#include "harness.h"

#define CARD_UUID "the test card 0"
#define CARD_PCI_BUS 3
#define CARD_MEMORY setting("TEST_CARD_MEMORY", 16L << 30)
#define CARD_LARGEST_BUFFER setting("TEST_CARD_LARGEST_BUFFER", (4L << 30) - 8192)
#define CARD_LOCAL_BYTES setting("TEST_CARD_LOCAL_BYTES", 64 << 10)
#define CARD_LARGEST_GROUP setting("TEST_CARD_LARGEST_GROUP", 1024)
/* A compiled kernel may allow fewer work-items than the device does. */
#define CARD_KERNEL_GROUP setting("TEST_CARD_KERNEL_GROUP", CARD_LARGEST_GROUP)
#define CARD_DRIVER_VERSION setting("TEST_CARD_DRIVER_VERSION", 1)
/* A binary starts with this number, and is refused unless it is still the same. */
#define CARD_BINARY_FORMAT setting("TEST_CARD_BINARY_FORMAT", 1)

/* Every build from source fails. A failure of the step "compile" is for lack of memory instead. */
#define CARD_REJECTS_SOURCE setting("TEST_CARD_REJECTS_SOURCE", 0)
#define CARD_IS_INTEGRATED setting("TEST_CARD_IS_INTEGRATED", 0)

#define CARD_BUILD_LOG "the test driver was asked to fail this build"

#endif
