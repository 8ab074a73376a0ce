/* The device registry: lists and numbers the devices of all driver APIs. Each function opens the
 * drivers that it needs. */
#ifndef ACCEL_DISPATCH_DEVICE_REGISTRY_H
#define ACCEL_DISPATCH_DEVICE_REGISTRY_H

#include "libaccel/opencl/runtime/runtime.h"

typedef struct driver_api {
    const char *name; /* as in filter strings */
    const device_list *(*devices)(void);
} driver_api;

enum {
    API_COUNT = 2
};

/* In the order in which their devices are listed and numbered. */
extern const driver_api driver_apis[API_COUNT];

/* Each returns null if there is no such device. */

/* Every device of every API, in order. A GPU that two APIs see appears twice. */
const offload_device *registry_device(size_t index);
const offload_device *registry_find(const driver_api *api, const char *filter_string);
/* The device for the target "gpu:index". Each usable GPU counts once, and discrete ones come first.
 * If both APIs see a GPU, this returns OpenCL's device. */
const offload_device *registry_gpu(int index);
/* GPU number (index % the number of GPUs). */
const offload_device *registry_gpu_round_robin(int index);
/* The GPU for "auto": discrete GPU number (index % their number). Level Zero has not run on
 * hardware, so its GPUs count only if OpenCL has none. */
const offload_device *registry_discrete_gpu(int index);

/* The N for which "gpu:N" is the same physical GPU as `device`, or -1. */
int registry_gpu_index(const offload_device *device);

/* Writes the known reasons why an API finds no usable GPU, or "". */
void registry_explain_api(const driver_api *api, char *text, size_t bytes);
/* The same, after any problem with the device files. A null `api` means every API. */
void registry_explain(const driver_api *api, char *text, size_t bytes);

#endif
