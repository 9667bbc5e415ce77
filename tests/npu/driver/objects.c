/* The driver's objects, settings and events, and its worker. */
#include "driver.h"

#include "control.h"

#include "platform/libraries.h"
#include "platform/locks.h"
#include "platform/memory.h"

#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#ifndef _WIN32
#include <spawn.h>
#endif

enum { BREACHED = 70, MOST_EVENTS = 32 };

object the_driver = {.kind = DRIVER}, the_device = {&the_driver, DEVICE}, *objects = &the_device;

static os_mutex lock;
static bool is_finalized;
static int live, calls_until_failure;
static struct {
    const char *name;
    int count;
} events[MOST_EVENTS];

int enter(void) {
    os_mutex_lock(&lock);
    if (is_finalized) {
        fputs("test NPU driver: called after its destructors have run\n", stderr);
        _exit(BREACHED);
    }
    return 0;
}

void leave(const int *unused) {
    (void)unused;
    os_mutex_unlock(&lock);
}

/* ---- Settings and events ---- */

static const char *setting_text(const char *name) {
    size_t length = strlen(name);
    const char *all = getenv("TEST_NPU");
    for (const char *at = all; at && (at = strstr(at, name)); at++)
        if ((at == all || at[-1] == ' ') && at[length] == '=')
            return at + length + 1;
    return NULL;
}

unsigned setting(const char *name, unsigned fallback) {
    const char *text = setting_text(name);
    return text ? (unsigned)strtoul(text, NULL, 10) : fallback;
}

bool has_setting(const char *name, const char *value) {
    const char *text = setting_text(name);
    return text && strcspn(text, " ") == strlen(value) && strncmp(text, value, strlen(value)) == 0;
}

static int *counter(const char *event) {
    size_t i = 0;
    while (events[i].name && strcmp(events[i].name, event) != 0)
        if (++i == MOST_EVENTS)
            abort();
    if (!events[i].name)
        events[i].name = strdup(event);
    return &events[i].count;
}

void note(const char *event) {
    ++*counter(event);
    const char *path = getenv("TEST_NPU_LOG");
    FILE *log = path ? fopen(path, "a") : NULL;
    if (log) {
        fprintf(log, "%s\n", event);
        fclose(log);
    }
}

ze_result_t breach(const char *format, ...) {
    va_list args;
    va_start(args, format);
    fputs("test NPU driver: ", stderr);
    vfprintf(stderr, format, args);
    fputs("\n", stderr);
    va_end(args);
    note("breach");
    return ZE_RESULT_ERROR_INVALID_ARGUMENT;
}

int test_npu_count(const char *event) {
    ENTER;
    return strcmp(event, "live") == 0 ? live : *counter(event);
}

void test_npu_lose(void) {
    ENTER;
    for (object *o = objects; o; o = o->next)
        o->is_lost = o->kind == ZE_CONTEXT || o->kind == DEVICE;
}

void test_npu_fault(void) {
    ENTER;
    for (object *o = objects; o; o = o->next)
        o->has_faulted = o->kind == ZE_CONTEXT;
}

void test_npu_fail_call(int number) {
    ENTER;
    calls_until_failure = number;
}

ze_result_t trouble(const object *within) {
    REQUIRE(!within || context_of(within)->maker == os_process_id());
    if (within && context_of(within)->is_lost)
        return ZE_RESULT_ERROR_DEVICE_LOST;
    if (!calls_until_failure || --calls_until_failure)
        return ZE_RESULT_SUCCESS;
    note("failed");
    return ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY;
}

/* It runs when the destructors of a real driver's statics would. */
static void finalize(void) {
    ENTER;
    is_finalized = true;
    if (live && !setting("live_at_exit", 0))
        breach("%d objects were never destroyed", live);
    if (*counter("breach")) {
        fflush(NULL);
        _exit(BREACHED);
    }
}

static __attribute__((constructor)) void on_load(void) {
    atexit(finalize);
}

/* ---- Objects ---- */

object *make(object_kind kind, object *parent) {
    static uint64_t made;
    object *o = zeros(sizeof *o);
    *o = (object){objects, kind, ++made, parent, os_process_id()};
    live++;
    return objects = o;
}

object *find(const void *handle, object_kind kind) {
    for (object *o = objects; o; o = o->next)
        if (o == handle && o->kind == kind)
            return o;
    return NULL;
}

/* The first kinds are numbered as the loader's are. */
object *unwrap(void *handle, object_kind kind) {
    if (!handle || find(handle, kind))
        return handle;
    typedef ze_result_t translator(object_kind, void *, void **);
    void *loader = os_library_open("libze_loader.so.1", OS_LIBRARY_IF_LOADED);
    translator *translate =
        loader ? (translator *)os_library_find(loader, "zelLoaderTranslateHandle") : NULL;
    if (translate)
        translate(kind, handle, &handle);
    os_library_close(loader);
    note("unwrapped");
    return find(handle, kind);
}

const object *context_of(const object *o) {
    while (o->parent)
        o = o->parent;
    return o;
}

static bool is_in_use(const object *o, const object *list) {
    for (size_t i = 0; list->bound && i < list->graph->argument_count; i++)
        if (list->bound[i].memory == o->serial)
            return true;
    return o == list;
}

ze_result_t destroy(object *o) {
    /* A child shares its parent's file, so it would destroy the parent's object. */
    REQUIRE(o && !o->running && o->maker == os_process_id());
    for (const object *other = objects; other; other = other->next) {
        if (other->parent == o || other->graph == o)
            return breach("an object of kind %d goes before one of kind %d that needs it", o->kind,
                          other->kind);
        REQUIRE(!other->running || !is_in_use(o, other->running));
    }
    object **link = &objects;
    while (*link && *link != o)
        link = &(*link)->next;
    REQUIRE(*link);
    *link = o->next;
    live--;
    (o->kind == MEMORY ? os_free_aligned : free)(o->bytes);
    free(o->arguments);
    free(o->bound);
    free(o);
    return ZE_RESULT_SUCCESS;
}

/* ---- The worker, which ends when its socket closes with this process ---- */

#ifdef _WIN32
/* The worker is a program for Linux. What runs Wine starts one for each connection to this port. */
static connection start_worker(void) {
    const char *port = getenv("TEST_NPU_PORT");
    struct sockaddr_in address = {AF_INET, htons((u_short)strtoul(port ? port : "", NULL, 10))};
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    WSAStartup(MAKEWORD(2, 2), &(WSADATA){0});
    connection worker = socket(AF_INET, SOCK_STREAM, 0);
    if (connect(worker, (struct sockaddr *)&address, sizeof address) ||
        setsockopt(worker, IPPROTO_TCP, TCP_NODELAY, (char *)&(int){1}, sizeof(int)))
        abort();
    return worker;
}
#else
static connection start_worker(void) {
    int ends[2];
    pid_t worker;
    posix_spawn_file_actions_t actions;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) ||
        posix_spawn_file_actions_init(&actions) ||
        posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO) ||
        posix_spawn(&worker, WORKER, &actions, NULL, (char *[]){WORKER, NULL}, (char *[]){NULL}))
        abort();
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    return ends[0];
}
#endif

message ask_worker(message request) {
    static connection worker;
    static int employer;
    if (employer != os_process_id())
        worker = start_worker();
    employer = os_process_id();
    message reply = {REFUSED};
    if (!send_message(worker, request) || !receive_message(worker, &reply)) {
        fputs("test NPU driver: its worker has died\n", stderr);
        _exit(BREACHED);
    }
    if (reply.kind == DONE)
        return reply;
    breach("%s", reply.bytes);
    free(reply.bytes);
    return (message){REFUSED};
}
