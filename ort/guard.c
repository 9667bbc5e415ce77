/* Catches exceptions by the Itanium C++ ABI, so that the library needs no C++ runtime: one frame
 * names a personality routine of ours, which claims all that reaches it. */
#include "ort/guard.h"

#include "base/libraries.h"

#include <dlfcn.h>
#include <setjmp.h>
#include <string.h>
#include <unwind.h>

static _Thread_local jmp_buf *innermost;
static _Thread_local struct _Unwind_Exception *caught;

_Unwind_Reason_Code guard_personality(int version, _Unwind_Action actions, uint64_t kind,
                                      struct _Unwind_Exception *exception,
                                      struct _Unwind_Context *frame);

_Unwind_Reason_Code guard_personality(int version, _Unwind_Action actions, uint64_t kind,
                                      struct _Unwind_Exception *exception,
                                      struct _Unwind_Context *frame) {
    (void)version, (void)kind, (void)frame;
    /* That is a thread being cancelled. */
    if (actions & _UA_FORCE_UNWIND)
        return _URC_CONTINUE_UNWIND;
    if (actions & _UA_SEARCH_PHASE)
        return _URC_HANDLER_FOUND;
    /* The thrower's frames have run their destructors by now. */
    caught = exception;
    longjmp(*innermost, 1);
}

/* A sanitizer would give it a personality of its own. */
__attribute__((noinline, no_sanitize("address", "thread", "undefined"))) static void
catching_frame(OrtStatus *(*function)(void *), void *context, OrtStatus **status) {
    /* 0x1b: a 4-byte offset from here. */
    __asm__(".cfi_personality 0x1b, guard_personality");
    *status = function(context);
}

/* The start of a std::type_info. It has a `base` if it is of a class with a single one. */
typedef struct type_info {
    const char *functions, *name;
    const struct type_info *base;
} type_info;

static const char *what(void *runtime, struct _Unwind_Exception *exception) {
    const type_info *(*current_type)(void) =
        (const type_info *(*)(void))os_library_find(runtime, "__cxa_current_exception_type");
    const char *single = dlsym(runtime, "_ZTVN10__cxxabiv120__si_class_type_infoE");
    /* The object follows its header, unless it was thrown again from an exception_ptr. */
    if (!current_type || !single || (exception->exception_class & 0xffffffff) != 0x432b2b00)
        return NULL;
    const type_info *type = current_type();
    while (type && type->functions == single + 2 * sizeof(void *))
        type = type->base;
    if (!type || strcmp(type->name, "St9exception") != 0)
        return NULL;
    /* After the two destructors. */
    const char *(*const *const *object)(const void *) = (void *)(exception + 1);
    return (*object)[2](object);
}

/* Has the runtime that threw the exception count it as caught, and free it. */
static OrtStatus *consume(struct _Unwind_Exception *exception) {
    Dl_info about;
    void *cleanup, *runtime = NULL;
    memcpy(&cleanup, &exception->exception_cleanup, sizeof cleanup);
    if (cleanup && dladdr(cleanup, &about))
        runtime = dlopen(about.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
    library_function *begin = runtime ? os_library_find(runtime, "__cxa_begin_catch") : NULL,
                     *end = runtime ? os_library_find(runtime, "__cxa_end_catch") : NULL;
    const char *message = NULL;
    if (begin && end) {
        ((void *(*)(void *))begin)(exception);
        message = what(runtime, exception);
    }
    OrtStatus *status =
        fail(ORT_RUNTIME_EXCEPTION, "%s", message ? message : "an exception was thrown");
    if (begin && end)
        end();
    else if (cleanup)
        exception->exception_cleanup(_URC_FOREIGN_EXCEPTION_CAUGHT, exception);
    os_library_close(runtime);
    return status;
}

OrtStatus *call_guarded(OrtStatus *(*function)(void *context), void *context) {
    jmp_buf here, *outer = innermost;
    if (setjmp(here)) {
        innermost = outer;
        return consume(caught);
    }
    OrtStatus *status;
    innermost = &here;
    catching_frame(function, context, &status);
    innermost = outer;
    return status;
}
