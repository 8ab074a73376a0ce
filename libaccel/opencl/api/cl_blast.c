#include "libaccel/opencl/api/cl_blast.h"

#include "build_config.h"

#if ACCEL_HAVE_CLBLAST

#include <dlfcn.h>
#include <pthread.h>

static clblast_sgemm *sgemm;
static _Atomic bool failed_to_build;

static void find_sgemm(void)
{
    void *library = dlopen("libclblast.so.1", RTLD_NOW | RTLD_LOCAL);
    if (library)
        sgemm = (__typeof__(sgemm))dlsym(library, "CLBlastSgemm");
}

const char *clblast_load(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_sgemm);
    if (failed_to_build)
        return "CLBlast's kernels failed to build";
    return sgemm ? NULL : "libclblast.so.1 could not be loaded";
}

cl_int clblast_multiply(cl_command_queue *queue, const matrix_product *shape, cl_mem left,
                        cl_mem right, cl_mem out, cl_event *done)
{
    /* CLBlast's program cache throws an exception if two threads compile the same program. */
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    const size_t rights = (size_t)shape->right_count, lefts = (size_t)shape->left_count;
    pthread_mutex_lock(&lock);
    /* This is the layout that CLBlast's kernel uses, so it needs no transposing. */
    const cl_int status = sgemm(BLAS_COLUMN_MAJOR, BLAS_AS_GIVEN, BLAS_TRANSPOSED, rights, lefts,
                                (size_t)shape->depth, 1, right, 0, rights, left, 0, lefts, 0, out,
                                0, rights, queue, done);
    pthread_mutex_unlock(&lock);
    if (status == CL_BUILD_PROGRAM_FAILURE)
        failed_to_build = true;
    return status;
}

#else

const char *clblast_load(void)
{
    return "this libaccel was built without CLBlast";
}

cl_int clblast_multiply(cl_command_queue *queue, const matrix_product *shape, cl_mem left,
                        cl_mem right, cl_mem out, cl_event *done)
{
    (void)queue, (void)shape, (void)left, (void)right, (void)out, (void)done;
    return CL_INVALID_OPERATION;
}

#endif
