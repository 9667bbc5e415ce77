/* Ends an endless load and an endless step from another thread, and counts the threads left. */
#include "client.h"

#include <glob.h>
#include <pthread.h>
#include <unistd.h>

static OrtSessionOptions *options;
static OrtRunOptions *run_options;

static void *cancel(void *unused) {
    usleep(50000);
    MUST(SessionOptionsSetLoadCancellationFlag(options, true));
    return unused;
}

static void *terminate(void *unused) {
    usleep(50000);
    MUST(RunOptionsSetTerminate(run_options));
    return unused;
}

static size_t count_threads(void) {
    glob_t found;
    size_t count = glob("/proc/self/task/*", 0, NULL, &found) ? 0 : found.gl_pathc;
    globfree(&found);
    return count;
}

int main(void) {
    OrtSession *session;
    pthread_t other;
    alarm(60);
    begin();
    MUST(CreateSessionOptions(&options));
    MUST(SetIntraOpNumThreads(options, 3));
    pthread_create(&other, NULL, cancel, NULL);
    CODE(CreateSession(env, "load.onnx", options, &session));
    pthread_join(other, NULL);

    MUST(SessionOptionsSetLoadCancellationFlag(options, false));
    MUST(CreateSession(env, "step.onnx", options, &session));
    MUST(CreateRunOptions(&run_options));
    OrtValue *x = floats(&(float){1}, (int64_t[]){1}, 1), *y = NULL;
    pthread_create(&other, NULL, terminate, NULL);
    CODE(Run(session, run_options, (const char *[]){"x"}, (const OrtValue **)&x, 1,
             (const char *[]){"y"}, 1, &y));
    pthread_join(other, NULL);

    api->ReleaseSession(session);
    while (count_threads() > 1)
        usleep(1000);
    api->ReleaseValue(x);
    api->ReleaseRunOptions(run_options);
    api->ReleaseSessionOptions(options);
    end();
    return 0;
}
