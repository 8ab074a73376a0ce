/* How many cores the system lets this process use. */
#ifndef ACCEL_CPU_CORES_H
#define ACCEL_CPU_CORES_H

/* The cores in the calling thread's affinity mask, or the CPU quota if that is lower. */
int cores_usable(void);

/* The lowest quota of the process's control groups and their ancestors, rounded up to whole cores;
 * INT_MAX for none. `root` is the folder that holds proc/ and sys/. */
int cores_in_quota(const char *root);

#endif
