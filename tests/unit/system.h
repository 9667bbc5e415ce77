/* What tests need of the system beyond src/platform. */
#ifndef LINNET_TESTS_SYSTEM_H
#define LINNET_TESTS_SYSTEM_H

#include "base/text.h"
#include "platform/clock.h"
#include "platform/libraries.h"
#include "platform/locks.h"
#include "platform/threads.h"

#include <stdlib.h>

/* Defines a test that this system cannot run. */
#define SKIPPED_TEST(name, reason)                                                                 \
    static void name(void **state) {                                                               \
        (void)state;                                                                               \
        print_message("skipped: %s\n", reason);                                                    \
        skip();                                                                                    \
    }

/* musl never unloads a library, nor macOS one with thread-local variables. */
#if defined(__GLIBC__) || defined(_WIN32)
enum { UNLOADS_LIBRARIES = 1 };
#else
enum { UNLOADS_LIBRARIES = 0 };
#endif

/* Null removes it. */
void set_variable(const char *name, const char *text);
bool is_loaded(const char *library);

/* A new folder in the working one, with a name that needs more than one code page. */
strbuf make_scratch_folder(void);
void remove_folder(const char *path);
void cut_short(const char *file);

typedef struct {
    os_mutex lock;
    os_condition opened;
    size_t size, arrivals;
} barrier;

void barrier_init(barrier *b, size_t size);
void barrier_wait(barrier *b);
void barrier_destroy(barrier *b);

/* How many of Linnet's threads there are. On Linux, only those with this text in their status. */
size_t count_threads_with(const char *text);
void assert_threads_end(void);

#endif
