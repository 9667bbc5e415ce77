/* Turns the rows of a list such as slots.def into weak functions, which any real definition
 * replaces. They ignore their arguments, so the file that has them must not see the prototypes. */
#ifndef LINNET_ORT_STUBS_H
#define LINNET_ORT_STUBS_H

#include "ort/status.h"

/* What goes before a slot's name. */
#ifndef STUB_NAME
#define STUB_NAME(name) ort_##name
#endif

#define STUB(name, answer)                                                                         \
    void *STUB_NAME(name)(void);                                                                   \
    __attribute__((weak, cold)) void *STUB_NAME(name)(void) {                                      \
        return answer;                                                                             \
    }

#undef CALL
#undef HINT
#undef VOID
#undef GIVE
#define CALL(name, parameters) STUB(name, not_offered(#name))
#define HINT(name, parameters) STUB(name, NULL)
#define VOID(name, parameters) STUB(name, NULL)
#define GIVE(name, type, parameters) STUB(name, NULL)

#endif
