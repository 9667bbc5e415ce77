/* A thread draws the line, since loading and running are single calls that may take long. */
#include "cli.h"

#include "platform/clock.h"
#include "platform/console.h"
#include "platform/locks.h"
#include "platform/process.h"
#include "platform/threads.h"

#include <stdlib.h>
#include <string.h>

enum { TICKS_A_SECOND = 10, QUIET_TICKS = 3, BAR = 20, WHOLE = 1000, UNKNOWN = -1 };

static os_mutex lock;
static os_condition wake; /* exists while the thread does */
static os_thread painter;
static bool was_asked, is_painting; /* the main thread's */
static bool is_closing, is_shown;   /* these and the next two are under the lock */
static const char *task;
static double began;
static atomic_int reached;

/* No line if standard output is a pipe, since its reader may be writing to the same terminal. */
static bool should_draw(void) {
    const char *terminal = os_variable("TERM");
    return os_is_terminal(stderr) && !(terminal && strcmp(terminal, "dumb") == 0) &&
           os_is_foreground(stderr) && !os_is_pipe(stdout);
}

static void draw(unsigned tick) {
    int share = atomic_load_explicit(&reached, memory_order_relaxed);
    strbuf bar = {0};
    if (share != UNKNOWN)
        strbuf_printf(&bar, " [%-*.*s] %d%%", BAR, share * BAR / WHOLE, "####################",
                      share * 100 / WHOLE);
    fprintf(stderr, "\r%c %s%s %.1f s\x1b[K", "|/-\\"[tick % 4], task, bar.text,
            os_seconds() - began);
    is_shown = true;
}

static void *paint(void *unused) {
    os_mutex_lock(&lock);
    for (unsigned tick = 0; !is_closing; tick++) {
        if (task && tick >= QUIET_TICKS)
            draw(tick);
        os_condition_wait_until(&wake, &lock, os_seconds() + 1.0 / TICKS_A_SECOND);
    }
    os_mutex_unlock(&lock);
    return unused;
}

static bool start_painter(void) {
    os_condition_init(&wake);
    if (os_start_thread(&painter, paint, NULL))
        return true;
    os_condition_destroy(&wake);
    return false;
}

void progress_begin(const char *doing) {
    if (!was_asked)
        is_painting = should_draw() && start_painter();
    was_asked = true;
    if (is_painting)
        fflush(stdout);
    os_mutex_lock(&lock);
    task = doing;
    began = os_seconds();
    atomic_store(&reached, UNKNOWN);
    os_mutex_unlock(&lock);
}

void progress_reach(double share) {
    atomic_store_explicit(&reached, share < 1 ? (int)(share * WHOLE) : WHOLE, memory_order_relaxed);
}

void progress_end(void) {
    os_mutex_lock(&lock);
    if (is_shown)
        fputs("\r\x1b[K", stderr);
    is_shown = false;
    task = NULL;
    os_mutex_unlock(&lock);
}

void progress_close(void) {
    progress_end();
    if (!is_painting)
        return;
    os_mutex_lock(&lock);
    is_closing = true;
    os_condition_signal(&wake);
    os_mutex_unlock(&lock);
    os_join_thread(painter);
    os_condition_destroy(&wake);
}
