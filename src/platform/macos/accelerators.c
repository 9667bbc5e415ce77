#include "platform/accelerators.h"

/* Apple's chips have one of each. An Intel Mac's GPU is not listed. */
size_t os_list_accelerators(os_accelerator_kind kind, os_accelerator *found, size_t room) {
    (void)kind;
#ifdef __aarch64__
    enum { APPLE = 0x106b };
    if (room)
        *found = (os_accelerator){APPLE};
    return room != 0;
#else
    (void)found, (void)room;
    return 0;
#endif
}
