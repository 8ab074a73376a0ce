#include "libaccel/cpu/pool.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <time.h>

/* Idle workers spin just long enough to cover the serial steps between a fit's loops. */
#define SPIN_SECONDS 200e-6
#define YIELD_AFTER_SECONDS 10e-6
#define WAIT_NANOSECONDS 50000000

/* One parallel loop. Each thread in it holds a worker slot, and passes that number to its tasks. */
typedef struct loop {
    job *job;
    void (*task)(void *, int64_t, int);
    void *work;
    int64_t count;
    int slots, slots_used; /* worker slots; the caller has slot 0 */
    int budget;
    uint64_t slot_bits[POOL_MAX_THREADS / 64]; /* set for each slot in use */
    struct loop *next;
    struct loop *outer; /* the enclosing loop on the calling thread, if any */
    _Atomic int working;
    _Alignas(64) _Atomic int64_t next_task;
} loop;

typedef struct {
    pthread_mutex_t lock;
    pthread_cond_t work_available, finished;
    loop *loops;
    int threads, sleeping, slots_used;
    _Alignas(64) _Atomic unsigned wakeups;
    _Alignas(64) _Atomic int busy; /* callers, and workers that hold a slot */
} pool_state;

#define EMPTY_POOL                               \
    {.lock = PTHREAD_MUTEX_INITIALIZER,          \
     .work_available = PTHREAD_COND_INITIALIZER, \
     .finished = PTHREAD_COND_INITIALIZER}

static pool_state pool = EMPTY_POOL;
static _Thread_local int calls_entered;
static _Thread_local loop *own_loop; /* the innermost loop that this thread has started */

static void cpu_relax(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

/* One iteration of a spin-wait that began at `start`. Returns whether to keep spinning. After a
 * short time it yields the core, because other processes may need it: each process of a process
 * pool assumes that it has every core. */
static bool spin_once(double start)
{
    const double spent = seconds_now() - start;
    if (spent < YIELD_AFTER_SECONDS)
        cpu_relax();
    else
        sched_yield();
    return spent < SPIN_SECONDS;
}

/* The lock is held for nanoseconds, so sleeping on it at once would cost more than the wait. */
static void lock_pool(void)
{
    for (int attempt = 0; attempt < 200; attempt++, cpu_relax())
        if (pthread_mutex_trylock(&pool.lock) == 0)
            return;
    pthread_mutex_lock(&pool.lock);
}

/* If too many threads are busy, stops counting this one and returns true. The compare-and-swap
 * makes sure that no more workers leave than necessary. */
static bool leave_if_over_budget(const loop *l)
{
    for (int busy = pool.busy; busy > l->budget;)
        if (atomic_compare_exchange_weak(&pool.busy, &busy, busy - 1))
            return true;
    return false;
}

/* Runs the loop's tasks until none is left. Returns true if the worker left early to meet the
 * budget, and so no longer counts as busy. */
static bool work_on(loop *l, int worker)
{
    while (!job_should_stop(l->job, worker)) {
        if (worker > 0 && leave_if_over_budget(l))
            return true;
        const int64_t index = atomic_fetch_add_explicit(&l->next_task, 1, memory_order_relaxed);
        if (index >= l->count)
            break;
        l->task(l->work, index, worker);
    }
    return false;
}

/* How many more workers the loop can use now. Call this and the next three with the lock held. */
static int workers_wanted(const loop *l)
{
    if (l->next_task >= l->count || l->job->cancelled)
        return 0;
    return (int)max(0, min(l->slots - l->slots_used, l->budget - pool.busy));
}

static int acquire_slot(loop *l)
{
    int word = 0;
    while (!~l->slot_bits[word])
        word++;
    const int bit = __builtin_ctzll(~l->slot_bits[word]);
    l->slot_bits[word] |= UINT64_C(1) << bit;
    l->slots_used++;
    pool.slots_used++;
    l->working++;
    pool.busy++;
    return 64 * word + bit;
}

static void release_slot(loop *l, int worker)
{
    l->slot_bits[worker / 64] &= ~(UINT64_C(1) << worker % 64);
    l->slots_used--;
    pool.slots_used--;
    /* The loop lives on its caller's stack, and may be gone right after this. */
    if (--l->working == 0)
        pthread_cond_broadcast(&pool.finished);
}

static void wait_for_work(bool spin)
{
    const unsigned seen = pool.wakeups;
    if (spin) {
        pthread_mutex_unlock(&pool.lock);
        const double start = seconds_now();
        while (pool.wakeups == seen && spin_once(start))
            continue;
        lock_pool();
    }
    pool.sleeping++;
    if (pool.wakeups == seen)
        pthread_cond_wait(&pool.work_available, &pool.lock);
    pool.sleeping--;
}

static void *worker_main(void *unused)
{
    lock_pool();
    /* Spinning uses a core too, so a worker spins only if its last loop's budget allows it. */
    for (int budget = 0;;) {
        loop *l = pool.loops;
        while (l && !workers_wanted(l))
            l = l->next;
        if (!l) {
            wait_for_work(pool.busy < budget);
            continue;
        }
        budget = l->budget;
        const int worker = acquire_slot(l);
        pthread_mutex_unlock(&pool.lock);
        if (!work_on(l, worker))
            pool.busy--;
        lock_pool();
        release_slot(l, worker);
    }
    return unused;
}

/* A forked child has none of the threads, and their lock may have been held. If a callback forked
 * during a loop, the tasks that they had begun will never end, so that job is cancelled. */
static void reset_after_fork(void)
{
    pool = (pool_state)EMPTY_POOL;
    pool.busy = calls_entered > 0;
    for (loop *l = own_loop; l; l = l->outer)
        if (atomic_exchange(&l->working, 0) > 0)
            l->job->cancelled = true;
}

__attribute__((constructor)) static void register_fork_handler(void)
{
    (void)pthread_atfork(NULL, NULL, reset_after_fork);
}

static void start_threads(int wanted)
{
    /* Signals belong to the application's threads. */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    for (pthread_t thread; pool.threads < wanted; pool.threads++) {
        if (pthread_create(&thread, NULL, worker_main, NULL) != 0)
            break;
        pthread_detach(thread);
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

/* Wakes or starts as many workers as the loops can use, and releases the lock. */
static void wake_workers(void)
{
    int wanted = 0, budget = 0;
    for (const loop *l = pool.loops; l; l = l->next) {
        wanted += workers_wanted(l);
        budget = (int)max(budget, l->budget);
    }
    wanted = (int)min(wanted, budget - pool.busy);
    int missing = 0;
    if (wanted > 0) {
        const int needed = (int)min(pool.slots_used + wanted, budget - 1);
        if (pool.threads < needed)
            start_threads(needed);
        pool.wakeups++;
        missing = wanted - (int)max(0, pool.threads - pool.sleeping - pool.slots_used);
    }
    pthread_mutex_unlock(&pool.lock);
    for (int i = 0; i < missing; i++)
        pthread_cond_signal(&pool.work_available);
}

static void start_loop(loop *l)
{
    lock_pool();
    l->next = pool.loops;
    pool.loops = l;
    wake_workers();
}

/* Stops more workers from joining the loop, and waits for those that are in it. */
static void finish_loop(loop *l)
{
    lock_pool();
    loop **link = &pool.loops;
    while (*link && *link != l)
        link = &(*link)->next;
    if (*link)
        *link = l->next;
    pthread_mutex_unlock(&pool.lock);

    for (const double end = seconds_now() + SPIN_SECONDS; l->working && seconds_now() < end;)
        cpu_relax();
    if (!l->working)
        return;
    lock_pool();
    /* Keep polling the cancel callback: only this thread may, and the others' tasks may be long. */
    while (l->working) {
        struct timespec until;
        clock_gettime(CLOCK_MONOTONIC, &until);
        until.tv_nsec += WAIT_NANOSECONDS;
        until.tv_sec += until.tv_nsec / 1000000000;
        until.tv_nsec %= 1000000000;
        (void)pthread_cond_clockwait(&pool.finished, &pool.lock, CLOCK_MONOTONIC, &until);
        pthread_mutex_unlock(&pool.lock);
        (void)job_should_stop(l->job, 0);
        lock_pool();
    }
    pthread_mutex_unlock(&pool.lock);
}

void pool_enter(void)
{
    if (calls_entered++ == 0)
        pool.busy++;
}

void pool_leave(void)
{
    if (--calls_entered > 0)
        return;
    pool.busy--;
    lock_pool();
    wake_workers();
}

void pool_run(job *j, int64_t count, void (*task)(void *, int64_t, int), void *work)
{
    loop l = {
        .job = j, .task = task, .work = work, .count = count, .slots_used = 1, .slot_bits = {1}};
    l.slots = job_workers(j, count, 1);
    l.budget = j->thread_budget ? j->thread_budget : POOL_MAX_THREADS;
    if (l.slots == 1) {
        (void)work_on(&l, 0);
        return;
    }
    const double start = seconds_now();
    l.outer = own_loop;
    own_loop = &l;
    start_loop(&l);
    (void)work_on(&l, 0);
    finish_loop(&l);
    own_loop = l.outer;
    j->shared_seconds += seconds_now() - start;
    j->shared_loops++;
}
