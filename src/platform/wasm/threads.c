/* A browser starts a worker only once the page's code has returned. So the host starts them
 * beforehand, and each runs one thread after another. */
#include "platform/threads.h"

#include "platform/processor.h"
#include "platform/wasm/host.h"

#include <stdalign.h>
#include <stdlib.h>

enum { STACK_BYTES = 1 << 20, STACK_ALIGNMENT = 16 };
enum { STARTING, FREE, TAKEN, RUNNING, ENDED };

/* Its stack lies before it, and its thread-local storage after it. */
typedef struct worker {
    alignas(STACK_ALIGNMENT) atomic_int state;
    struct worker *next;
    void *(*function)(void *), *argument;
} worker;

static worker *_Atomic workers;
static _Thread_local worker *current;

void __wasm_init_tls(void *storage); // NOLINT(bugprone-reserved-identifier,cert-dcl*)

void futex_wait(atomic_int *word, int expected, double seconds) {
    if (current)
        __builtin_wasm_memory_atomic_wait32((int *)word, expected,
                                            seconds < 0 ? -1 : (long long)(seconds * 1e9));
}

void futex_wake(atomic_int *word, uint32_t count) {
    __builtin_wasm_memory_atomic_notify((int *)word, count);
}

static void set_state(worker *w, int state) {
    atomic_store(&w->state, state);
    futex_wake(&w->state, UINT32_MAX);
}

static void await_state(worker *w, int wanted) {
    for (int state; (state = atomic_load(&w->state)) != wanted;)
        futex_wait(&w->state, state, -1);
}

void *host_create_worker(void) {
    size_t locals = (__builtin_wasm_tls_size() / STACK_ALIGNMENT + 1) * STACK_ALIGNMENT;
    char *stack = aligned_alloc(STACK_ALIGNMENT, STACK_BYTES + sizeof(worker) + locals);
    if (!stack)
        return NULL;
    worker *w = (worker *)(stack + STACK_BYTES);
    *w = (worker){STARTING, workers};
    workers = w;
    return w;
}

void host_serve(void *reserved) {
    worker *w = reserved;
    __wasm_init_tls(w + 1);
    current = w;
    set_state(w, FREE);
    host_worker_is_ready();
    for (;; set_state(w, ENDED)) {
        await_state(w, RUNNING);
        w->function(w->argument);
    }
}

bool os_start_thread(os_thread *thread, void *(*function)(void *), void *argument) {
    worker *w = workers;
    while (w && !atomic_compare_exchange_strong(&w->state, &(int){FREE}, TAKEN))
        w = w->next;
    if (!w)
        return false;
    w->function = function;
    w->argument = argument;
    thread->handle = (uintptr_t)w;
    set_state(w, RUNNING);
    return true;
}

void os_join_thread(os_thread thread) {
    worker *w = (worker *)thread.handle;
    await_state(w, ENDED);
    set_state(w, FREE);
}

bool os_is_current_thread(os_thread thread) {
    return (worker *)thread.handle == current;
}

void os_yield(void) {
}

void os_migrate_thread(os_thread thread) {
    (void)thread;
}

void os_pin_thread(const uint64_t *words, size_t bytes) {
    (void)words, (void)bytes;
}

int os_usable_cores(void) {
    int count = 1;
    for (const worker *w = workers; w; w = w->next)
        count += w->state != STARTING;
    return count;
}
