/* What the module's host gives it and calls. js/src/module.ts is the other side. */
#ifndef LINNET_PLATFORM_WASM_HOST_H
#define LINNET_PLATFORM_WASM_HOST_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define HOST_IMPORT(name) __attribute__((import_module("env"), import_name(name)))
#define HOST_EXPORT(name) __attribute__((export_name(name)))

/* Since 1970, and never going back. */
HOST_IMPORT("milliseconds") double host_milliseconds(void);

HOST_IMPORT("worker_is_ready") void host_worker_is_ready(void);

/* Reserves a worker, and gives the top of a stack for it. Null when out of memory. */
HOST_EXPORT("create_worker") void *host_create_worker(void);
/* A worker's instance of the module calls this on that stack. It never returns. */
HOST_EXPORT("serve") void host_serve(void *worker);

/* The C library's sbrk and spin locks need these, which Emscripten's own JavaScript would give. */
int emscripten_resize_heap(size_t size);
double emscripten_get_now(void);

/* Until a wake, unless `word` is no longer `expected`. A negative time is no limit. A browser's
 * main thread may not sleep, so on any but a worker's it returns at once. */
void futex_wait(atomic_int *word, int expected, double seconds);
void futex_wake(atomic_int *word, uint32_t count);

#endif
