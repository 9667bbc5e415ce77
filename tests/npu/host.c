/* A program that loads Linnet, uses the NPU and ends untidily. Its status is 0 unless
 * something fails, or the test driver is called after its destructors. Usage: npu_host WAY
 *
 * On Windows it is a DLL for launch.c, since a DLL's handlers and destructors are those that run
 * after the other threads have been killed, or under the loader's lock. */
#include "platform/libraries.h"

#include <linnet/linnet.h>

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifdef _WIN32
#define setenv(name, value, replace) _putenv_s(name, value)
#else
#include <sys/wait.h>
#endif

enum { RELOADS = 10 };

static void *library;
static linnet_env *env;
static linnet_session *session, *on_cpu;
static linnet_allocator *pinned;
static linnet_tensor *input, *output;
static bool releases_in_destructor;

static void require(bool condition, const char *what) {
    if (condition)
        return;
    fprintf(stderr, "%s\n", what);
    _exit(1);
}

static library_function *find(const char *name) {
    library_function *found = os_library_find(library, name);
    require(found, name);
    return found;
}

#define CALL(name, ...) ((__typeof__(linnet_##name) *)find("linnet_" #name))(__VA_ARGS__)

static void check(linnet_status *status) {
    require(!status, CALL(status_message, status));
}

static void run_on_cpu(void) {
    linnet_tensor *batch, *answers = NULL;
    check(CALL(tensor_create, LINNET_FLOAT32, (int64_t[]){200, 1, 8, 8}, 4, &batch));
    check(CALL(session_run, on_cpu, &batch, 1, &answers, 1));
    CALL(tensor_release, batch);
    CALL(tensor_release, answers);
}

static void use(void) {
    library = os_library_open(LIBRARY, 0);
    require(library, LIBRARY);
    check(CALL(env_create, NULL, &env));
    check(CALL(env_register_provider, env, PROVIDER, NULL));
    linnet_options options = {sizeof options, env, .devices = "npu"};
    options.fixed_dims = &(linnet_fixed_dim){"batch", 1};
    options.fixed_dim_count = 1;
    check(CALL(session_open, DIGITS, &options, &session));
    linnet_allocator_options memory = {sizeof memory, LINNET_PINNED_MEMORY, "npu"};
    check(CALL(allocator_create, env, &memory, &pinned));
    check(CALL(tensor_create, LINNET_FLOAT32, (int64_t[]){1, 1, 8, 8}, 4, &input));
    options = (linnet_options){sizeof options, env, .threads = 3};
    check(CALL(session_open, DIGITS, &options, &on_cpu));
    run_on_cpu();
    linnet_run_options where = {sizeof where, .output_allocators = &pinned};
    output = NULL;
    check(CALL(session_run_with, session, &where, &input, 1, &output, 1));
}

static void release(void) {
    CALL(env_release, env);
    CALL(session_release, session);
    CALL(session_release, on_cpu);
    CALL(allocator_release, pinned);
    CALL(tensor_release, input);
    CALL(tensor_release, output);
}

static void refuse_run(const char *reason) {
    linnet_status *status = CALL(session_run, session, &input, 1, &output, 1);
    require(strstr(CALL(status_message, status), reason), "a late run is not refused");
    CALL(status_free, status);
}

static void run_and_release(void) {
    refuse_run("exiting");
    run_on_cpu();
    release();
}

static __attribute__((destructor)) void on_unload(void) {
    if (releases_in_destructor)
        release();
}

static void reload(void) {
    for (int round = 0; round < RELOADS; round++) {
        use();
        release();
        os_library_close(library);
        require(!os_library_open(LIBRARY, OS_LIBRARY_IF_LOADED), "Linnet stays loaded");
        require(!os_library_open(PROVIDER, OS_LIBRARY_IF_LOADED), "the provider stays loaded");
    }
}

#ifndef _WIN32
/* The child leaves its parent's objects alone, and gets a context of its own. */
static void use_in_child(void) {
    int status;
    setenv("TEST_NPU", "live_at_exit=1", 1);
    use();
    if (fork()) {
        require(wait(&status) > 0 && status == 0, "the child fails");
        check(CALL(session_run, session, &input, 1, &output, 1));
    } else {
        refuse_run("forked");
        linnet_session *inherited = session;
        use();
        CALL(session_release, inherited);
    }
}
#endif

#ifdef _WIN32
#define main host_main
LINNET_EXPORT int main(int argc, char **argv);

/* No thread can begin or end meanwhile. */
static __attribute__((constructor)) void on_load(void) {
    if (!getenv("USE_WHILE_LOADING"))
        return;
    use();
    release();
}
#endif

int main(int argc, char **argv) {
    const char *way = argc == 2 ? argv[1] : "";
    if (strcmp(way, "reload") == 0) {
        reload();
        return 0;
    }
#ifndef _WIN32
    if (strcmp(way, "fork") == 0) {
        use_in_child();
        return 0;
    }
#endif
    /* Handlers run newest first, so this one runs when the driver has gone. */
    if (strcmp(way, "late_handler") == 0)
        atexit(run_and_release);
    else if (strcmp(way, "destructor") == 0)
        releases_in_destructor = true;
    else
        require(strcmp(way, "live") == 0,
                "the way is reload, fork, late_handler, destructor or live");
    setenv("TEST_NPU", "live_at_exit=1", 1);
    use();
    return 0;
}
