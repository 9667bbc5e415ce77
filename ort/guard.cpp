#include "ort/guard.h"

#include <exception>

#ifdef __GLIBC__
/* libstdc++ shows the cancellation of a thread as this. Any compiler's headers will do for it. */
namespace __cxxabiv1 {   // NOLINT(bugprone-reserved-identifier)
struct __forced_unwind { // NOLINT(bugprone-reserved-identifier)
    virtual ~__forced_unwind();
};
} // namespace __cxxabiv1
#endif

static OrtStatus *call_catching(OrtStatus *(*function)(void *context), void *context) {
    try {
        return function(context);
    } catch (const std::exception &error) {
        return exception_status(error.what());
#ifdef __GLIBC__
    } catch (__cxxabiv1::__forced_unwind &) {
        /* The C library aborts if that is swallowed. */
        throw;
#endif
    } catch (...) {
        return exception_status("an exception was thrown");
    }
}

OrtStatus *call_guarded(OrtStatus *(*function)(void *context), void *context) {
#ifdef __MINGW32__
    return call_catching_msvc(call_catching, function, context);
#else
    return call_catching(function, context);
#endif
}
