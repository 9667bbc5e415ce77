/* Options of sessions and threads: options_client CASE. Each case needs a process of its own, since
 * there is one environment, and ONNX Runtime leaves the caller's thread flushing denormals. */
#include "client.h"

#include <dirent.h>
#include <pthread.h>
#include <sched.h>
#include <unistd.h>

static int count_threads(void) {
    int count = 0;
    DIR *folder = opendir("/proc/self/task");
    for (struct dirent *entry; (entry = readdir(folder));)
        count += *entry->d_name != '.';
    closedir(folder);
    return count;
}

/* `entries` has keys and values in turn, and then null. */
static OrtSessionOptions *with_entries(const char *const *entries) {
    OrtSessionOptions *options;
    MUST(CreateSessionOptions(&options));
    for (; *entries; entries += 2) {
        printf("%s=%s ", entries[0], entries[1]);
        show_code(api->AddSessionConfigEntry(options, entries[0], entries[1]), "add");
    }
    return options;
}

#define WITH(...) with_entries((const char *[]){__VA_ARGS__, NULL})

/* It releases the options. Null if the session is refused. */
static OrtSession *try_model(const char *path, OrtSessionOptions *options) {
    OrtSession *session = NULL;
    show_code(api->CreateSession(env, path, options, &session), path);
    api->ReleaseSessionOptions(options);
    return session;
}

static void check_model(const char *path, OrtSessionOptions *options) {
    api->ReleaseSession(try_model(path, options));
}

static const char THREADS[] = "session.intra_op_num_threads",
                  AFFINITIES[] = "session.intra_op_thread_affinities";

/* A first session starts whatever threads are not workers. */
static void count_workers(const char *path, OrtSessionOptions *options) {
    OrtSession *first = open_model("scale.onnx", new_options());
    int before = count_threads();
    OrtSession *session = try_model(path, options);
    printf("%d workers\n", count_threads() - before);
    api->ReleaseSession(session);
    api->ReleaseSession(first);
    /* A thread that was joined is still listed for a moment. */
    for (int i = 0; i < 1000 && count_threads() > before; i++)
        usleep(1000);
}

static void thread_counts(void) {
    count_workers("scale.onnx", WITH(THREADS, "1"));
    count_workers("scale.onnx", WITH(THREADS, "4"));
    setenv("ORT_INTRA_OP_NUM_THREADS", "5", 1);
    count_workers("scale.onnx", WITH("unrelated", ""));
    count_workers("scale.onnx", WITH(THREADS, "3"));
    setenv("ORT_INTRA_OP_NUM_THREADS", "many", 1);
    check_model("scale.onnx", WITH("unrelated", ""));
    setenv("ORT_INTRA_OP_NUM_THREADS", "1", 1);
    count_workers("configured.onnx", WITH("unrelated", ""));
    setenv("ORT_LOAD_CONFIG_FROM_MODEL", "1", 1);
    count_workers("configured.onnx", WITH("unrelated", ""));
}

static void aliases(void) {
    OrtSessionOptions *options =
        WITH(THREADS, "12abc", THREADS, "1", "session.enable_mem_pattern", "yes",
             "session.enable_mem_pattern", "False", "session.execution_mode", "concurrent",
             "session.execution_mode", "ORT_PARALLEL", "session.graph_optimization_level", "all",
             "session.graph_optimization_level", "Enable_Basic", "session.enable_profiling",
             "trace", "session.optimized_model_filepath", "saved.onnx");
    int is_kept;
    char *path;
    MUST(HasSessionConfigEntry(options, THREADS, &is_kept));
    remove("saved.onnx");
    OrtSession *session = try_model("scale.onnx", options);
    MUST(SessionEndProfiling(session, heap, &path));
    printf("kept %d, saved %d, profile %.6s %d\n", is_kept, !access("saved.onnx", R_OK), path,
           !access(path, R_OK));
    MUST(AllocatorFree(heap, path));
    api->ReleaseSession(session);
    api->ReleaseSessionOptions(
        WITH("session.use_per_session_threads", "0", "session.use_per_session_threads", "1"));
}

/* Long enough for the workers to take a share. */
static void count_zeros(OrtSession *session) {
    enum { COUNT = 1 << 20 };
    static float tiny[COUNT];
    const uint32_t bits = 70000;
    for (size_t i = 0; i < COUNT; i++)
        memcpy(&tiny[i], &bits, sizeof bits);
    OrtValue *x = floats(tiny, (int64_t[]){COUNT}, 1), *y = run_x(session, x);
    const float *results;
    size_t zeros = 0;
    MUST(GetTensorData(y, (const void **)&results));
    for (size_t i = 0; i < COUNT; i++)
        zeros += results[i] == 0;
    printf("%zu zeros\n", zeros);
    api->ReleaseValue(x);
    api->ReleaseValue(y);
    api->ReleaseSession(session);
}

static void denormals(void) {
    count_zeros(try_model("scale.onnx", WITH(THREADS, "3", "session.set_denormal_as_zero", "1")));
}

/* ---- The caller's threads ---- */

typedef struct {
    pthread_t thread;
    OrtThreadWorkerFn work;
    void *argument;
} own_thread;

static own_thread made[8];
static int made_count, joined_count;

static void *enter(void *argument) {
    own_thread *t = argument;
    t->work(t->argument);
    return NULL;
}

static OrtCustomThreadHandle create(void *count, OrtThreadWorkerFn work, void *argument) {
    own_thread *t = &made[(*(int *)count)++];
    *t = (own_thread){.work = work, .argument = argument};
    return pthread_create(&t->thread, NULL, enter, t) ? NULL : (OrtCustomThreadHandle)t;
}

static void join(OrtCustomThreadHandle handle) {
    joined_count += !pthread_join(((const own_thread *)handle)->thread, NULL);
}

/* The last processor that this process may use, counted from 1, for each of two workers. */
static int describe_affinities(char text[40]) {
    cpu_set_t allowed;
    int last = CPU_SETSIZE - 1;
    sched_getaffinity(0, sizeof allowed, &allowed);
    while (!CPU_ISSET(last, &allowed))
        last--;
    sprintf(text, "%d;%d-%d", last + 1, last + 1, last + 1);
    return last;
}

/* A worker pins itself once it runs. */
static void show_threads(int processor) {
    int pinned = 0;
    for (int tries = 0; pinned < made_count && tries < 5000; tries++, usleep(1000)) {
        cpu_set_t set;
        pthread_getaffinity_np(made[pinned].thread, sizeof set, &set);
        pinned += CPU_COUNT(&set) == 1 && CPU_ISSET(processor, &set);
    }
    printf("%d made, %d pinned, %d joined\n", made_count, pinned, joined_count);
}

static void own_threads(void) {
    char affinities[40];
    int processor = describe_affinities(affinities);
    OrtSessionOptions *options = WITH(THREADS, "3", "session.intra_op.allow_spinning", "0");
    MUST(AddSessionConfigEntry(options, AFFINITIES, affinities));
    MUST(SessionOptionsSetCustomCreateThreadFn(options, create));
    MUST(SessionOptionsSetCustomThreadCreationOptions(options, &made_count));
    OrtSession *session = NULL;
    CODE(CreateSession(env, "scale.onnx", options, &session));
    MUST(SessionOptionsSetCustomJoinThreadFn(options, join));
    session = try_model("scale.onnx", options);
    show_threads(processor);
    count_zeros(session);
    printf("%d joined\n", joined_count);
    for (const char **bad = (const char *[]){"", "0", "x", "2-1", "1;1", NULL}; *bad; bad++)
        check_model("scale.onnx", WITH(THREADS, "2", AFFINITIES, *bad));
}

static void global_threads(void) {
    char affinities[40];
    int processor = describe_affinities(affinities);
    OrtThreadingOptions *threading;
    MUST(CreateThreadingOptions(&threading));
    CODE(SetGlobalSpinControl(threading, 2));
    CODE(SetGlobalIntraOpThreadAffinity(threading, ""));
    MUST(SetGlobalSpinControl(threading, 0));
    MUST(SetGlobalIntraOpNumThreads(threading, 3));
    MUST(SetGlobalInterOpNumThreads(threading, 1));
    MUST(SetGlobalIntraOpThreadAffinity(threading, affinities));
    MUST(SetGlobalDenormalAsZero(threading));
    MUST(SetGlobalCustomCreateThreadFn(threading, create));
    MUST(SetGlobalCustomThreadCreationOptions(threading, &made_count));
    MUST(SetGlobalCustomJoinThreadFn(threading, join));
    api->ReleaseEnv(env);
    MUST(CreateEnvWithGlobalThreadPools(ORT_LOGGING_LEVEL_FATAL, "client", threading, &env));
    api->ReleaseThreadingOptions(threading);
    OrtSession *sessions[2];
    for (int i = 0; i < 2; i++)
        sessions[i] = try_model("scale.onnx", WITH("session.use_per_session_threads", "false"));
    show_threads(processor);
    api->ReleaseSession(sessions[0]);
    count_zeros(sessions[1]);
    api->ReleaseEnv(env);
    env = NULL;
    printf("%d joined\n", joined_count);
}

/* ---- Models ---- */

static void strict_shapes(void) {
    const char *paths[] = {"scale.onnx", "stale_output.onnx", "stale_value.onnx",
                           "stale_branch.onnx"};
    for (size_t i = 0; i < sizeof paths / sizeof *paths; i++) {
        check_model(paths[i], WITH(THREADS, "1"));
        check_model(paths[i], WITH(THREADS, "1", "session.strict_shape_type_inference", "1"));
    }
}

static void show_type(OrtTypeInfo *type) {
    const OrtTensorTypeAndShapeInfo *shape;
    MUST(CastTypeInfoToTensorInfo(type, &shape));
    show_shape(shape);
    api->ReleaseTypeInfo(type);
}

static void denote(const char *denotation, int64_t size) {
    OrtSessionOptions *options = new_options();
    MUST(AddFreeDimensionOverride(options, denotation, size));
    OrtSession *session = try_model("denoted.onnx", options);
    if (!session)
        return;
    OrtTypeInfo *type;
    MUST(SessionGetInputTypeInfo(session, 0, &type));
    show_type(type);
    MUST(SessionGetOutputTypeInfo(session, 0, &type));
    show_type(type);
    OrtValue *x = floats((float[3]){1, 2, 3}, (int64_t[]){1, 3}, 2), *y = NULL;
    show_code(api->Run(session, NULL, X, (const OrtValue **)&x, 1, Y, 1, &y), " one row");
    api->ReleaseValue(x);
    api->ReleaseValue(y);
    api->ReleaseSession(session);
}

static void denotations(void) {
    denote("Data_Batch", 4);
    denote("DATA_TIME", 4);
    denote("DATA_CHANNEL", 3);
    denote("DATA_CHANNEL", 4);
}

static void data_folder(void) {
    OrtValue *x = floats((float[3]){0}, (int64_t[]){3}, 1);
    for (const char **folder = (const char *[]){"", "other", NULL}; *folder; folder++) {
        OrtSession *session = try_model(
            "own/model.onnx",
            WITH(THREADS, "1", "session.model_external_initializers_file_folder_path", *folder));
        show_value(run_x(session, x));
        api->ReleaseSession(session);
    }
    api->ReleaseValue(x);
}

int main(int count, char **words) {
    static const struct {
        const char *name;
        void (*run)(void);
    } CASES[] = {
#define CASE(name) {#name, name}
        CASE(thread_counts),  CASE(aliases),       CASE(denormals),   CASE(own_threads),
        CASE(global_threads), CASE(strict_shapes), CASE(denotations), CASE(data_folder)};
    begin();
    for (size_t i = 0; count == 2 && i < sizeof CASES / sizeof *CASES; i++)
        if (strcmp(CASES[i].name, words[1]) == 0)
            CASES[i].run();
    end();
}
