/* Sessions that outlast a call, so that the next one on the same data finds it on the device. */
#ifndef ACCEL_OPENCL_RUNTIME_SESSION_CACHE_H
#define ACCEL_OPENCL_RUNTIME_SESSION_CACHE_H

#include "libaccel/opencl/runtime/runtime.h"

/* Holds a session between calls, or null. A call takes the session out for as long as it runs, so
 * threads may share a cache, and a call that finds it empty opens its own. */
typedef _Atomic(device_session *) session_cache;

/* As device_open(), but resumes the cache's session if that is sound, and has this device and these
 * settings. `cache` may be null. */
accel_status session_begin(job *j, const offload_device *device, session_settings settings,
                           session_cache *cache);
/* As device_close(), but parks the session after a success. */
void session_end(job *j, accel_status outcome, session_cache *cache);
/* Replaces the job's session by an empty one. */
accel_status session_restart(job *j);

void session_cache_clear(session_cache *cache);

#endif
