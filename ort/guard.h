/* Custom operators report errors by throwing C++ exceptions, which must not pass through the
 * engine's C frames. This header is for both languages. */
#ifndef LINNET_ORT_GUARD_H
#define LINNET_ORT_GUARD_H

#ifdef __cplusplus
extern "C" {
#endif

struct OrtStatus;

/* Calls `function`, and turns whatever it throws into a status. */
struct OrtStatus *call_guarded(struct OrtStatus *(*function)(void *context), void *context);

/* For MinGW, whose `catch` does not see what code from Microsoft's compiler throws. */
struct OrtStatus *call_catching_msvc(__typeof__(call_guarded) *guard,
                                     struct OrtStatus *(*function)(void *context), void *context);

/* Makes that status. It is defined in C, since the ABI's headers are C11. */
struct OrtStatus *exception_status(const char *message);

#ifdef __cplusplus
}
#endif

#endif
