/* The files in /dev through which drivers reach GPUs. Looking costs far less than loading one. */
#ifndef ACCEL_DEVICE_FILES_H
#define ACCEL_DEVICE_FILES_H

#include <stdbool.h>
#include <stddef.h>

/* Looks once for the process. */
bool has_gpu_device_file(void);

/* Writes why those files keep a GPU from this process, or "". */
void explain_device_files(char *text, size_t bytes);

#endif
