#include "base/call_scope.h"

/* The bits that choose the rounding, flush small numbers to zero and turn exceptions into signals.
 */
#if defined(__x86_64__)
enum { DEFAULT_MODE = 0x1f80, RAISED_FLAGS = 0x3f };

static uint64_t get_mode(void) {
    return __builtin_ia32_stmxcsr() & ~(unsigned)RAISED_FLAGS;
}

static void set_mode(uint64_t mode) {
    __builtin_ia32_ldmxcsr((unsigned)mode);
}
#elif defined(__aarch64__)
enum { DEFAULT_MODE = 0 };

static uint64_t get_mode(void) {
    uint64_t mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
}

static void set_mode(uint64_t mode) {
    __asm__ volatile("msr fpcr, %0" : : "r"(mode));
}
#else
#include <fenv.h>

enum { DEFAULT_MODE = FE_TONEAREST };

static uint64_t get_mode(void) {
    return (uint64_t)fegetround();
}

static void set_mode(uint64_t mode) {
    fesetround((int)mode);
}
#endif

/* The innermost one that has a limit. */
static _Thread_local visit *current;

void visit_begin(visit *v, size_t limit) {
    *v = (visit){.host_mode = get_mode(), limit};
    if (v->host_mode != DEFAULT_MODE)
        set_mode(DEFAULT_MODE);
    if (!limit)
        return;
    v->outer = current;
    current = v;
}

linnet_status *visit_end(visit *v, linnet_status *status) {
    if (v->limit)
        current = v->outer;
    if (v->refused && linnet_status_code(status) == LINNET_OUT_OF_MEMORY) {
        linnet_status *said = status_new(LINNET_OUT_OF_MEMORY,
                                         "%s; %zu more bytes would pass the memory limit of %zu",
                                         linnet_status_message(status), v->refused, v->limit);
        linnet_status_free(status);
        status = said;
    }
    if (v->host_mode != DEFAULT_MODE)
        set_mode(v->host_mode);
    return status;
}

bool visit_take(size_t size) {
    visit *v = current;
    if (v && v->reclaim && size > v->limit - v->taken)
        v->reclaim(v->reclaim_context);
    if (v && size > v->limit - v->taken) {
        v->refused = size;
        return false;
    }
    if (v)
        v->taken += size;
    return true;
}

void visit_give_back(size_t size) {
    visit *v = current;
    if (v)
        v->taken -= min_size(size, v->taken);
}

void visit_reclaim_with(void (*reclaim)(void *), void *context) {
    visit *v = current;
    if (!v)
        return;
    v->reclaim = reclaim;
    v->reclaim_context = context;
}

bool visit_has_limit(void) {
    return current;
}
