/* Modules, build logs and kernels. A native binary is FAKE_GPU_BINARY_FORMAT and then the SPIR-V.
 */
#include "driver.h"

#include <string.h>

enum {
    SUBGROUP_SIZE = 16
};

typedef struct {
    object base;
    cl_program program;
    spirv_module code;
    uint32_t binary[];
} module;

typedef struct {
    object base;
    const char *text;
} build_log;

static const char *build(module *m, const ze_module_desc_t *description, bool *lacks_memory)
{
    const bool is_native = description->format == ZE_MODULE_FORMAT_NATIVE;
    m->binary[0] = FAKE_GPU_BINARY_FORMAT;
    memcpy(m->binary + !is_native, description->pInputModule, description->inputSize);
    m->code = (spirv_module){m->binary + 1, description->inputSize / sizeof(uint32_t) - is_native};
    *lacks_memory = step_fails(is_native ? "binary" : "compile");
    if (*lacks_memory || (!is_native && FAKE_GPU_REJECTS_SOURCE))
        return FAKE_GPU_BUILD_LOG;
    if (m->binary[0] != FAKE_GPU_BINARY_FORMAT)
        return "the binary is another driver's";
    const char *error = spirv_validate(m->code, FAKE_GPU_HAS_FLOAT64);
    if (error)
        return error;
    m->program = engine_build(m->code.words, m->code.count * sizeof(uint32_t));
    return m->program ? NULL : "the OpenCL CPU device could not build it";
}

static ze_result_t create_module(ze_context_handle_t context, ze_device_handle_t device,
                                 const ze_module_desc_t *description, ze_module_handle_t *out,
                                 ze_module_build_log_handle_t *log_out)
{
    ENTER();
    (void)device;
    REQUIRE_LIVE(context, CONTEXT);
    REQUIRE_TYPE(description, MODULE_DESC);
    REQUIRE(description->inputSize && description->inputSize % sizeof(uint32_t) == 0, INVALID_SIZE,
            "a module is made of whole words");
    if (context_of(context)->lost)
        return ZE_RESULT_ERROR_DEVICE_LOST;
    module *m =
        create_object(MODULE, sizeof *m + sizeof(uint32_t) + description->inputSize, context);
    bool lacks_memory;
    const char *error = build(m, description, &lacks_memory);
    if (log_out) {
        build_log *log = create_object(BUILD_LOG, sizeof *log, error ? NULL : m);
        log->text = error ? error : "";
        *log_out = (ze_module_build_log_handle_t)log;
    }
    if (!error) {
        *out = (ze_module_handle_t)m;
        return ZE_RESULT_SUCCESS;
    }
    destroy_object(m);
    if (lacks_memory)
        return ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY;
    return description->format == ZE_MODULE_FORMAT_NATIVE ? ZE_RESULT_ERROR_INVALID_NATIVE_BINARY
                                                          : ZE_RESULT_ERROR_MODULE_BUILD_FAILURE;
}

static ze_result_t give_bytes(const void *bytes, size_t count, size_t *capacity, void *out)
{
    REQUIRE(!out || *capacity >= count, INVALID_SIZE, "the buffer is too small");
    if (out)
        memcpy(out, bytes, count);
    *capacity = count;
    return ZE_RESULT_SUCCESS;
}

static ze_result_t export_binary(ze_module_handle_t handle, size_t *capacity, uint8_t *out)
{
    ENTER();
    REQUIRE_LIVE(handle, MODULE);
    const module *m = (module *)handle;
    return step_fails("export")
               ? ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY
               : give_bytes(m->binary, (m->code.count + 1) * sizeof(uint32_t), capacity, out);
}

static ze_result_t destroy_module(ze_module_handle_t handle)
{
    ENTER();
    REQUIRE_DESTROYABLE(handle, MODULE);
    destroy_object(handle);
    return ZE_RESULT_SUCCESS;
}

static ze_result_t read_log(ze_module_build_log_handle_t handle, size_t *capacity, char *out)
{
    ENTER();
    REQUIRE_LIVE(handle, BUILD_LOG);
    const char *text = ((build_log *)handle)->text;
    return give_bytes(text, strlen(text) + 1, capacity, out);
}

static ze_result_t destroy_log(ze_module_build_log_handle_t handle)
{
    ENTER();
    REQUIRE_DESTROYABLE(handle, BUILD_LOG);
    destroy_object(handle);
    return ZE_RESULT_SUCCESS;
}

static ze_result_t create_kernel(ze_module_handle_t handle, const ze_kernel_desc_t *description,
                                 ze_kernel_handle_t *out)
{
    ENTER();
    REQUIRE_LIVE(handle, MODULE);
    REQUIRE_TYPE(description, KERNEL_DESC);
    module *m = (module *)handle;
    spirv_kernel needs;
    REQUIRE(spirv_find_kernel(m->code, description->pKernelName, &needs), INVALID_KERNEL_NAME,
            "the module has no such kernel");
    STEP(m, "kernel");
    kernel *k = create_object(KERNEL, sizeof *k, m);
    k->needs = needs;
    k->runnable = clCreateKernel(m->program, description->pKernelName, NULL);
    *out = (ze_kernel_handle_t)k;
    return ZE_RESULT_SUCCESS;
}

static ze_result_t describe_kernel(ze_kernel_handle_t handle, ze_kernel_properties_t *properties)
{
    ENTER();
    REQUIRE_LIVE(handle, KERNEL);
    REQUIRE_TYPE(properties, KERNEL_PROPERTIES);
    STEP(handle, "query");
    const spirv_kernel *needs = &((kernel *)handle)->needs;
    properties->numKernelArgs = needs->parameter_count;
    properties->requiredGroupSizeX = needs->required_group[0];
    properties->requiredGroupSizeY = needs->required_group[1];
    properties->requiredGroupSizeZ = needs->required_group[2];
    properties->maxSubgroupSize = SUBGROUP_SIZE;
    properties->maxNumSubgroups = FAKE_GPU_KERNEL_GROUP / SUBGROUP_SIZE;
    properties->localMemSize = needs->local_bytes;
    return ZE_RESULT_SUCCESS;
}

static ze_result_t set_group_size(ze_kernel_handle_t handle, uint32_t x, uint32_t y, uint32_t z)
{
    ENTER();
    REQUIRE_LIVE(handle, KERNEL);
    kernel *k = (kernel *)handle;
    const uint32_t group[3] = {x, y, z}, *required = k->needs.required_group;
    const int64_t items = (int64_t)x * y * z;
    REQUIRE(items > 0 && items <= FAKE_GPU_KERNEL_GROUP &&
                (!required[0] || memcmp(group, required, sizeof group) == 0),
            INVALID_GROUP_SIZE_DIMENSION, "the kernel or the device does not allow this group");
    STEP(k, "group");
    memcpy(k->group, group, sizeof group);
    return ZE_RESULT_SUCCESS;
}

static ze_result_t set_argument(ze_kernel_handle_t handle, uint32_t index, size_t bytes,
                                const void *value)
{
    ENTER();
    REQUIRE_LIVE(handle, KERNEL);
    kernel *k = (kernel *)handle;
    REQUIRE(index < k->needs.parameter_count, INVALID_KERNEL_ARGUMENT_INDEX,
            "the kernel has no such argument");
    REQUIRE(value && bytes == k->needs.parameters[index].bytes && bytes <= sizeof(uint64_t),
            INVALID_KERNEL_ARGUMENT_SIZE, "the argument has another size");
    kernel_value given = {.is_set = true};
    memcpy(&given.scalar, value, bytes);
    if (k->needs.parameters[index].is_pointer) {
        const void *address = *(void *const *)value;
        given.pointer = find_allocation(context_of(k), address, 1);
        REQUIRE(given.pointer && given.pointer->buffer && given.pointer->address == address,
                INVALID_ARGUMENT, "a pointer must be the start of this context's device memory");
    }
    STEP(k, "argument");
    k->values[index] = given;
    return ZE_RESULT_SUCCESS;
}

static ze_result_t destroy_kernel(ze_kernel_handle_t handle)
{
    ENTER();
    REQUIRE_DESTROYABLE(handle, KERNEL);
    clReleaseKernel(((kernel *)handle)->runnable);
    destroy_object(handle);
    return ZE_RESULT_SUCCESS;
}

TABLE(Module, module, .pfnCreate = create_module, .pfnGetNativeBinary = export_binary,
      .pfnDestroy = destroy_module)
TABLE(ModuleBuildLog, module_build_log, .pfnGetString = read_log, .pfnDestroy = destroy_log)
TABLE(Kernel, kernel, .pfnCreate = create_kernel, .pfnGetProperties = describe_kernel,
      .pfnSetGroupSize = set_group_size, .pfnSetArgumentValue = set_argument,
      .pfnDestroy = destroy_kernel)
