/* A new process's first result, through ONNX Runtime's C API, which both libraries have.
 *
 * Usage: first_result LIBRARY MODEL THREADS OUTPUT_FILE (NAME TYPE DIMS FILE)...
 * Prints the seconds from before the library is loaded until that result, the peak resident bytes
 * after a few more runs, and the CPU seconds used in the 100 ms after the last. $COPY_FILES, if it
 * is set, becomes the configuration entry linnet.copy_files. */
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { MOST_INPUTS = 8, MOST_AXES = 8, LATER_RUNS = 3, ERRORS_ONLY = 3 };

/* Positions in the table of functions, which only ever grows at its end. */
enum {
    GET_ERROR_MESSAGE = 2,
    CREATE_ENV = 3,
    CREATE_SESSION = 7,
    RUN = 9,
    CREATE_SESSION_OPTIONS = 10,
    SET_THREADS = 24,
    WRAP_TENSOR = 49,
    GET_DATA = 51,
    GET_ELEMENT_COUNT = 64,
    GET_SHAPE = 65,
    CREATE_CPU_MEMORY_INFO = 69,
    RELEASE_VALUE = 96,
    ADD_CONFIG_ENTRY = 130
};

/* Each takes up to eight pointers or integers. */
typedef void *function(size_t, size_t, size_t, size_t, size_t, size_t, size_t, size_t);
static function *const *api;

static void *call(size_t slot, const size_t *a) {
    return api[slot](a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7]);
}

static _Noreturn void quit(const char *reason) {
    fprintf(stderr, "%s\n", reason);
    exit(1);
}

#define WORDS(...) ((const size_t[8]){__VA_ARGS__})
#define W(x) ((size_t)(x))

static void check(size_t slot, const size_t *arguments) {
    void *status = call(slot, arguments);
    if (status)
        quit(call(GET_ERROR_MESSAGE, WORDS(W(status))));
}

typedef struct {
    size_t type, rank, bytes;
    int64_t dims[MOST_AXES];
    void *data;
} input;

static input read_input(char **words) {
    input x = {strtoul(words[1], NULL, 10)};
    for (char *at = words[2]; *at && x.rank < MOST_AXES; at += *at == ',')
        x.dims[x.rank++] = strtol(at, &at, 10);
    FILE *file = fopen(words[3], "rb");
    if (!file || fseek(file, 0, SEEK_END))
        quit("cannot read an input");
    x.bytes = (size_t)ftell(file);
    rewind(file);
    if (!(x.data = malloc(x.bytes)) || fread(x.data, 1, x.bytes, file) != x.bytes)
        quit("cannot read an input");
    fclose(file);
    return x;
}

static void *open_session(const char *library, const char *model, size_t threads) {
    void *handle = dlopen(library, RTLD_LAZY), *env, *options, *session;
    function *const *(*get_base)(void);
    if (!(*(void **)&get_base = handle ? dlsym(handle, "OrtGetApiBase") : NULL))
        quit(dlerror());
    api = get_base()[0](1, 0, 0, 0, 0, 0, 0, 0);
    check(CREATE_ENV, WORDS(ERRORS_ONLY, W("bench"), W(&env)));
    check(CREATE_SESSION_OPTIONS, WORDS(W(&options)));
    check(SET_THREADS, WORDS(W(options), threads));
    if (getenv("COPY_FILES"))
        check(ADD_CONFIG_ENTRY, WORDS(W(options), W("linnet.copy_files"), W(getenv("COPY_FILES"))));
    check(CREATE_SESSION, WORDS(W(env), W(model), W(options), W(&session)));
    return session;
}

static void write_floats(void *value, const char *path) {
    void *shape, *data;
    size_t count;
    check(GET_SHAPE, WORDS(W(value), W(&shape)));
    check(GET_ELEMENT_COUNT, WORDS(W(shape), W(&count)));
    check(GET_DATA, WORDS(W(value), W(&data)));
    FILE *file = fopen(path, "wb");
    if (!file || fwrite(data, sizeof(float), count, file) != count || fclose(file))
        quit("cannot write the output");
}

static double seconds_of(clockid_t clock) {
    struct timespec t;
    clock_gettime(clock, &t);
    return (double)t.tv_sec + 1e-9 * (double)t.tv_nsec;
}

/* getrusage would count the parent's peak too. */
static size_t peak_bytes(void) {
    char line[256];
    size_t kilobytes = 0;
    FILE *file = fopen("/proc/self/status", "r");
    while (file && fgets(line, sizeof line, file))
        if (strncmp(line, "VmHWM:", 6) == 0)
            kilobytes = strtoul(line + 6, NULL, 10);
    if (file)
        fclose(file);
    return kilobytes << 10;
}

int main(int argc, char **argv) {
    size_t count = (size_t)(argc - 5) / 4;
    if (argc < 9 || count > MOST_INPUTS)
        quit("usage: first_result LIBRARY MODEL THREADS OUTPUT_FILE (NAME TYPE DIMS FILE)...");
    static input inputs[MOST_INPUTS];
    const char *names[MOST_INPUTS], *output_name = "output";
    for (size_t i = 0; i < count; i++) {
        names[i] = argv[5 + 4 * i];
        inputs[i] = read_input(argv + 5 + 4 * i);
    }

    double start = seconds_of(CLOCK_MONOTONIC), first = 0;
    void *session = open_session(argv[1], argv[2], strtoul(argv[3], NULL, 10));
    void *memory, *values[MOST_INPUTS];
    check(CREATE_CPU_MEMORY_INFO, WORDS(0, 0, W(&memory)));
    for (const input *x = inputs; x < inputs + count; x++)
        check(WRAP_TENSOR, WORDS(W(memory), W(x->data), x->bytes, W(x->dims), x->rank, x->type,
                                 W(&values[x - inputs])));
    for (int run = 0; run <= LATER_RUNS; run++) {
        void *output = NULL;
        check(RUN,
              WORDS(W(session), 0, W(names), W(values), count, W(&output_name), 1, W(&output)));
        if (!run) {
            first = seconds_of(CLOCK_MONOTONIC) - start;
            write_floats(output, argv[4]);
        }
        call(RELEASE_VALUE, WORDS(W(output)));
    }

    double busy = seconds_of(CLOCK_PROCESS_CPUTIME_ID);
    nanosleep(&(struct timespec){0, 100000000}, NULL);
    busy = seconds_of(CLOCK_PROCESS_CPUTIME_ID) - busy;
    printf("%g %zu %g\n", first, peak_bytes(), busy);
    return 0;
}
