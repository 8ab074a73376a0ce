/* The files in /dev through which drivers reach GPUs. Looking costs far less than loading one. */
#ifndef ACCEL_DISPATCH_DEVICE_FILES_H
#define ACCEL_DISPATCH_DEVICE_FILES_H

#include <stdbool.h>
#include <stddef.h>

/* Looks once for the process. */
bool has_gpu_device_file(void);

/* Whether /dev has this file now. */
bool has_device_file(const char *name);
/* There, every GPU is reached through /dev/dxg and its driver in Windows. */
bool is_wsl2(void);

/* Writes why those files keep a GPU from this process, or "". */
void explain_device_files(char *text, size_t bytes);

#endif
