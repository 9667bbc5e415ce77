#include "platform/files.h"

#include "platform/clock.h"

/* APFS stamps files from the precise clock. */
int64_t os_file_clock(void) {
    return os_wall_time();
}

/* There is no such wait. The file's times are compared again after it has been read. */
void os_wait_for_write(os_handle file) {
    (void)file;
}
