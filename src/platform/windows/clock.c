#include "platform/clock.h"

#include "platform/windows/system.h"

double os_seconds(void) {
    LARGE_INTEGER now, rate;
    QueryPerformanceCounter(&now);
    QueryPerformanceFrequency(&rate);
    return (double)now.QuadPart / (double)rate.QuadPart;
}

int64_t os_wall_time(void) {
    FILETIME now;
    GetSystemTimePreciseAsFileTime(&now);
    return windows_file_time(now);
}

struct tm os_local_time(time_t time) {
    struct tm local = {0};
    localtime_s(&local, &time);
    return local;
}

/* Sleep alone would last a whole tick of 16 ms. */
void os_sleep(double seconds) {
    HANDLE timer =
        CreateWaitableTimerExW(NULL, NULL, CREATE_WAITABLE_TIMER_HIGH_RESOLUTION, TIMER_ALL_ACCESS);
    LARGE_INTEGER from_now = {.QuadPart = -1 - (LONGLONG)(seconds * 1e7)};
    if (timer && SetWaitableTimer(timer, &from_now, 0, NULL, NULL, FALSE))
        WaitForSingleObject(timer, INFINITE);
    else
        Sleep(1 + (DWORD)(seconds * 1e3));
    if (timer)
        CloseHandle(timer);
}
