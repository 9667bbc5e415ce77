/* A thread draws the line, since loading and running are single calls that may take long. */
#include "cli.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum { TICKS_A_SECOND = 10, QUIET_TICKS = 3, BAR = 20, WHOLE = 1000, UNKNOWN = -1 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t wake = PTHREAD_COND_INITIALIZER;
static pthread_t painter;
static bool was_asked, is_painting; /* the main thread's */
static bool is_closing, is_shown;   /* these and the next two are under the lock */
static const char *task;
static double began;
static atomic_int reached;

double now(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return (double)t.tv_sec + 1e-9 * (double)t.tv_nsec;
}

/* What reads from a pipe may be writing to the same terminal. */
static bool has_audience(void) {
    const char *terminal = getenv("TERM");
    struct stat out;
    return isatty(STDERR_FILENO) && !(terminal && strcmp(terminal, "dumb") == 0) &&
           tcgetpgrp(STDERR_FILENO) == getpgrp() && fstat(STDOUT_FILENO, &out) == 0 &&
           !S_ISFIFO(out.st_mode) && !S_ISSOCK(out.st_mode);
}

static void draw(unsigned tick) {
    int share = atomic_load_explicit(&reached, memory_order_relaxed);
    strbuf bar = {0};
    if (share != UNKNOWN)
        strbuf_printf(&bar, " [%-*.*s] %d%%", BAR, share * BAR / WHOLE, "####################",
                      share * 100 / WHOLE);
    fprintf(stderr, "\r%c %s%s %.1f s\x1b[K", "|/-\\"[tick % 4], task, bar.text, now() - began);
    is_shown = true;
}

static void *paint(void *unused) {
    pthread_mutex_lock(&lock);
    for (unsigned tick = 0; !is_closing; tick++) {
        if (task && tick >= QUIET_TICKS)
            draw(tick);
        struct timespec until;
        clock_gettime(CLOCK_REALTIME, &until);
        until.tv_nsec += 1000000000 / TICKS_A_SECOND;
        until.tv_sec += until.tv_nsec / 1000000000;
        until.tv_nsec %= 1000000000;
        pthread_cond_timedwait(&wake, &lock, &until);
    }
    pthread_mutex_unlock(&lock);
    return unused;
}

void progress_begin(const char *doing) {
    if (!was_asked)
        is_painting = has_audience() && pthread_create(&painter, NULL, paint, NULL) == 0;
    was_asked = true;
    if (is_painting)
        fflush(stdout);
    pthread_mutex_lock(&lock);
    task = doing;
    began = now();
    atomic_store(&reached, UNKNOWN);
    pthread_mutex_unlock(&lock);
}

void progress_reach(double share) {
    atomic_store_explicit(&reached, share < 1 ? (int)(share * WHOLE) : WHOLE, memory_order_relaxed);
}

void progress_end(void) {
    pthread_mutex_lock(&lock);
    if (is_shown)
        fputs("\r\x1b[K", stderr);
    is_shown = false;
    task = NULL;
    pthread_mutex_unlock(&lock);
}

void progress_close(void) {
    progress_end();
    pthread_mutex_lock(&lock);
    is_closing = true;
    pthread_cond_signal(&wake);
    pthread_mutex_unlock(&lock);
    if (is_painting)
        pthread_join(painter, NULL);
}
