/* Runs sessions for remote.py, so that Python's tests can judge a build for another system. It
 * reads requests from its input and answers each. Every number has 64 bits. */
#include <linnet/linnet.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef _WIN32
#include <fcntl.h>
#include <io.h>
#define setenv(name, value, replace) _putenv_s(name, value)
#endif

enum { LOAD, RUN, RELEASE };

static const unsigned CONTAINER = 0x100;

static void *zeros(size_t count, size_t size) {
    void *made = calloc(count + 1, size);
    if (!made)
        abort();
    return made;
}

static void take_bytes(void *to, size_t size) {
    if (size && fread(to, size, 1, stdin) != 1)
        exit(0);
}

static uint64_t take(void) {
    uint64_t number;
    take_bytes(&number, sizeof number);
    return number;
}

static double take_seconds(void) {
    return 1e-9 * (double)take();
}

static char *take_text(size_t *size) {
    char *text = zeros(*size = (size_t)take(), 1);
    take_bytes(text, *size);
    return text;
}

static void give(uint64_t number) {
    fwrite(&number, sizeof number, 1, stdout);
}

static void give_bytes(const void *bytes, size_t size) {
    give(size);
    fwrite(bytes ? bytes : "", 1, size, stdout);
}

static void give_text(const char *text) {
    give_bytes(text, strlen(text));
}

/* True if it was no error. */
static int give_status(linnet_status *status) {
    give(linnet_status_code(status));
    if (status)
        give_text(linnet_status_message(status));
    linnet_status_free(status);
    return !status;
}

/* ---- Values ---- */

static void require(linnet_status *status) {
    if (!status)
        return;
    fprintf(stderr, "%s\n", linnet_status_message(status));
    exit(1);
}

static void release_all(linnet_tensor **tensors, size_t count) {
    for (size_t i = 0; i < count; i++)
        linnet_tensor_release(tensors[i]);
    free(tensors);
}

static linnet_tensor *take_value(void);

static linnet_tensor **take_values(size_t *count) {
    linnet_tensor **values = zeros(*count = (size_t)take(), sizeof(linnet_tensor *));
    for (size_t i = 0; i < *count; i++)
        values[i] = take_value();
    return values;
}

static linnet_tensor *take_value(void) {
    linnet_type type = (linnet_type)take();
    linnet_tensor *t = NULL;
    size_t count;
    if (!type)
        return NULL;
    if (type >= CONTAINER) {
        linnet_tensor **items = take_values(&count);
        require(linnet_container_create(type, (const linnet_tensor *const *)items, count, &t));
        release_all(items, count);
        return t;
    }
    char *dims = take_text(&count);
    require(linnet_tensor_create(type, (void *)dims, count / sizeof(int64_t), &t));
    free(dims);
    if (type != LINNET_STRING)
        take_bytes(linnet_tensor_data(t), (size_t)take());
    for (size_t i = 0; type == LINNET_STRING && i < linnet_tensor_count(t); i++) {
        char *text = take_text(&count);
        require(linnet_tensor_set_string(t, i, text, count));
        free(text);
    }
    return t;
}

static void give_value(const linnet_tensor *t) {
    linnet_type type = linnet_tensor_type(t);
    give(type);
    if (type >= CONTAINER) {
        give(linnet_container_count(t));
        for (size_t i = 0; i < linnet_container_count(t); i++)
            give_value(linnet_container_item(t, i));
        return;
    }
    uint64_t count = linnet_tensor_count(t);
    give_bytes(linnet_tensor_dims(t), linnet_tensor_rank(t) * sizeof(int64_t));
    if (type != LINNET_STRING)
        give_bytes(linnet_tensor_data(t), (size_t)((count * linnet_type_bits(type) + 7) / 8));
    for (size_t i = 0, size; type == LINNET_STRING && i < count; i++) {
        const char *text = linnet_tensor_string(t, i, &size);
        give_bytes(text, size);
    }
}

/* ---- Requests ---- */

static void give_ports(const linnet_port *const *ports, size_t count) {
    give(count);
    for (size_t i = 0; i < count; i++) {
        give_text(ports[i]->name);
        give(ports[i]->type);
    }
}

static void describe(const linnet_session *session) {
    const linnet_info *info = linnet_session_info(session);
    give((uintptr_t)session);
    give_text(linnet_session_device(session));
    give_ports(info->inputs, info->input_count);
    give_ports(info->outputs, info->output_count);
    give_ports(info->overridables, info->overridable_count);
}

static void load(void) {
    linnet_options o = {sizeof o};
    size_t size, unused;
    o.threads = (int)take();
    o.plain = (int)take();
    o.memory_limit = (size_t)take();
    o.time_limit = take_seconds();
    linnet_property *options = zeros(o.provider_option_count = (size_t)take(), sizeof *options);
    for (size_t i = 0; i < o.provider_option_count; i++) {
        options[i].key = take_text(&unused);
        options[i].value = take_text(&unused);
    }
    o.provider_options = options;
    char *isa = take_text(&unused), *path = take_text(&unused), *bytes = take_text(&size);
    linnet_model *model = NULL;
    linnet_session *session = NULL;
    setenv("LINNET_ISA", isa, 1);
    linnet_status *status = linnet_env_create(NULL, &o.env);
    if (!status)
        status = *path ? linnet_model_load(path, &model)
                       : linnet_model_load_memory(bytes, size, LINNET_COPY_BYTES, NULL, &model);
    if (give_status(status ? status : linnet_session_create(model, &o, &session)))
        describe(session);
    linnet_model_release(model);
    linnet_env_release(o.env);
    for (size_t i = 0; i < o.provider_option_count; i++) {
        free((void *)options[i].key);
        free((void *)options[i].value);
    }
    free(options);
    free(isa);
    free(path);
    free(bytes);
}

static void give_step(void *context, const linnet_step *step) {
    (void)context;
    give_text(step->kernel);
}

static void run(linnet_session *session) {
    linnet_run_options options = {sizeof options, take() ? give_step : NULL};
    size_t input_count, output_count = linnet_session_info(session)->output_count;
    options.time_limit = take_seconds();
    linnet_tensor **inputs = take_values(&input_count),
                  **outputs = zeros(output_count, sizeof(linnet_tensor *));
    linnet_status *status =
        linnet_session_run_with(session, &options, inputs, input_count, outputs, output_count);
    give_text("");
    if (give_status(status))
        for (size_t i = 0; i < output_count; i++)
            give_value(outputs[i]);
    release_all(inputs, input_count);
    release_all(outputs, output_count);
}

int main(void) {
#ifdef _WIN32
    _setmode(_fileno(stdin), _O_BINARY);
    _setmode(_fileno(stdout), _O_BINARY);
#endif
    for (;; fflush(stdout)) {
        uint64_t request = take();
        if (request == LOAD)
            load();
        else
            (request == RUN ? run : linnet_session_release)((linnet_session *)(uintptr_t)take());
    }
}
