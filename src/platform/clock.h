/* Clocks and sleeping. Any thread may call these. */
#ifndef LINNET_PLATFORM_CLOCK_H
#define LINNET_PLATFORM_CLOCK_H

#include <stdint.h>
#include <time.h>

/* Monotonic time. */
double os_seconds(void);
/* Nanoseconds since 1970. It jumps when the system's time is set. */
int64_t os_wall_time(void);
struct tm os_local_time(time_t time);
/* A signal may cut it short. */
void os_sleep(double seconds);

#endif
