#include "ort/guard.h"

#include <exception>
#ifdef __GLIBCXX__
#include <cxxabi.h>
#endif

OrtStatus *call_guarded(OrtStatus *(*function)(void *context), void *context) {
    try {
        return function(context);
    } catch (const std::exception &error) {
        return exception_status(error.what());
#ifdef __GLIBCXX__
    } catch (abi::__forced_unwind &) {
        /* The thread is being cancelled, and the C library aborts if that is swallowed. */
        throw;
#endif
    } catch (...) {
        return exception_status("an exception was thrown");
    }
}
