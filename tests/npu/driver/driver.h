/* A strict stand-in for Intel's NPU driver, which the real Level Zero loader loads through
 * ZE_ENABLE_ALT_DRIVERS. On Windows it takes the loader's place. A breach of its rules is printed,
 * counted, and makes the process's exit status 70.
 *
 * TEST_NPU holds settings, such as "graph=8 broker=1": see the calls of `setting`. Events are
 * counted for test_npu_count, and appended to the file that TEST_NPU_LOG names. TEST_NPU_COMPILER
 * names a build of compiler.c to load. */
#ifndef LINNET_TESTS_NPU_DRIVER_H
#define LINNET_TESTS_NPU_DRIVER_H

#include "../protocol.h"

#include "platform/process.h"

#include <level_zero/ze_ddi.h>

#include <string.h>

typedef enum { DRIVER, DEVICE, ZE_CONTEXT, QUEUE, LIST, FENCE, MEMORY, GRAPH, QUERY } object_kind;

typedef struct object object;

typedef struct {
    char *data;
    uint64_t memory; /* the serial number of its block */
} bound_argument;

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): the fields are grouped by kind */
struct object {
    object *next;
    object_kind kind;
    uint64_t serial;
    object *parent; /* which must outlive it */
    int maker;
    bool is_lost, has_faulted; /* a context */

    char *bytes; /* of memory, a graph's blob, or a query's answer */
    size_t size;
    bool is_write_combined;

    const char *borrowed; /* an imported graph's blob, which must stay as it is */
    uint32_t model;
    argument *arguments;
    size_t argument_count;
    bool is_initialized;
    bound_argument *bound; /* of a graph, and as a list captured them */

    object *graph; /* what a list initialises or executes */
    bool initializes, is_closed;

    object *running; /* a fence's list, until it has been waited for */
    bool is_signalled;
};

/* ---- objects.c ---- */

extern object the_driver, the_device, *objects;

/* Every entry point starts with ENTER, which holds the driver's lock until it returns. */
int enter(void);
void leave(const int *unused);
#define ENTER __attribute__((cleanup(leave), unused)) const int entered = enter()

ze_result_t breach(const char *format, ...) __attribute__((format(printf, 1, 2)));
#define REQUIRE(condition)                                                                         \
    do {                                                                                           \
        if (!(condition))                                                                          \
            return breach("%s needs %s", __func__, #condition);                                    \
    } while (0)

/* Leaves with the failure that a test has asked for, or that a lost context gives. */
ze_result_t trouble(const object *within);
#define MAY_FAIL(within)                                                                           \
    do {                                                                                           \
        ze_result_t failure = trouble(within);                                                     \
        if (failure)                                                                               \
            return failure;                                                                        \
    } while (0)

unsigned setting(const char *name, unsigned fallback);
/* Whether the settings have `name=value`. */
bool has_setting(const char *name, const char *value);
void note(const char *event);

object *make(object_kind kind, object *parent);
/* Null unless this is a live object of that kind. */
object *find(const void *handle, object_kind kind);
/* The same for an extension's argument, which the loader does not unwrap. */
object *unwrap(void *handle, object_kind kind);
const object *context_of(const object *o);
ze_result_t destroy(object *o);

/* Null bytes if the worker refused, which is a breach. */
message ask_worker(message request);

/* ---- graphs.c ---- */

ze_result_t list_extensions(ze_driver_handle_t driver, uint32_t *count,
                            ze_driver_extension_properties_t *all);
ze_result_t get_extension(ze_driver_handle_t driver, const char *name, void **table);
ze_result_t run_list(object *list);

#endif
