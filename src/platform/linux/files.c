#include "platform/files.h"

#include "platform/posix/timespec.h"

#include <unistd.h>

int64_t os_file_clock(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME_COARSE, &now);
    return to_nanoseconds(now);
}

/* This seek takes the inode's lock, which a write holds until it ends. */
void os_wait_for_write(os_handle file) {
    lseek((int)file.handle, 0, SEEK_DATA);
}
