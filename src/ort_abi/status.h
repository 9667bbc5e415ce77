/* ONNX Runtime's statuses, and the way between them and the engine's. */
#ifndef LINNET_ORT_ABI_STATUS_H
#define LINNET_ORT_ABI_STATUS_H

#include "base/status.h"
#include "ort_abi/abi.h"

NEVER_NULL OrtStatus *fail(OrtErrorCode code, const char *format, ...) PRINTF_LIKE(2, 3);
NEVER_NULL OrtStatus *no_memory(void);
NEVER_NULL OrtStatus *not_offered(const char *function);

/* Both take over their argument, and turn null into null. A code that goes into the engine comes
 * out again unchanged, if it does so on the same thread. */
OrtStatus *from_engine(linnet_status *status);
linnet_status *to_engine(OrtStatus *status);
/* That code, or ORT_OK for a status that did not come through to_engine. It answers once. */
OrtErrorCode take_passed_code(const linnet_status *status);
/* These change the code of a status, unless it is null. */
void set_code(OrtStatus *status, OrtErrorCode code);
static inline OrtStatus *with_code(OrtErrorCode code, OrtStatus *status) {
    set_code(status, code);
    return status;
}
/* Takes over both, which may be null. */
OrtStatus *first_failure(OrtStatus *first, OrtStatus *second);

#if defined(__clang_analyzer__) && !defined(DEFINING_STATUSES)
static inline OrtStatus *known_ort_failure(OrtStatus *status) {
    if (!status)
        __builtin_unreachable();
    return status;
}
#define fail(...) known_ort_failure(fail(__VA_ARGS__))
#define no_memory() known_ort_failure(no_memory())
#endif

#define BAD_ARGUMENT(...) fail(ORT_INVALID_ARGUMENT, __VA_ARGS__)

/* As TRY and NEED, in functions that return an OrtStatus. */
#define ORT_TRY(call)                                                                              \
    do {                                                                                           \
        OrtStatus *ort_failure_ = (call);                                                          \
        if (ort_failure_)                                                                          \
            return ort_failure_;                                                                   \
    } while (0)

#define ORT_NEED(allocated)                                                                        \
    do {                                                                                           \
        if (!(allocated))                                                                          \
            return no_memory();                                                                    \
    } while (0)

static inline const char *function_name(const char *ours) {
    return ours[0] == 'o' ? ours + sizeof "ort" : ours;
}

/* Refuses null arguments, as in GIVEN(session && out). For the functions of the ABI. */
#define GIVEN(arguments)                                                                           \
    do {                                                                                           \
        if (!(arguments))                                                                          \
            return BAD_ARGUMENT("%s was given a null argument", function_name(__func__));          \
    } while (0)

#endif
