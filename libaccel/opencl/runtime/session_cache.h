/* Keeps a session open between calls, so that the next call on the same data finds that data
 * already on the device. A session in a cache is *idle*. Idle sessions are closed, oldest first,
 * when a call needs their memory, and when together they would hold over a quarter of a device's.
 */
#ifndef ACCEL_OPENCL_RUNTIME_SESSION_CACHE_H
#define ACCEL_OPENCL_RUNTIME_SESSION_CACHE_H

#include "libaccel/opencl/runtime/runtime.h"

/* Holds a session between calls, or null. A call takes the session out for as long as it runs, so
 * threads may share a cache, and a call that finds it empty opens its own. Clear a cache before it
 * is moved or freed. */
typedef _Atomic(device_session *) session_cache;

/* Like device_open(), but reuses the cached session if it is still valid, and has the same device
 * and settings. `cache` may be null. */
accel_status session_begin(job *j, const offload_device *device, session_settings settings,
                           session_cache *cache);
/* Like device_close(), but after a success it puts a session that keeps any buffers in the cache,
 * if there is one. After a success, all commands must be complete. */
void session_end(job *j, accel_status outcome, session_cache *cache);
/* Replaces the job's session by an empty one. */
accel_status session_restart(job *j);

void session_cache_clear(session_cache *cache);
/* Closes a device's idle sessions until they hold at most this many bytes. */
void session_cache_evict(const offload_device *device, int64_t max_bytes);

#endif
