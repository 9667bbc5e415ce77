/* What guard.cpp needs of a C++ runtime, passed on to the process's own. Only the thrower's runtime
 * can catch in step with its unwinder and its count of exceptions. It is looked up once something
 * is thrown, since loading it would cost a C program 0.8 ms and 1 MB. */
#include "base/util.h"
#include "platform/libraries.h"
#include "platform/locks.h"

#include <stdlib.h>
#include <string.h>

#ifdef __APPLE__
#define NAMED(name) __asm__("_" #name)
#else
#define NAMED(name) __asm__(#name)
#endif

/* Copies of the runtime's: a type_info is its virtual table and its name. */
void *guard_exception_type[2] NAMED(_ZTISt9exception);
void *guard_forced_unwind_type[2] NAMED(_ZTIN10__cxxabiv115__forced_unwindE);

static void *runtime;

static bool copy_type(void *to[2], const char *name) {
    library_function *found = os_library_find(runtime, name);
    void *from;
    memcpy(&from, &found, sizeof from);
    return from && memcpy(to, from, 2 * sizeof *to);
}

static void open_runtime(void) {
    static const char *const names[] = {"libstdc++.so.6", "libc++abi.so.1", "libc++abi.dylib"};
    for (size_t i = 0; !runtime && i < 2 * COUNT_OF(names); i++)
        runtime = os_library_open(names[i % COUNT_OF(names)],
                                  i < COUNT_OF(names) ? OS_LIBRARY_IF_LOADED : 0);
    if (runtime && copy_type(guard_exception_type, "_ZTISt9exception") &&
        !copy_type(guard_forced_unwind_type, "_ZTIN10__cxxabiv115__forced_unwindE"))
        memcpy(guard_forced_unwind_type, guard_exception_type, sizeof guard_exception_type);
}

static library_function *find(const char *name) {
    static os_once once;
    os_call_once(&once, open_runtime);
    library_function *function = runtime ? os_library_find(runtime, name) : NULL;
    if (!function)
        abort();
    return function;
}

#define FORWARD(type, name, parameters, give, ...)                                                 \
    type guard_##name parameters NAMED(name);                                                      \
    type guard_##name parameters {                                                                 \
        give((__typeof__(&guard_##name))find(#name))(__VA_ARGS__);                                 \
    }

/* NOLINTBEGIN(bugprone-reserved-identifier) */
#ifdef __arm__
FORWARD(int, __gxx_personality_v0, (int state, void *e, void *context), return, state, e, context)
FORWARD(void, __cxa_end_cleanup, (void), , )
#else
FORWARD(int, __gxx_personality_v0,
        (int version, int actions, uint64_t kind, void *e, void *context), return, version, actions,
        kind, e, context)
FORWARD(void, _Unwind_Resume, (void *e), , e)
#endif
FORWARD(void *, __cxa_begin_catch, (void *e), return, e)
FORWARD(void, __cxa_end_catch, (void), , )
FORWARD(void, __cxa_rethrow, (void), , )
FORWARD(void, _ZSt9terminatev, (void), , )
/* NOLINTEND(bugprone-reserved-identifier) */
