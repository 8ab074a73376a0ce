#include "libaccel/cpu/pool.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <time.h>
#include <unistd.h>

/* Long enough to bridge the serial steps between a fit's loops, and no longer. */
#define SPIN_SECONDS 200e-6
#define WAIT_NANOSECONDS 50000000

typedef struct loop {
    job *job;
    void (*task)(void *, int64_t, int);
    void *work;
    int64_t count;
    int seats, seated; /* for workers, the caller being number 0 */
    struct loop *next;
    _Atomic int working;
    _Alignas(64) _Atomic int64_t next_task;
} loop;

typedef struct {
    pthread_mutex_t lock;
    pthread_cond_t posted, finished;
    loop *loops;
    int threads, sleeping;
    _Alignas(64) _Atomic unsigned postings;
} pool_state;

#define EMPTY_POOL                       \
    {.lock = PTHREAD_MUTEX_INITIALIZER,  \
     .posted = PTHREAD_COND_INITIALIZER, \
     .finished = PTHREAD_COND_INITIALIZER}

static pool_state pool = EMPTY_POOL;

static void relax(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

/* The lock is held for nanoseconds, so sleeping on it at once would cost more than the wait. */
static void lock_pool(void)
{
    for (int attempt = 0; attempt < 200; attempt++, relax())
        if (pthread_mutex_trylock(&pool.lock) == 0)
            return;
    pthread_mutex_lock(&pool.lock);
}

static void work_on(loop *l, int worker)
{
    while (!job_should_stop(l->job, worker)) {
        const int64_t index = atomic_fetch_add_explicit(&l->next_task, 1, memory_order_relaxed);
        if (index >= l->count)
            return;
        l->task(l->work, index, worker);
    }
}

/* Called and left with the lock held. */
static void await_posting(void)
{
    const unsigned seen = pool.postings;
    pthread_mutex_unlock(&pool.lock);
    for (const double end = seconds_now() + SPIN_SECONDS;
         pool.postings == seen && seconds_now() < end;)
        relax();
    lock_pool();
    pool.sleeping++;
    if (pool.postings == seen)
        pthread_cond_wait(&pool.posted, &pool.lock);
    pool.sleeping--;
}

static void *serve(void *unused)
{
    lock_pool();
    for (;;) {
        loop *l = pool.loops;
        while (l && (l->seated == l->seats || l->next_task >= l->count))
            l = l->next;
        if (!l) {
            await_posting();
            continue;
        }
        const int worker = l->seated++;
        l->working++;
        pthread_mutex_unlock(&pool.lock);
        work_on(l, worker);
        /* The loop lives on its caller's stack, and may be gone right after this. */
        const bool last = --l->working == 0;
        lock_pool();
        if (last)
            pthread_cond_broadcast(&pool.finished);
    }
    return unused;
}

/* A forked child has none of the threads, and their lock may have been held. */
static void forget_threads(void)
{
    pool = (pool_state)EMPTY_POOL;
}

static void watch_forks(void)
{
    (void)pthread_atfork(NULL, NULL, forget_threads);
}

static void start_threads(int wanted)
{
    /* Signals belong to the application's threads. */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    for (pthread_t thread; pool.threads < wanted; pool.threads++) {
        if (pthread_create(&thread, NULL, serve, NULL) != 0)
            break;
        pthread_detach(thread);
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

static void post(loop *l)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    lock_pool();
    if (pool.threads < l->seats - 1)
        start_threads(l->seats - 1);
    l->next = pool.loops;
    pool.loops = l;
    pool.postings++;
    const int awake = pool.threads - pool.sleeping, missing = l->seats - 1 - (l->next ? 0 : awake);
    pthread_mutex_unlock(&pool.lock);
    for (int i = 0; i < missing; i++)
        pthread_cond_signal(&pool.posted);
}

static void withdraw(loop *l)
{
    lock_pool();
    loop **link = &pool.loops;
    while (*link && *link != l)
        link = &(*link)->next;
    if (*link)
        *link = l->next;
    pthread_mutex_unlock(&pool.lock);

    for (const double end = seconds_now() + SPIN_SECONDS; l->working && seconds_now() < end;)
        relax();
    if (!l->working)
        return;
    lock_pool();
    /* Only this thread can learn that the job is cancelled, and the others may be in long tasks. */
    while (l->working) {
        struct timespec until;
        clock_gettime(CLOCK_MONOTONIC, &until);
        until.tv_nsec += WAIT_NANOSECONDS;
        until.tv_sec += until.tv_nsec / 1000000000;
        until.tv_nsec %= 1000000000;
        if (pthread_cond_clockwait(&pool.finished, &pool.lock, CLOCK_MONOTONIC, &until) == 0)
            continue;
        pthread_mutex_unlock(&pool.lock);
        (void)job_should_stop(l->job, 0);
        lock_pool();
    }
    pthread_mutex_unlock(&pool.lock);
}

void pool_run(job *j, int64_t count, void (*task)(void *, int64_t, int), void *work)
{
    loop l = {.job = j, .task = task, .work = work, .count = count, .seated = 1};
    l.seats = job_workers(j, count, 1);
    if (l.seats == 1) {
        work_on(&l, 0);
        return;
    }
    post(&l);
    work_on(&l, 0);
    withdraw(&l);
}

int pool_usable_cores(void)
{
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0)
        return CPU_COUNT(&allowed);
    return (int)greatest(1, sysconf(_SC_NPROCESSORS_ONLN));
}
