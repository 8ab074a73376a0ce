/* The fake Level Zero driver must catch misuse that a real driver might tolerate by luck. */
#include "fake_driver.h"

#include <criterion/criterion.h>
#include <criterion/redirect.h>
#include <level_zero/ze_api.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum {
    COPY_GROUP,
    COMPUTE_GROUP,
    VALUES = 4,
    BYTES = VALUES * sizeof(int)
};

static void expect(ze_result_t result, ze_result_t wanted, int line)
{
    cr_assert_eq(result, wanted, "line %d: %#x, not %#x", line, result, wanted);
}

#define OK(call) expect(call, ZE_RESULT_SUCCESS, __LINE__)
#define REFUSED(call, error) expect(call, ZE_RESULT_ERROR_##error, __LINE__)

static ze_device_handle_t device;
static ze_context_handle_t context;
static ze_command_queue_handle_t queue;
static ze_command_list_handle_t list;
static ze_fence_handle_t fence;
static int *in, *out, *on_device;

static ze_command_list_handle_t create_list(uint32_t group)
{
    const ze_command_list_desc_t description = {.stype = ZE_STRUCTURE_TYPE_COMMAND_LIST_DESC,
                                                .commandQueueGroupOrdinal = group};
    ze_command_list_handle_t made;
    OK(zeCommandListCreate(context, device, &description, &made));
    return made;
}

static ze_result_t allocate(size_t bytes, void *address)
{
    const ze_device_mem_alloc_desc_t memory = {.stype = ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC};
    return zeMemAllocDevice(context, &memory, bytes, 64, device, address);
}

static void open_device(void)
{
    cr_redirect_stderr();
    use_level_zero_driver();
    ze_driver_handle_t handle;
    uint32_t one = 1;
    OK(zeInit(ZE_INIT_FLAG_GPU_ONLY));
    OK(zeDriverGet(&one, &handle));
    OK(zeDeviceGet(handle, &one, &device));
    OK(zeContextCreate(handle, &(ze_context_desc_t){.stype = ZE_STRUCTURE_TYPE_CONTEXT_DESC},
                       &context));
    const ze_command_queue_desc_t description = {.stype = ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC,
                                                 .ordinal = COMPUTE_GROUP};
    OK(zeCommandQueueCreate(context, device, &description, &queue));
    OK(zeFenceCreate(queue, &(ze_fence_desc_t){.stype = ZE_STRUCTURE_TYPE_FENCE_DESC}, &fence));
    list = create_list(COMPUTE_GROUP);
    const ze_host_mem_alloc_desc_t memory = {.stype = ZE_STRUCTURE_TYPE_HOST_MEM_ALLOC_DESC};
    OK(zeMemAllocHost(context, &memory, BYTES, 64, (void **)&in));
    OK(zeMemAllocHost(context, &memory, BYTES, 64, (void **)&out));
    OK(allocate(BYTES, &on_device));
    in[0] = 7;
}

TestSuite(strictness, .init = open_device);

static ze_result_t copy(void *to, const void *from, size_t bytes)
{
    return zeCommandListAppendMemoryCopy(list, to, from, bytes, NULL, 0, NULL);
}

static void barrier(void)
{
    OK(zeCommandListAppendBarrier(list, NULL, 0, NULL));
}

static void submit(void)
{
    OK(zeCommandListClose(list));
    OK(zeCommandQueueExecuteCommandLists(queue, 1, &list, fence));
}

static void await(void)
{
    OK(zeFenceHostSynchronize(fence, UINT64_MAX));
}

static void start_again(void)
{
    OK(zeCommandListReset(list));
    OK(zeFenceReset(fence));
}

Test(strictness, the_validation_layer_stops_a_bad_call_before_the_driver)
{
    REFUSED(zeCommandListCreate(context, device, NULL, &list), INVALID_NULL_POINTER);
    cr_assert_eq(driver.violations(), 0);
}

Test(strictness, host_and_device_reach_only_their_own_memory)
{
    /* The kernel refuses an address at which the process would fault. */
    int ends[2], own[VALUES];
    cr_assert_eq(pipe(ends), 0);
    cr_assert_eq(write(ends[1], in, BYTES), BYTES);
    cr_assert_eq(write(ends[1], on_device, BYTES), -1);
    cr_assert_eq(read(ends[0], on_device, BYTES), -1);

    REFUSED(copy(own, on_device, BYTES), INVALID_ARGUMENT);
    REFUSED(copy(out, on_device + 1, BYTES), INVALID_ARGUMENT);
    ze_device_properties_t properties = {.stype = ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES,
                                         .type = ZE_DEVICE_TYPE_CPU};
    OK(zeDeviceGetProperties(device, &properties));
    REFUSED(allocate(properties.maxMemAllocSize, &on_device), UNSUPPORTED_SIZE);
    properties.stype = ZE_STRUCTURE_TYPE_DRIVER_PROPERTIES;
    REFUSED(zeDeviceGetProperties(device, &properties), INVALID_ARGUMENT);
    cr_assert_eq(driver.violations(), 4);
}

Test(strictness, work_runs_only_once_submitted_and_awaited)
{
    OK(copy(out, in, BYTES));
    OK(zeCommandQueueSynchronize(queue, UINT64_MAX));
    cr_assert_eq(zeFenceHostSynchronize(fence, 0), ZE_RESULT_NOT_READY);
    REFUSED(zeCommandQueueExecuteCommandLists(queue, 1, &list, fence), INVALID_ARGUMENT);
    submit();
    cr_assert_eq(out[0], 0);
    REFUSED(zeMemFree(context, in), HANDLE_OBJECT_IN_USE);
    REFUSED(zeCommandListReset(list), HANDLE_OBJECT_IN_USE);
    in[0] = 8;
    await();
    cr_assert_eq(out[0], 8);

    /* The fence was not reset. */
    in[0] = 9;
    OK(zeCommandQueueExecuteCommandLists(queue, 1, &list, fence));
    await();
    cr_assert_eq(out[0], 8);
}

Test(strictness, only_a_barrier_orders_commands)
{
    OK(copy(on_device, in, BYTES));
    OK(copy(out, on_device, BYTES));
    submit();
    await();
    cr_assert_eq((unsigned)out[0], 0xA5A5A5A5);

    start_again();
    in[0] = 8;
    OK(copy(on_device, in, BYTES));
    barrier();
    OK(copy(out, on_device, BYTES));
    submit();
    await();
    cr_assert_eq(out[0], 8);
    cr_assert_eq(driver.violations(), 0);
}

Test(strictness, objects_end_in_order_and_once)
{
    REFUSED(zeCommandQueueDestroy(queue), HANDLE_OBJECT_IN_USE);
    REFUSED(zeContextDestroy(context), HANDLE_OBJECT_IN_USE);
    OK(copy(on_device, in, BYTES));
    OK(zeCommandListClose(list));
    OK(zeMemFree(context, on_device));
    REFUSED(zeMemFree(context, on_device), INVALID_ARGUMENT);
    REFUSED(zeCommandQueueExecuteCommandLists(queue, 1, &list, NULL), INVALID_ARGUMENT);
    cr_assert_eq(driver.live_objects(), 6);
}

static ze_result_t build(const uint32_t *words, size_t bytes, ze_module_handle_t *module)
{
    const ze_module_desc_t description = {.stype = ZE_STRUCTURE_TYPE_MODULE_DESC,
                                          .inputSize = bytes,
                                          .pInputModule = (const uint8_t *)words};
    return zeModuleCreate(context, device, &description, module, NULL);
}

static ze_kernel_handle_t create_probe(void)
{
    enum {
        VERSION = 1,
        FIRST_CAPABILITY = 6,
        FLOAT64 = 10
    };
    uint32_t words[4096] = {0}, changed[4096];
    FILE *file = fopen(PROBE, "rb");
    cr_assert_not_null(file);
    const size_t bytes = fread(words, 1, sizeof words, file);
    (void)fclose(file);

    ze_module_handle_t module;
    memcpy(changed, words, sizeof words);
    changed[FIRST_CAPABILITY] = FLOAT64;
    REFUSED(build(changed, bytes, &module), MODULE_BUILD_FAILURE);
    memcpy(changed, words, sizeof words);
    changed[VERSION] = 0x10400;
    REFUSED(build(changed, bytes, &module), MODULE_BUILD_FAILURE);

    OK(build(words, bytes, &module));
    const ze_kernel_desc_t description = {.stype = ZE_STRUCTURE_TYPE_KERNEL_DESC,
                                          .pKernelName = "add"};
    ze_kernel_handle_t kernel;
    OK(zeKernelCreate(module, &description, &kernel));
    return kernel;
}

static ze_result_t launch(ze_command_list_handle_t in_list, ze_kernel_handle_t kernel)
{
    return zeCommandListAppendLaunchKernel(in_list, kernel, &(ze_group_count_t){1, 1, 1}, NULL, 0,
                                           NULL);
}

Test(strictness, a_launch_is_checked_against_the_module)
{
    ze_kernel_handle_t kernel = create_probe();
    ze_kernel_properties_t properties = {.stype = ZE_STRUCTURE_TYPE_KERNEL_PROPERTIES};
    OK(zeKernelGetProperties(kernel, &properties));
    cr_assert_eq(properties.localMemSize, 300 * sizeof(int));

    REFUSED(launch(list, kernel), INVALID_GROUP_SIZE_DIMENSION);
    REFUSED(zeKernelSetGroupSize(kernel, 2 * VALUES, 1, 1), INVALID_GROUP_SIZE_DIMENSION);
    OK(zeKernelSetGroupSize(kernel, VALUES, 1, 1));
    REFUSED(launch(list, kernel), INVALID_ARGUMENT);
    int amount = 10, *own = &amount;
    REFUSED(zeKernelSetArgumentValue(kernel, 0, sizeof own, &own), INVALID_ARGUMENT);
    REFUSED(zeKernelSetArgumentValue(kernel, 1, sizeof own, &own), INVALID_KERNEL_ARGUMENT_SIZE);
    REFUSED(zeKernelSetArgumentValue(kernel, 2, sizeof amount, &amount),
            INVALID_KERNEL_ARGUMENT_INDEX);
    OK(zeKernelSetArgumentValue(kernel, 0, sizeof on_device, &on_device));
    OK(zeKernelSetArgumentValue(kernel, 1, sizeof amount, &amount));
    REFUSED(launch(create_list(COPY_GROUP), kernel), INVALID_COMMAND_LIST_TYPE);

    OK(copy(on_device, in, BYTES));
    barrier();
    OK(launch(list, kernel));
    amount = 20;
    OK(zeKernelSetArgumentValue(kernel, 1, sizeof amount, &amount));
    barrier();
    OK(copy(out, on_device, BYTES));
    submit();
    await();
    cr_assert_eq(out[0], 17);
}
