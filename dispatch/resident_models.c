#include "dispatch/resident_models.h"

#include "libaccel/model/fingerprint.h"

#include <pthread.h>

enum {
    /* The runtime limits the memory that they hold, so this only has to be enough. */
    MAX_RESIDENT_MODELS = 64
};

typedef struct {
    session_cache cache; /* first, so that its address is the slot's */
    const offload_device *device;
    uint64_t fingerprint;
    const accel_forest *forest; /* whose trees it was last used for, or null */
    int64_t last_use;
    bool in_use;
} model_slot;

/* Guards everything below but the slots' caches. It is never held while a driver is called. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static model_slot slots[MAX_RESIDENT_MODELS];
static int64_t uses;
static accel_forest *forests;

static void acquire_lock(void)
{
    pthread_mutex_lock(&lock);
}

static void release_lock(void)
{
    pthread_mutex_unlock(&lock);
}

/* A forked child may still load and free forests. */
__attribute__((constructor)) static void register_fork_handlers(void)
{
    (void)pthread_atfork(acquire_lock, release_lock, release_lock);
}

/* Returns the forest whose trees the ensemble views, whole and in the same way, or null. */
static accel_forest *find_forest(const accel_ensemble *e)
{
    acquire_lock();
    accel_forest *forest = forests;
    while (forest && forest->ensemble.trees != e->trees)
        forest = forest->next;
    release_lock();
    const accel_ensemble *own = forest ? &forest->ensemble : NULL;
    return own && e->tree_count == own->tree_count && e->layout == own->layout && !e->reader &&
                   values_per_node(e) == values_per_node(own)
               ? forest
               : NULL;
}

/* A slot whose session the runtime has closed counts as never used. */
static int64_t last_use_of(const model_slot *slot)
{
    return slot->cache ? slot->last_use : 0;
}

/* Returns the free slot that has the model, or else the one that was least recently used. */
static model_slot *choose_slot(const offload_device *device, uint64_t fingerprint)
{
    model_slot *oldest = NULL;
    for (model_slot *slot = slots; slot < slots + MAX_RESIDENT_MODELS; slot++) {
        if (slot->in_use)
            continue;
        if (slot->cache && slot->device == device && slot->fingerprint == fingerprint)
            return slot;
        if (!oldest || last_use_of(slot) < last_use_of(oldest))
            oldest = slot;
    }
    return oldest;
}

accel_status resident_model_claim(job *j, const offload_device *device, const accel_ensemble *e,
                                  uint64_t *fingerprint, session_cache **cache)
{
    accel_forest *forest = find_forest(e);
    uint64_t trees_hash = forest ? forest->trees_hash : 0;
    if (!trees_hash) {
        TRY(ensemble_hash_trees(j, e, &trees_hash));
        if (forest)
            forest->trees_hash = trees_hash;
    }
    *fingerprint = ensemble_fingerprint(e, trees_hash);
    acquire_lock();
    model_slot *slot = choose_slot(device, *fingerprint);
    if (slot) {
        slot->device = device;
        slot->fingerprint = *fingerprint;
        slot->forest = forest;
        slot->last_use = ++uses;
        slot->in_use = true;
    }
    release_lock();
    *cache = slot ? &slot->cache : NULL;
    return ACCEL_OK;
}

void resident_model_release(session_cache *cache)
{
    if (!cache)
        return;
    acquire_lock();
    ((model_slot *)cache)->in_use = false;
    release_lock();
}

/* Clears the free slots of one forest, or all of them if it is null. */
static void clear_slots(const accel_forest *forest)
{
    for (model_slot *slot = slots; slot < slots + MAX_RESIDENT_MODELS; slot++) {
        acquire_lock();
        const bool clears = !slot->in_use && (!forest || slot->forest == forest);
        if (clears) {
            slot->in_use = true;
            slot->forest = NULL;
        }
        release_lock();
        if (clears) {
            session_cache_clear(&slot->cache);
            resident_model_release(&slot->cache);
        }
    }
}

void resident_models_clear(void)
{
    clear_slots(NULL);
}

void resident_models_add_forest(const accel_forest *forest)
{
    if (forest->is_listed)
        return;
    /* The lock guards these fields, so threads may share the forest as if it were constant. */
    accel_forest *added = (accel_forest *)forest;
    acquire_lock();
    if (!added->is_listed) {
        added->next = forests;
        if (forests)
            forests->previous = added;
        forests = added;
        added->is_listed = true;
    }
    release_lock();
}

void resident_models_remove_forest(accel_forest *forest)
{
    if (!forest->is_listed)
        return;
    acquire_lock();
    *(forest->previous ? &forest->previous->next : &forests) = forest->next;
    if (forest->next)
        forest->next->previous = forest->previous;
    release_lock();
    if (forest->trees_hash)
        clear_slots(forest);
}
