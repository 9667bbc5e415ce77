#include "platform/clock.h"

#include "platform/posix/timespec.h"

double os_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

int64_t os_wall_time(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return to_nanoseconds(now);
}

struct tm os_local_time(time_t time) {
    struct tm local = {0};
    localtime_r(&time, &local);
    return local;
}

void os_sleep(double seconds) {
    struct timespec duration = from_seconds(seconds);
    nanosleep(&duration, NULL);
}
