/* POSIX times as nanoseconds. */
#ifndef LINNET_PLATFORM_POSIX_TIMESPEC_H
#define LINNET_PLATFORM_POSIX_TIMESPEC_H

#include <stdint.h>
#include <time.h>

enum { SECOND = 1000000000 };

static inline int64_t to_nanoseconds(struct timespec time) {
    return (int64_t)((uint64_t)time.tv_sec * SECOND + (uint64_t)time.tv_nsec);
}

static inline struct timespec from_seconds(double seconds) {
    time_t whole = (time_t)seconds;
    return (struct timespec){whole, (long)(1e9 * (seconds - (double)whole))};
}

#endif
