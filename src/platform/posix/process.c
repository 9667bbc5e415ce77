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

bool os_at_fork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void)) {
    return pthread_atfork(before, in_parent, in_child) == 0;
}

bool os_is_ending(void) {
    return false;
}
