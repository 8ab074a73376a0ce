#include "libaccel/opencl/runtime/session_cache.h"

#include "libaccel/opencl/runtime/loader.h"

#include <stdatomic.h>

/* Guards the list of idle sessions, and every change to a cache. A forked child never takes it. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static device_session *newest_idle;

static void unlink_idle(device_session *s)
{
    device_session **link = &newest_idle;
    while (*link != s)
        link = &(*link)->older;
    *link = s->older;
    *s->cache = NULL;
}

/* Returns the session that the cache held, and puts `s` there. Either may be null. */
static device_session *exchange(session_cache *cache, device_session *s)
{
    if (!s && !*cache)
        return NULL;
    if (drivers_are_inherited())
        return atomic_exchange(cache, s);
    pthread_mutex_lock(&lock);
    device_session *held = *cache;
    if (held)
        unlink_idle(held);
    if (s) {
        s->cache = cache;
        s->older = newest_idle;
        *cache = newest_idle = s;
    }
    pthread_mutex_unlock(&lock);
    return held;
}

static int64_t bytes_held(const device_session *s)
{
    return s->total_bytes - s->free_bytes;
}

/* Takes out the newest session that exceeds the limit together with the newer ones. */
static device_session *take_excess(const offload_device *device, int64_t max_bytes)
{
    pthread_mutex_lock(&lock);
    device_session *s = newest_idle;
    for (; s; s = s->older)
        if (s->device == device && (max_bytes -= bytes_held(s)) < 0)
            break;
    if (s)
        unlink_idle(s);
    pthread_mutex_unlock(&lock);
    return s;
}

void session_cache_evict(const offload_device *device, int64_t max_bytes)
{
    for (device_session *s; (s = take_excess(device, max_bytes));)
        device_close(s, ACCEL_OK);
}

/* A session cannot be reused after a fork, or after the device has failed in any other session. */
static bool is_reusable(const device_session *s)
{
    if (drivers_are_inherited())
        return false;
    program_holder *holder = s->program->holder;
    pthread_mutex_lock(&holder->lock);
    const bool current = holder->current == s->program;
    pthread_mutex_unlock(&holder->lock);
    return current;
}

accel_status session_begin(job *j, const offload_device *device, session_settings settings,
                           session_cache *cache)
{
    device_session *s = cache ? exchange(cache, NULL) : NULL;
    if (s && s->device == device && same_session_settings(s->settings, settings) &&
        is_reusable(s)) {
        j->session = s;
        return device_resume(j);
    }
    device_close(s, ACCEL_OK);
    return device_open(j, device, settings);
}

void session_end(job *j, accel_status outcome, session_cache *cache)
{
    device_session *s = j->session;
    j->session = NULL;
    if (!s || drivers_are_inherited()) {
        device_close(s, outcome);
        return;
    }
    const offload_device *device = s->device;
    if (cache && outcome == ACCEL_OK && s->kept_buffers) {
        device_suspend(s);
        const int64_t room = s->total_bytes / 4 - bytes_held(s);
        device_close(exchange(cache, NULL), ACCEL_OK);
        session_cache_evict(device, room);
        s = exchange(cache, s);
    }
    device_close(s, outcome);
    if (outcome == ACCEL_DEVICE_FAILURE)
        session_cache_evict(device, -1);
}

accel_status session_restart(job *j)
{
    TRY(device_finish(j));
    device_session *s = j->session;
    const offload_device *device = s->device;
    const session_settings settings = s->settings;
    const device_counts counts = s->counts;
    j->session = NULL;
    device_close(s, ACCEL_OK);
    TRY(device_open(j, device, settings));
    j->session->counts = counts;
    return ACCEL_OK;
}

void session_cache_clear(session_cache *cache)
{
    device_close(exchange(cache, NULL), ACCEL_OK);
}
