/* Turns the rows of a list such as slots.def into weak functions, which any real definition
 * replaces. They ignore their arguments, so the file that has them must not see the prototypes. */
#ifndef LINNET_ORT_ABI_STUBS_H
#define LINNET_ORT_ABI_STUBS_H

#include "ort_abi/status.h"

#define STUB(name, answer)                                                                         \
    void *ort_##name(void);                                                                        \
    __attribute__((weak, cold)) void *ort_##name(void) {                                           \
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
