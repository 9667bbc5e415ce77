/* Sessions that share weights, and LoRA adapters. With an argument, it also prints what the library
 * logs of sharing. */
#include "client.h"

#include <string.h>

enum { SIDE = 128, SESSIONS = 3 };

static float weights[2][SIDE * SIDE], row[SIDE];
static OrtValue *x;

static char *read_file(const char *path, size_t *size) {
    enum { ROOM = 1 << 20 };
    char *bytes = malloc(ROOM);
    FILE *file = fopen(path, "rb");
    *size = fread(bytes, 1, ROOM, file);
    fclose(file);
    return bytes;
}

static void show_total(const char *label, OrtValue *y) {
    float *data, total = 0;
    MUST(GetTensorMutableData(y, (void **)&data));
    for (size_t i = 0; i < SIDE; i++)
        total += data[i] * (float)(i % 3);
    printf("%s: %g\n", label, total);
    api->ReleaseValue(y);
}

static void show_sharing(void *unused, OrtLoggingLevel level, const char *category, const char *id,
                         const char *place, const char *message) {
    (void)unused, (void)level, (void)category, (void)id, (void)place;
    if (strstr(message, "bytes of weights"))
        printf("log: %s\n", message);
}

static bool logs;

/* `weight` and `container` may be null. */
static OrtSession *open_sharing(bool from_bytes, OrtValue *weight,
                                OrtPrepackedWeightsContainer *container) {
    const char *path = "shared.onnx";
    OrtSessionOptions *options = new_options();
    if (logs) {
        MUST(SetUserLoggingFunction(options, show_sharing, NULL));
        MUST(SetSessionLogSeverityLevel(options, ORT_LOGGING_LEVEL_INFO));
    }
    if (weight)
        MUST(AddInitializer(options, "w", weight));
    size_t size;
    char *bytes = read_file(path, &size);
    OrtSession *s;
    if (container && from_bytes)
        MUST(CreateSessionFromArrayWithPrepackedWeightsContainer(env, bytes, size, options,
                                                                 container, &s));
    else if (container)
        MUST(CreateSessionWithPrepackedWeightsContainer(env, path, options, container, &s));
    else if (from_bytes)
        MUST(CreateSessionFromArray(env, bytes, size, options, &s));
    else
        MUST(CreateSession(env, path, options, &s));
    free(memset(bytes, 0, size));
    api->ReleaseSessionOptions(options);
    return s;
}

static void share(const char *label, OrtValue *weight, OrtValue *other, bool has_container) {
    OrtPrepackedWeightsContainer *container = NULL;
    if (has_container)
        MUST(CreatePrepackedWeightsContainer(&container));
    OrtSession *sessions[SESSIONS + 1];
    for (size_t i = 0; i < SESSIONS; i++)
        sessions[i] = open_sharing(i % 2, weight, container);
    sessions[SESSIONS] = open_sharing(true, other, container);
    for (size_t i = 0; i <= SESSIONS; i++) {
        show_total(label, run_x(sessions[i], x));
        api->ReleaseSession(sessions[i]);
    }
    api->ReleasePrepackedWeightsContainer(container);
}

static void share_in_every_way(void) {
    OrtValue *given[2];
    for (size_t i = 0; i < 2; i++) {
        for (size_t at = 0; at < SIDE * SIDE; at++)
            weights[i][at] = (float)(at % 7);
        weights[i][SIDE * SIDE - 1] += (float)i;
        given[i] = floats(weights[i], (int64_t[]){SIDE, SIDE}, 2);
    }
    share("initializer", given[0], given[1], false);
    share("both", given[0], given[1], true);
    share("container", NULL, given[1], true);
    api->ReleaseValue(given[0]);
    api->ReleaseValue(given[1]);
}

static OrtRunOptions *activate(OrtLoraAdapter *first, OrtLoraAdapter *second) {
    OrtRunOptions *options;
    MUST(CreateRunOptions(&options));
    MUST(RunOptionsAddActiveLoraAdapter(options, first));
    if (second)
        MUST(RunOptionsAddActiveLoraAdapter(options, second));
    return options;
}

/* It releases the options. `a` is null, or is fed as well. */
static void run_adapted(const char *label, OrtSession *session, OrtRunOptions *options,
                        const OrtValue *a) {
    OrtValue *y = NULL;
    show_code(api->Run(session, options, (const char *[]){"x", "a"}, (const OrtValue *[]){x, a},
                       a ? 2 : 1, Y, 1, &y),
              label);
    if (y)
        show_total(label, y);
    api->ReleaseRunOptions(options);
}

static void run_bound(OrtSession *session, OrtRunOptions *options) {
    OrtIoBinding *binding;
    OrtValue **outputs;
    size_t count;
    MUST(CreateIoBinding(session, &binding));
    MUST(BindInput(binding, "x", x));
    MUST(BindOutputToDevice(binding, "y", cpu));
    MUST(RunWithBinding(session, options, binding));
    MUST(GetBoundOutputValues(binding, heap, &outputs, &count));
    show_total("bound", outputs[0]);
    heap->Free(heap, outputs);
    api->ReleaseIoBinding(binding);
    api->ReleaseRunOptions(options);
}

static void adapt(void) {
    OrtLoraAdapter *narrow, *wide, *stranger, *none;
    size_t size;
    char *bytes = read_file("wide.onnx_adapter", &size);
    MUST(CreateLoraAdapter("narrow.onnx_adapter", NULL, &narrow));
    MUST(CreateLoraAdapter("stranger.onnx_adapter", NULL, &stranger));
    MUST(CreateLoraAdapterFromArray(bytes, size, NULL, &wide));
    CODE(CreateLoraAdapterFromArray(bytes, size / 2, NULL, &none));
    CODE(CreateLoraAdapter("lora.onnx", NULL, &none));
    CODE(CreateLoraAdapter("absent.onnx_adapter", NULL, &none));
    free(memset(bytes, 0, size));

    OrtSession *session = open_model("lora.onnx", new_options());
    OrtValue *a = floats(weights[0], (int64_t[]){SIDE, 2}, 2);
    run_adapted("off", session, NULL, NULL);
    run_adapted("narrow", session, activate(narrow, NULL), NULL);
    run_adapted("wide", session, activate(wide, NULL), NULL);
    run_adapted("off", session, NULL, NULL);
    run_adapted("overlapping", session, activate(narrow, wide), NULL);
    run_adapted("also fed", session, activate(narrow, NULL), a);
    run_adapted("stranger", session, activate(stranger, NULL), NULL);
    run_bound(session, activate(narrow, NULL));
    api->ReleaseValue(a);
    api->ReleaseLoraAdapter(narrow);
    api->ReleaseLoraAdapter(wide);
    api->ReleaseLoraAdapter(stranger);
    api->ReleaseSession(session);
}

int main(int count, char **words) {
    (void)words;
    logs = count > 1;
    begin();
    for (size_t i = 0; i < SIDE; i++)
        row[i] = (float)(i % 5) - 1;
    x = floats(row, (int64_t[]){1, SIDE}, 2);
    share_in_every_way();
    adapt();
    api->ReleaseValue(x);
    end();
    return 0;
}
