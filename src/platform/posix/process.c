#include "platform/process.h"

#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

bool os_default_variable(const char *name, const char *value) {
    return setenv(name, value, 0) == 0;
}

int os_process_id(void) {
    return getpid();
}

#ifdef __GLIBC__

/* Handlers must go when the library is unloaded, and not every toolchain's start files see to that.
 * So they are registered under a handle of our own. */
// NOLINTBEGIN(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp): glibc's ABI
int __register_atfork(void (*)(void), void (*)(void), void (*)(void), void *handle);
void __cxa_finalize(void *handle);
// NOLINTEND(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp)

static char fork_handle;

__attribute__((destructor)) static void forget_fork_handlers(void) {
    __cxa_finalize(&fork_handle);
}

bool os_at_fork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void)) {
    return __register_atfork(before, in_parent, in_child, &fork_handle) == 0;
}

#else

bool os_at_fork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void)) {
    return pthread_atfork(before, in_parent, in_child) == 0;
}

#endif

bool os_is_ending(void) {
    return false;
}
