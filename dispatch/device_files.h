/* Looks in /dev for the files through which drivers reach GPUs. This is far cheaper than loading a
 * driver. */
#ifndef ACCEL_DISPATCH_DEVICE_FILES_H
#define ACCEL_DISPATCH_DEVICE_FILES_H

#include <stdbool.h>
#include <stddef.h>

/* Whether /dev has any GPU's file. Only the first call searches. */
bool has_gpu_device_file(void);

/* Whether /dev has this file now. */
bool has_device_file(const char *name);
/* Under WSL2, every GPU is reached through /dev/dxg and its Windows driver. */
bool is_wsl2(void);

/* Writes a message if the device files are missing or inaccessible, or else "". */
void explain_device_files(char *text, size_t bytes);

#endif
