/* Our declarations of OpenCL and CLBlast, against their own headers. A type that differs is a
 * conflicting typedef, and does not compile. */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl_ext.h>
#include <criterion/criterion.h>
#if __has_include(<clblast_c.h>)
#include <clblast_c.h>
#endif

/* This must follow them. */
// clang-format off
#include "libaccel/opencl/api/cl_api.h"
// clang-format on

TestSuite(declarations, .init = NULL);

Test(declarations, constants_have_the_values_of_khronos)
{
#define CHECK_CONSTANT(name, value) cr_expect_eq(CL_##name, value, #name);
    OPENCL_CONSTANTS(CHECK_CONSTANT)
    cr_expect_eq(EVERY_DEVICE_TYPE, CL_DEVICE_TYPE_ALL);
}

Test(declarations, functions_have_the_types_of_khronos)
{
#define CHECK_FUNCTION(result, name, ...) \
    cr_expect(__builtin_types_compatible_p(__typeof__(cl##name), result(__VA_ARGS__)), #name);
    OPENCL_FUNCTIONS(CHECK_FUNCTION)
}

#if __has_include(<clblast_c.h>)
Test(declarations, the_product_is_clblasts)
{
    cr_expect(__builtin_types_compatible_p(__typeof__(CLBlastSgemm), clblast_sgemm));
    cr_expect_eq((int)BLAS_COLUMN_MAJOR, (int)CLBlastLayoutColMajor);
    cr_expect_eq((int)BLAS_AS_GIVEN, (int)CLBlastTransposeNo);
    cr_expect_eq((int)BLAS_TRANSPOSED, (int)CLBlastTransposeYes);
}
#endif
