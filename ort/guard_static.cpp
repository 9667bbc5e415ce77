/* Only for a build that links GCC's C++ runtime statically: see CMakeLists.txt.
 *
 * A runtime counts each thread's exceptions in flight. The thrower's adds one and the catcher's
 * takes it off, so ours must use the count of the process's own libstdc++. Otherwise
 * std::uncaught_exceptions would stay above zero after a custom operator has thrown. These two
 * functions of the Itanium C++ ABI are called only while something is being caught. */
extern "C" {
#include "platform/libraries.h"

void *__cxa_get_globals() {
    /* For a thrower with another runtime: the list of caught exceptions, and the count. */
    static thread_local void *own[2];
    void *runtime = os_library_open("libstdc++.so.6", OS_LIBRARY_IF_LOADED);
    library_function *shared = runtime ? os_library_find(runtime, "__cxa_get_globals") : nullptr;
    void *globals = shared ? reinterpret_cast<void *(*)()>(shared)() : own;
    os_library_close(runtime);
    return globals;
}

void *__cxa_get_globals_fast() {
    return __cxa_get_globals();
}
}
