/* Only for a build that links GCC's C++ runtime statically: see CMakeLists.txt. */
#include <cstdlib>
/* Our definitions of its functions must not be exported. */
#define HIDE_EXPORTS
#include <unwind.h>

extern "C" {
#include "platform/libraries.h"

/* A runtime counts each thread's exceptions in flight. The thrower's adds one and the catcher's
 * takes it off, so ours must use the count of the process's own libstdc++. Otherwise
 * std::uncaught_exceptions would stay above zero after a custom operator has thrown. These two
 * functions of the Itanium C++ ABI are called only while something is being caught. */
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

/* The unwinder has to be the thrower's, libgcc_s. It is looked up only once something is thrown, as
 * glibc does to cancel a thread, so that a C program never loads it. */
static library_function *unwinder(const char *name) {
    void *library = os_library_open("libgcc_s.so.1", OS_LIBRARY_KEEP);
    library_function *function = library ? os_library_find(library, name) : nullptr;
    os_library_close(library);
    if (!function)
        std::abort();
    return function;
}

#define FORWARD(type, name, parameters, ...)                                                       \
    type name parameters {                                                                         \
        return reinterpret_cast<decltype(&(name))>(unwinder(#name))(__VA_ARGS__);                  \
    }

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
FORWARD(void, _Unwind_DeleteException, (_Unwind_Exception * e), e)
FORWARD(_Unwind_Reason_Code, _Unwind_RaiseException, (_Unwind_Exception * e), e)
FORWARD(void, _Unwind_Resume, (_Unwind_Exception * e), e)
FORWARD(_Unwind_Reason_Code, _Unwind_Resume_or_Rethrow, (_Unwind_Exception * e), e)
FORWARD(_Unwind_Ptr, _Unwind_GetDataRelBase, (_Unwind_Context * c), c)
FORWARD(_Unwind_Ptr, _Unwind_GetTextRelBase, (_Unwind_Context * c), c)
FORWARD(_Unwind_Ptr, _Unwind_GetRegionStart, (_Unwind_Context * c), c)
FORWARD(_Unwind_Ptr, _Unwind_GetIPInfo, (_Unwind_Context * c, int *before), c, before)
FORWARD(void *, _Unwind_GetLanguageSpecificData, (_Unwind_Context * c), c)
FORWARD(void, _Unwind_SetGR, (_Unwind_Context * c, int index, _Unwind_Word value), c, index, value)
FORWARD(void, _Unwind_SetIP, (_Unwind_Context * c, _Unwind_Ptr address), c, address)
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
}

/* The runtime's own would bring in a demangler, to describe an exception that we never throw. */
namespace __gnu_cxx {
void __verbose_terminate_handler() {
    std::abort();
}
} // namespace __gnu_cxx
