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
static _Thread_local call_scope *current;

void call_scope_begin(call_scope *scope, size_t limit) {
    *scope = (call_scope){.host_mode = get_mode(), limit};
    if (scope->host_mode != DEFAULT_MODE)
        set_mode(DEFAULT_MODE);
    if (!limit)
        return;
    scope->outer = current;
    current = scope;
}

linnet_status *call_scope_end(call_scope *scope, linnet_status *status) {
    if (scope->limit)
        current = scope->outer;
    if (scope->refused && linnet_status_code(status) == LINNET_OUT_OF_MEMORY) {
        linnet_status *said = status_new(
            LINNET_OUT_OF_MEMORY, "%s; %zu more bytes would pass the memory limit of %zu",
            linnet_status_message(status), scope->refused, scope->limit);
        linnet_status_free(status);
        status = said;
    }
    if (scope->host_mode != DEFAULT_MODE)
        set_mode(scope->host_mode);
    return status;
}

call_scope *call_scope_current(void) {
    return current;
}

call_scope *call_scope_adopt(call_scope *scope) {
    call_scope *outer = current;
    current = scope;
    return outer;
}

bool call_scope_charge(size_t size) {
    call_scope *scope = current;
    if (scope && scope->reclaim && size > scope->limit - scope->taken)
        scope->reclaim(scope->reclaim_context);
    if (scope && size > scope->limit - scope->taken) {
        scope->refused = size;
        return false;
    }
    if (scope)
        scope->taken += size;
    return true;
}

void call_scope_refund(size_t size) {
    call_scope *scope = current;
    if (scope)
        scope->taken -= min_size(size, scope->taken);
}

void call_scope_set_reclaimer(void (*reclaim)(void *), void *context) {
    call_scope *scope = current;
    if (!scope)
        return;
    scope->reclaim = reclaim;
    scope->reclaim_context = context;
}

bool call_scope_has_limit(void) {
    return current;
}
