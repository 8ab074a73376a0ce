/* CLBlast's matrix product, found at run time. */
#ifndef ACCEL_OPENCL_API_CL_BLAST_H
#define ACCEL_OPENCL_API_CL_BLAST_H

#include "libaccel/opencl/api/cl_loader.h"
#include "libaccel/opencl/runtime/runtime.h"

/* Returns null, or why there is no usable CLBlast. */
const char *clblast_load(void);

/* Starts a product on the buffers that `shape` names, and returns CLBlast's status. */
cl_int clblast_multiply(cl_command_queue *queue, const matrix_product *shape, cl_mem left,
                        cl_mem right, cl_mem out, cl_event *done);

#endif
