/* Sessions that outlast a call, so that the next one on the same data finds it on the device. */
#ifndef ACCEL_OPENCL_RUNTIME_SESSION_CACHE_H
#define ACCEL_OPENCL_RUNTIME_SESSION_CACHE_H

#include "libaccel/opencl/runtime/runtime.h"

/* Holds a session between calls, or null. A call takes the session out for as long as it runs, so
 * threads may share a spot, and a call that finds it empty opens its own. */
typedef _Atomic(device_session *) parking_spot;

/* As device_open(), but resumes the spot's session if that is sound, and has this device and these
 * settings. `spot` may be null. */
accel_status session_begin(job *j, const offload_device *device, session_settings settings,
                           parking_spot *spot);
/* As device_close(), but parks the session after a success. */
void session_end(job *j, accel_status outcome, parking_spot *spot);
/* Replaces the job's session by an empty one. */
accel_status session_restart(job *j);

void parking_clear(parking_spot *spot);

#endif
