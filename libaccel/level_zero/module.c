/* Builds the kernels with Level Zero. */
#include "libaccel/level_zero/session.h"

#include <string.h>

static accel_status create_context(job *j, const offload_device *device, built_program *p)
{
    const ze_context_desc_t description = {.stype = ZE_STRUCTURE_TYPE_CONTEXT_DESC};
    ze_context_handle_t context;
    TRY(level_zero_check(
        j, "open the device",
        ze.ContextCreate(((const level_zero_device *)device)->driver, &description, &context)));
    p->context = context;
    return ACCEL_OK;
}

static void append_build_log(job *j, ze_module_build_log_handle_t log)
{
    size_t bytes = 0;
    ze.ModuleBuildLogGetString(log, &bytes, NULL);
    arena memory = {0};
    char *text = arena_alloc_zeroed(&memory, 1, bytes + 1);
    if (text && ze.ModuleBuildLogGetString(log, &bytes, text) == ZE_RESULT_SUCCESS && *text) {
        char cause[MESSAGE_BYTES];
        memcpy(cause, j->error, sizeof cause);
        job_set_error(j, "%s: %s", cause, text);
    }
    arena_release(&memory);
}

static bool is_transient(ze_result_t failure)
{
    return failure == ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY ||
           failure == ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY ||
           failure == ZE_RESULT_ERROR_DEVICE_LOST ||
           failure == ZE_RESULT_ERROR_DEVICE_REQUIRES_RESET;
}

static accel_status build(job *j, const offload_device *device, byte_span binary, built_program *p)
{
    const byte_span input = binary.count ? binary : p->holder->key.source;
    const ze_module_desc_t description = {.stype = ZE_STRUCTURE_TYPE_MODULE_DESC,
                                          .format = binary.count ? ZE_MODULE_FORMAT_NATIVE
                                                                 : ZE_MODULE_FORMAT_IL_SPIRV,
                                          .inputSize = input.count,
                                          .pInputModule = input.bytes,
                                          .pBuildFlags = LEVEL_ZERO_BUILD_OPTIONS};
    ze_module_handle_t module;
    ze_module_build_log_handle_t log = NULL;
    const ze_result_t result = ze.ModuleCreate(
        p->context, ((const level_zero_device *)device)->handle, &description, &module, &log);
    const accel_status status = level_zero_check(j, "build the kernels", result);
    p->rejected = status != ACCEL_OK && !is_transient(result);
    if (status == ACCEL_OK)
        p->module = module;
    else if (log)
        append_build_log(j, log);
    if (log)
        ze.ModuleBuildLogDestroy(log);
    return status;
}

static byte_span export_binary(const built_program *p, arena *memory)
{
    size_t count = 0;
    if (ze.ModuleGetNativeBinary(p->module, &count, NULL) != ZE_RESULT_SUCCESS)
        return (byte_span){0};
    uint8_t *bytes = arena_alloc(memory, 1, count);
    if (!bytes || ze.ModuleGetNativeBinary(p->module, &count, bytes) != ZE_RESULT_SUCCESS)
        return (byte_span){0};
    return (byte_span){bytes, count};
}

static void destroy(built_program *p)
{
    if (p->module)
        ze.ModuleDestroy(p->module);
    if (p->context)
        ze.ContextDestroy(p->context);
}

const program_ops level_zero_program = {create_context, build, export_binary, destroy};
