/* The clock and the C library. A module has no variables, forks or caches. */
#include "platform/clock.h"
#include "platform/libc.h"
#include "platform/libraries.h"
#include "platform/process.h"
#include "platform/processor.h"
#include "platform/wasm/host.h"

#include <stdlib.h>
#include <string.h>

double os_seconds(void) {
    return host_milliseconds() / 1e3;
}

double emscripten_get_now(void) {
    return host_milliseconds();
}

int64_t os_wall_time(void) {
    return (int64_t)(host_milliseconds() * 1e6);
}

void os_sleep(double seconds) {
    atomic_int never = 0;
    futex_wait(&never, 0, seconds);
}

const void *os_find_bytes(const void *bytes, size_t size, const void *part, size_t part_size) {
    return memmem(bytes, size, part, part_size);
}

void os_sort(void *items, size_t count, size_t item_size,
             int (*compare)(const void *a, const void *b, void *context), void *context) {
    qsort_r(items, count, item_size, compare, context);
}

os_freer *os_free_function(void) {
    return free;
}

/* It is the only one. */
bool os_begin_c_locale(os_locale *locale) {
    return locale;
}

void os_end_c_locale(const os_locale *locale) {
    (void)locale;
}

const char *os_variable(const char *name) {
    (void)name;
    return NULL;
}

const char *os_cache_home(const char **below) {
    *below = "";
    return NULL;
}

bool os_at_fork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void)) {
    (void)before, (void)in_parent, (void)in_child;
    return true;
}

void os_describe_processor(processor *p) {
    (void)p;
}

void os_library_close(void *library) {
    (void)library;
}
