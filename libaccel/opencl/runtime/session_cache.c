#include "libaccel/opencl/runtime/session_cache.h"

#include "libaccel/opencl/runtime/loader.h"

#include <stdatomic.h>

static bool same_settings(session_settings a, session_settings b)
{
    return a.max_buffer == b.max_buffer && a.max_memory == b.max_memory &&
           a.gpu_kernels == b.gpu_kernels && a.route == b.route;
}

/* A session cannot be reused after a fork, or after the device has failed in any other session. */
static bool is_reusable(const device_session *s)
{
    if (drivers_are_inherited())
        return false;
    program_holder *holder = s->device->holder;
    pthread_mutex_lock(&holder->lock);
    const bool current = holder->current == s->program;
    pthread_mutex_unlock(&holder->lock);
    return current;
}

static void discard(device_session *s)
{
    device_close(&(job){.session = s}, ACCEL_OK);
}

accel_status session_begin(job *j, const offload_device *device, session_settings settings,
                           session_cache *cache)
{
    device_session *s = cache ? atomic_exchange(cache, NULL) : NULL;
    if (s && s->device == device && same_settings(s->settings, settings) && is_reusable(s)) {
        s->compile_seconds = s->copy_seconds = s->kernel_seconds = 0;
        s->bytes_sent = s->bytes_fetched = s->launches = 0;
        j->session = s;
        return ACCEL_OK;
    }
    discard(s);
    TRY(device_open(j, device));
    s = j->session;
    s->settings = settings;
    if (settings.max_buffer)
        s->largest_buffer = min(s->largest_buffer, settings.max_buffer);
    if (settings.max_memory)
        s->free_bytes = min(s->free_bytes, settings.max_memory);
    s->is_gpu |= settings.gpu_kernels;
    return ACCEL_OK;
}

void session_end(job *j, accel_status outcome, session_cache *cache)
{
    if (cache && outcome == ACCEL_OK)
        j->session = atomic_exchange(cache, j->session);
    device_close(j, outcome);
}

accel_status session_restart(job *j)
{
    const offload_device *device = j->session->device;
    const session_settings settings = j->session->settings;
    device_close(j, ACCEL_OK);
    return session_begin(j, device, settings, NULL);
}

void session_cache_clear(session_cache *cache)
{
    discard(atomic_exchange(cache, NULL));
}
