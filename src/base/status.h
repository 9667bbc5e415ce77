/* Creating statuses and passing them up. Null means success. Any other status has one owner, who
 * returns or frees it. */
#ifndef LINNET_BASE_STATUS_H
#define LINNET_BASE_STATUS_H

#include "base/util.h"

#include <linnet/linnet.h>

/* The build renames these (cmake/prefix_symbols.cmake), but the analyser wraps them below. */
#ifdef __clang_analyzer__
#undef status_new
#undef status_no_memory
#undef status_within
#endif

#define NEVER_NULL __attribute__((returns_nonnull, warn_unused_result))

NEVER_NULL linnet_status *status_new(linnet_code code, const char *format, ...) PRINTF_LIKE(2, 3);
NEVER_NULL linnet_status *status_no_memory(void);

/* Puts "context: " in front of the message. Takes over `status`, which must not be null. */
NEVER_NULL linnet_status *status_within(linnet_status *status, const char *format, ...)
    PRINTF_LIKE(2, 3);

/* Turns INVALID_ARGUMENT into INVALID_MODEL, for checks that ran before there was any input. */
linnet_status *status_blame_model(linnet_status *status);

/* The analyser ignores returns_nonnull, and would follow every failure as a success too. */
#if defined(__clang_analyzer__) && !defined(DEFINING_STATUSES)
static inline linnet_status *known_failure(linnet_status *status) {
    if (!status)
        __builtin_unreachable();
    return status;
}
#define status_new(...) known_failure(status_new(__VA_ARGS__))
#define status_no_memory() known_failure(status_no_memory())
#define status_within(...) known_failure(status_within(__VA_ARGS__))
#endif

/* Frees a status that the caller does not need to report. True if it was a success. */
static inline bool status_ignore(linnet_status *status) {
    bool succeeded = !status;
    linnet_status_free(status);
    return succeeded;
}

#define INVALID(...) status_new(LINNET_INVALID_ARGUMENT, __VA_ARGS__)
#define BAD_MODEL(...) status_new(LINNET_INVALID_MODEL, __VA_ARGS__)
#define UNSUPPORTED(...) status_new(LINNET_UNSUPPORTED, __VA_ARGS__)

/* Copies a caller's struct that starts with its size, if there is one, over a zeroed one of ours.
 */
linnet_status *read_sized(void *ours, size_t size, const void *theirs);

#define TRY(call)                                                                                  \
    do {                                                                                           \
        linnet_status *failure_ = (call);                                                          \
        if (failure_)                                                                              \
            return failure_;                                                                       \
    } while (0)

/* Returns "out of memory" if `allocated` is null or false. */
#define NEED(allocated)                                                                            \
    do {                                                                                           \
        if (!(allocated))                                                                          \
            return status_no_memory();                                                             \
    } while (0)

#endif
